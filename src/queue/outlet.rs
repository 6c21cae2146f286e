//! One account as this node is using it: its lanes' next deliveries, its connections and its pace.
//!
//! This is also the half of the failure table that reaches beyond one delivery. The outlet acts on
//! an answer at once, so that nothing more is started, and returns the [`Effect`]s that make the
//! same true on disk and for other nodes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Status;
use super::delivery::Delivery;
use super::health::Pause;
use super::lanes::Lane;
use super::ledger::Effect;
use super::order::{Place, Rank};
use super::pace::Pace;
use super::policy::Outcome;
use super::pool::Pool;
use crate::clock::Timestamp;
use crate::ids::{DeliveryId, LaneId};
use crate::mail::Address;
use crate::mail::bounce::{self, Cause};
use crate::suppression::{Entry, Reason};
use crate::tenancy::accounts::Account;
use crate::transport::{Answer, Stage, Verdict, gist};

/// This many doubts in a row are an outage, so that a sick provider cannot burn through a list.
const MAX_DOUBTS: u32 = 3;
/// This many of an issue's readers refused in a row for one reason: it is not about them.
const MAX_REFUSALS: u32 = 20;
/// Deliveries that have had no slot for this long are given back, for another node to try.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Outlet {
    pub account: Arc<Account>,
    pub lines: HashMap<LaneId, Line>,
    pub pool: Pool,
    pub pace: Pace,
    /// The account has failed in its present revision, whether or not the database says so yet.
    failed: bool,
    doubts: u32,
    last_sender: Option<Address>,
}

/// The head of a lane.
pub struct Line {
    pub lane: Arc<Lane>,
    pub place: Place,
    pub held: VecDeque<Delivery>,
    /// The database may have more for this lane.
    pub more: bool,
    /// Where the next pick goes on.
    pub reached: DeliveryId,
    moved_at: Timestamp,
    /// The reason of the last refusals, and how many in a row had it.
    refusals: (String, u32),
}

impl Line {
    pub fn new(lane: Arc<Lane>, place: Place) -> Self {
        Self {
            lane,
            place,
            held: VecDeque::new(),
            more: true,
            reached: DeliveryId(0),
            moved_at: Timestamp::default(),
            refusals: Default::default(),
        }
    }

    /// Deliveries may have come into the lane, or back into it.
    pub fn look_again(&mut self) {
        (self.more, self.reached) = (true, DeliveryId(0));
    }

    pub fn extend(&mut self, deliveries: impl Iterator<Item = Delivery>, now: Timestamp) {
        self.held.extend(deliveries);
        // A delivery that was given back is older than those that were picked meanwhile.
        self.held.make_contiguous().sort_by_key(|delivery| delivery.row.id);
        self.moved_at = now;
    }

    pub fn give_back_if_stuck(&mut self, now: Timestamp) {
        if now.since(self.moved_at) > LONGEST_WAIT {
            self.held.clear();
        }
    }
}

impl Outlet {
    pub fn new(account: Arc<Account>) -> Self {
        let (pool, pace) = Default::default();
        let mut outlet = Self {
            account: account.clone(),
            lines: HashMap::new(),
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

    /// The line whose turn it is. It may be empty, if its next delivery is being fetched: nothing
    /// less urgent should take the slot meanwhile.
    pub fn first_line(&self) -> Option<(Rank, &Line)> {
        let waiting = self.lines.values().filter(|line| self.works() && (line.more || !line.held.is_empty()));
        let ranked = waiting.map(|line| (line.place.rank(line.held.front().map(|next| next.row.id)), line));
        ranked.min_by_key(|(rank, _)| *rank)
    }

    pub fn held(&self) -> usize {
        self.lines.values().map(|line| line.held.len()).sum()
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
                    self.lines.entry(lane.id).and_modify(|line| line.held.retain(|held| !batch.contains(&held.row.id)));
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
            self.lines.remove(&lane.id);
            effects.push(Effect::Halt { lane: lane.id, fault });
        }
        effects
    }

    /// Why an issue should stop after this answer, if it should.
    fn issue_fault(&mut self, lane: LaneId, answer: &Answer) -> Option<String> {
        if answer.verdict == Verdict::SenderFault {
            return Some(format!("the sender is refused: {}", answer.text));
        }
        let (reason, count) = &mut self.lines.get_mut(&lane)?.refusals;
        if answer.verdict != Verdict::Refused || !answer.text.starts_with(['4', '5']) {
            *count = 0;
            return None;
        }
        let this = gist(&answer.text);
        *count = if *reason == this { *count + 1 } else { 1 };
        *reason = this;
        (*count >= MAX_REFUSALS).then(|| format!("the provider refused {MAX_REFUSALS} readers in a row: {reason}"))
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
        self.lines.clear();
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
