//! Keeps an account to its rate, as the provider sees it.
//!
//! The rate is one instant in the database, `next_slot_at`. A node books a short run of evenly
//! spaced slots by moving it on, so the total over all nodes and restarts holds. A slot that is not
//! used in time lapses: a stall is never made up for by a burst.
//!
//! A slot starts a hand-over, but the provider counts its end. If the provider or the database
//! stalls in between, hand-overs bunch up, so they pass a [`Gate`] before the claim and another
//! after it. The first does the waiting, since waiting with a claim would risk doubt; the second
//! only acts after a stall of the claim itself. Gates are per node, so after such a stall all nodes
//! pass theirs at once, and each hand-over that was stalled then costs its node a second slot.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::AccountId;
use crate::store::{Tx, sql};

/// How much is booked at once.
const RUN: Duration = Duration::from_millis(250);
/// How long before its run ends a node books the next.
const LEAD: Duration = Duration::from_millis(100);
/// Slots further off than this are not booked, so a restart loses none.
const HORIZON: Duration = Duration::from_secs(1);
/// Timers are late by a millisecond or more, which at a high rate is several slots.
const TOLERANCE: Duration = Duration::from_millis(10);
/// A claim that takes longer than this has missed its slot.
const STALL: Duration = Duration::from_millis(200);
/// How long slots are owed for that. A provider has forgotten the burst by then.
const OWED_FOR: Duration = Duration::from_secs(2);
/// Throttles within this time are one episode, and each such time without one doubles the rate.
const EPISODE: Duration = Duration::from_secs(5);
/// How long nothing starts after a throttle.
const BREATHER: Duration = Duration::from_secs(1);
const SLOWEST: f64 = 0.1;
/// A slowed account with no rate of its own is free again once it has doubled past this.
const AS_GOOD_AS_UNLIMITED: f64 = 20_000.0;

#[derive(Default)]
pub struct Pace {
    /// `None` is unlimited.
    rate: Option<f64>,
    slowed_rate: Option<f64>,
    throttled_at: Timestamp,
    halved_at: Timestamp,
    slots: VecDeque<Timestamp>,
    /// The account has no free slot before this, as far as this node knows.
    booked_until: Timestamp,
    /// For each slot that is owed, when that ends.
    owed: VecDeque<Timestamp>,
    before_claim: Gate,
    after_claim: Gate,
    /// When the last few deliveries were accepted.
    accepted: VecDeque<Timestamp>,
}

#[derive(Default)]
struct Gate {
    next: Timestamp,
}

impl Gate {
    /// Takes a place in line, and says when to pass.
    fn pass(&mut self, now: Timestamp, gap: Duration) -> Timestamp {
        let at = now.max(self.next - TOLERANCE);
        self.next = self.next.max(now) + gap;
        at
    }
}

pub struct Booking {
    slots: Vec<Timestamp>,
    until: Timestamp,
}

/// Books the account's next run of slots, `gap` apart, unless it is too far off.
pub async fn book(tx: &Tx, account: AccountId, gap: Duration, now: Timestamp) -> Result<Booking> {
    let free: Timestamp = sql!(tx, "SELECT next_slot_at FROM accounts WHERE id = {account}", account).value().await?;
    if free > now + HORIZON {
        return Ok(Booking { slots: Vec::new(), until: free });
    }
    let (start, count) = (free.max(now), RUN.div_duration_f64(gap).ceil() as u32);
    let until = start + gap * count;
    sql!(tx, "UPDATE accounts SET next_slot_at = {until} WHERE id = {account}", until, account).run().await?;
    Ok(Booking { slots: (0..count).map(|slot| start + gap * slot).collect(), until })
}

impl Pace {
    pub fn configure(&mut self, rate: Option<f64>, slowed_rate: Option<f64>, throttled_at: Timestamp) {
        if rate != self.rate {
            *self = Self { rate, ..Self::default() };
        }
        if throttled_at > self.throttled_at {
            (self.slowed_rate, self.throttled_at) = (slowed_rate, throttled_at);
        }
    }

    /// Deliveries a second, or `None` for as many as possible.
    pub fn rate(&self, now: Timestamp) -> Option<f64> {
        let calm = now.since(self.throttled_at).div_duration_f64(EPISODE).floor();
        let slowed = self.slowed_rate.map(|rate| rate * calm.exp2()).filter(|rate| *rate < AS_GOOD_AS_UNLIMITED);
        self.rate.into_iter().chain(slowed).reduce(f64::min)
    }

    pub fn gap(&self, now: Timestamp) -> Option<Duration> {
        self.rate(now).map(|rate| Duration::from_secs_f64(rate.recip()))
    }

    /// When the next hand-over may start, or `None` if that takes a booking first.
    pub fn next_start(&mut self, now: Timestamp) -> Option<Timestamp> {
        let Some(gap) = self.gap(now) else { return Some(now) };
        let lapsed = now - gap.clamp(5 * TOLERANCE, RUN);
        while self.slots.pop_front_if(|slot| *slot < lapsed).is_some() {}
        while self.owed.pop_front_if(|until| *until < now).is_some() {}
        let repaid = self.owed.len().min(self.slots.len());
        self.owed.drain(..repaid);
        self.slots.drain(..repaid);
        // While hand-overs are lined up at the gate, starting more would keep the line long for ever.
        let gate_clear = self.before_claim.next - gap - TOLERANCE;
        self.slots.front().map(|slot| gate_clear.max(*slot).max(self.throttled_at + BREATHER))
    }

    pub fn start(&mut self) {
        self.slots.pop_front();
    }

    /// When to book more slots, if the account needs any.
    pub fn next_booking(&self, now: Timestamp) -> Option<Timestamp> {
        self.rate(now).map(|_| self.booked_until.max(self.throttled_at + BREATHER) - LEAD)
    }

    /// When it is worth having a connection ready.
    pub fn next_dial(&self) -> Timestamp {
        self.booked_until - HORIZON
    }

    pub fn add(&mut self, booking: Booking) {
        self.slots.extend(booking.slots);
        self.booked_until = booking.until;
    }

    pub fn pass_before_claim(&mut self, now: Timestamp) -> Timestamp {
        self.gap(now).map_or(now, |gap| self.before_claim.pass(now, gap))
    }

    pub fn pass_after_claim(&mut self, now: Timestamp, claiming: Duration) -> Timestamp {
        if claiming > STALL && self.rate(now).is_some() {
            self.owed.push_back(now + OWED_FOR);
        }
        let at = self.gap(now).map_or(now, |gap| self.after_claim.pass(now, gap));
        if at > now {
            self.before_claim.next = self.before_claim.next.max(self.after_claim.next);
        }
        at
    }

    pub fn note_accepted(&mut self, now: Timestamp) {
        if self.accepted.len() == 100 {
            self.accepted.pop_front();
        }
        self.accepted.push_back(now);
    }

    /// Notes a throttle. If it starts an episode, returns the new rate: half of what was achieved,
    /// which may be far below what was allowed. `usual` stands in where neither is known.
    pub fn note_throttle(&mut self, now: Timestamp, usual: f64) -> Option<f64> {
        let allowed = self.rate(now);
        self.slots.clear();
        self.throttled_at = now;
        if now.since(self.halved_at) < EPISODE {
            return None;
        }
        self.accepted.retain(|at| now.since(*at) < EPISODE);
        let achieved = match self.accepted.front() {
            Some(first) if self.accepted.len() > 1 => {
                self.accepted.len() as f64 / now.since(*first).max(LEAD).as_secs_f64()
            }
            _ => allowed.unwrap_or(usual),
        };
        self.halved_at = now;
        self.slowed_rate = Some((achieved.min(allowed.unwrap_or(achieved)) / 2.0).max(SLOWEST));
        self.slowed_rate
    }
}
