//! A delivery in this node's hands, from its pick to its outcome.
//!
//! The types keep the two promises. Only a [`Claim`] can send a message's body, and only the ledger's
//! word makes one. And a [`Delivery`] always reports back: dropped before the body, by a shutdown or
//! a panic, it returns to the queue; dropped after, it is in doubt.

use std::any::Any;
use std::sync::Arc;

use super::lanes::Lane;
use super::ledger::{Attempt, Effect, Ledger};
use super::policy::Outcome;
use crate::ids::{DeliveryId, LaneId, MessageId, NodeId, SubscriberId};
use crate::mail::Address;
use crate::store::Fragment;
use crate::transport::{Answer, Outgoing, Session, Stage, Verdict};

/// A delivery's row, with what is known of its reader.
#[derive(sqlx::FromRow)]
pub struct Picked {
    pub id: DeliveryId,
    pub lane_id: LaneId,
    pub email: Address,
    pub message_id: Option<MessageId>,
    /// The message's external id, if it is as it was first stored.
    pub unedited: Option<String>,
    pub subscriber_id: Option<SubscriberId>,
    pub name: Option<String>,
    /// The reader's fields, as a JSON object.
    pub fields: Option<String>,
    /// What its composer has read for it. It cannot go out of date, since any change ends the lease.
    #[sqlx(skip)]
    pub ahead: Option<Arc<dyn Any + Send + Sync>>,
    pub(super) version: i64,
    pub(super) repeatable: bool,
    pub(super) failed_attempts: i64,
    pub(super) throttles: i64,
    pub(super) doubts: i64,
    pub(super) suspect: bool,
}

/// The columns of [`Picked`], from delivery `d` and subscriber `s`.
pub(super) const PICKED: Fragment = Fragment(
    "d.id, d.lane_id, d.email, d.message_id, d.subscriber_id, s.name, s.fields, d.version,
     d.repeatable, d.failed_attempts, d.throttles, d.doubts, d.suspect,
     (SELECT external_id FROM messages WHERE id = d.message_id AND revision = 0) AS unedited",
);

impl Picked {
    pub(super) fn is_of_issue(&self) -> bool {
        self.message_id.is_none()
    }
}

pub(super) struct Delivery {
    pub row: Picked,
    pub lane: Arc<Lane>,
    holder: NodeId,
    ledger: Ledger,
    progress: Progress,
}

enum Progress {
    /// Nothing has left that could be delivered.
    Held,
    /// The body may have left.
    Spent,
    Recorded,
}

/// Proof that a delivery is `sending` on disk.
pub(super) struct Claim<'a>(&'a mut Delivery);

impl Delivery {
    pub fn new(row: Picked, lane: Arc<Lane>, holder: NodeId, ledger: Ledger) -> Self {
        Self { row, lane, holder, ledger, progress: Progress::Held }
    }

    /// Waits, for as long as the database is away, to hear whether this delivery may still go.
    pub async fn claim(&mut self) -> Option<Claim<'_>> {
        self.ledger.claim(&self.row, &self.lane, self.holder).await.then_some(Claim(self))
    }

    pub fn record(mut self, outcome: Outcome, attempt: Attempt, effects: Vec<Effect>) {
        self.progress = Progress::Recorded;
        self.ledger.record(outcome, Some(attempt), effects);
    }
}

impl Claim<'_> {
    pub async fn commit(self, session: &mut Session, mail: &Outgoing, next: Option<&Outgoing>) -> Answer {
        self.0.progress = Progress::Spent;
        let answer = session.commit(mail, next).await;
        if answer.verdict == Verdict::Outage {
            self.0.progress = Progress::Held;
        }
        answer
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        match self.progress {
            Progress::Held => self.ledger.record(Outcome::given_back(&self.row), None, Vec::new()),
            Progress::Spent => {
                let answer =
                    Answer::new(Stage::Message, Verdict::Doubt, "the server stopped before the provider answered");
                let outcome = Outcome::in_doubt(&self.row, &answer.text);
                let attempt = self.ledger.attempt_now(&self.row, Some(self.lane.account_id), answer);
                self.ledger.record(outcome, Some(attempt), Vec::new());
            }
            Progress::Recorded => {}
        }
    }
}
