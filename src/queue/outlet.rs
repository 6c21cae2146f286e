//! One account as this node is using it: its lanes' next deliveries, its connections and its pace.
//!
//! This is also the half of the failure table that reaches beyond one delivery. The outlet acts on
//! an answer at once, so that nothing more is started, and returns the [`Effect`]s that make the
//! same true on disk and for other nodes.

use std::sync::Arc;

use super::Status;
use super::delivery::Delivery;
use super::health::Pause;
use super::ledger::Effect;
use super::lines::Lines;
use super::pace::Pace;
use super::policy::Outcome;
use super::pool::Pool;
use crate::clock::Timestamp;
use crate::ids::LaneId;
use crate::mail::Address;
use crate::mail::bounce::{self, Cause};
use crate::suppression::{Entry, Reason};
use crate::tenancy::accounts::Account;
use crate::transport::{Answer, Stage, Verdict, gist};

/// This many doubts in a row are an outage, so that a sick provider cannot burn through a list.
const MAX_DOUBTS: u32 = 3;
/// This many of an issue's readers refused in a row for one reason: it is not about them.
const MAX_REFUSALS: u32 = 20;

pub struct Outlet {
    pub account: Arc<Account>,
    /// Empty while the account has failed.
    pub lines: Lines,
    pub pool: Pool,
    pub pace: Pace,
    /// The account has failed in its present revision, whether or not the database says so yet.
    failed: bool,
    doubts: u32,
    last_sender: Option<Address>,
}

impl Outlet {
    pub fn new(account: Arc<Account>) -> Self {
        let (pool, pace) = Default::default();
        let mut outlet = Self {
            account: account.clone(),
            lines: Lines::default(),
            pool,
            pace,
            failed: false,
            doubts: 0,
            last_sender: None,
        };
        outlet.update(account);
        outlet
    }

    pub fn update(&mut self, account: Arc<Account>) {
        if account.revision != self.account.revision {
            (self.failed, self.doubts) = (false, 0);
            self.pool.take_all().for_each(drop);
        }
        self.pace.configure(account.rate, account.slowed_rate, account.throttled_at);
        self.account = account;
    }

    pub fn works(&self) -> bool {
        !self.failed
    }

    /// Acts on the provider's answer about `delivery`, which was mailed `from` that address.
    pub fn note(&mut self, noted: Noted<'_>, usual_rate: f64) -> Vec<Effect> {
        let Noted { account, delivery, from, answer, outcome, now } = noted;
        let (row, lane) = (&delivery.row, &delivery.lane);
        let mut effects = Vec::new();
        let entry =
            |reason| Entry::heard(&row.email, reason, lane.organisation_id, account.trusted, Some(&answer.text));
        match answer.verdict {
            Verdict::Doubt => self.doubts += 1,
            _ if answer.stage == Stage::Message => self.doubts = 0,
            _ => {}
        }
        match answer.verdict {
            Verdict::Accepted => {
                self.pace.note_accepted(now);
                if lane.organisation_id == account.organisation_id && self.last_sender.as_ref() != from {
                    self.last_sender = from.cloned();
                }
            }
            Verdict::DeadAddress => effects.push(Effect::Suppress(entry(Reason::HardBounce))),
            Verdict::Refused | Verdict::Deferred
                if outcome.status == Status::SendingError && bounce::cause(&answer.text) == Cause::Mailbox =>
            {
                effects.push(Effect::SoftBounce(entry(Reason::SoftBounces), row.id));
            }
            Verdict::Throttled => {
                effects.push(Effect::Slow { account: account.id, rate: self.pace.note_throttle(now, usual_rate) });
                if let Some(batch) = lane.batch_of(row.id) {
                    self.lines.update(lane.id, |line| line.held.retain(|held| !batch.contains(&held.row.id)));
                    effects.push(Effect::Park { batch, like: outcome.clone() });
                }
            }
            Verdict::Outage if row.suspect => {}
            Verdict::Outage | Verdict::OverQuota | Verdict::AccountFault => effects.extend(self.fail(account, answer)),
            Verdict::Doubt if self.doubts >= MAX_DOUBTS => effects.extend(self.fail(account, answer)),
            Verdict::Doubt | Verdict::Refused | Verdict::Deferred | Verdict::SenderFault => {}
        }
        if row.is_of_issue()
            && let Some(fault) = self.issue_fault(lane.id, answer)
        {
            self.lines.remove(lane.id);
            effects.push(Effect::Halt { lane: lane.id, fault });
        }
        effects
    }

    /// Why an issue should stop after this answer, if it should.
    fn issue_fault(&mut self, lane: LaneId, answer: &Answer) -> Option<String> {
        if answer.verdict == Verdict::SenderFault {
            return Some(format!("the sender is refused: {}", answer.text));
        }
        let refused =
            (answer.verdict == Verdict::Refused && answer.text.starts_with(['4', '5'])).then(|| gist(&answer.text));
        let in_a_row = self.lines.update(lane, |line| line.count_refusal(refused.as_deref()))?;
        let reason = refused.filter(|_| in_a_row >= MAX_REFUSALS)?;
        Some(format!("the provider refused {MAX_REFUSALS} readers in a row: {reason}"))
    }

    /// Acts on a connection that could not be opened while `others` were open.
    pub fn note_no_connection(
        &mut self,
        account: &Account,
        answer: &Answer,
        others: usize,
        now: Timestamp,
    ) -> Option<Effect> {
        let about_the_account = matches!(answer.verdict, Verdict::AccountFault | Verdict::OverQuota);
        if !about_the_account && self.pool.cap(others, now) {
            tracing::info!(account = %account.id, others, answer.text, "keeping to the connections that are open");
            return None;
        }
        self.fail(account, answer)
    }

    fn fail(&mut self, account: &Account, answer: &Answer) -> Option<Effect> {
        if self.failed || account.revision != self.account.revision {
            return None;
        }
        self.failed = true;
        self.lines = Lines::default();
        Some(Effect::Pause(Pause {
            account: account.id,
            revision: account.revision,
            verdict: answer.verdict,
            reason: answer.text.clone(),
            last_sender: self.last_sender.clone(),
        }))
    }
}

pub struct Noted<'a> {
    /// As it was when the connection was opened.
    pub account: &'a Account,
    pub delivery: &'a Delivery,
    pub from: Option<&'a Address>,
    pub answer: &'a Answer,
    pub outcome: &'a Outcome,
    pub now: Timestamp,
}
