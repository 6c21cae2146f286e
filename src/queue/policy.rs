//! What an answer does to its delivery: the failure table, as a pure function.
//!
//! What it does to the lane and the account is in `outlet`.

use std::time::Duration;

use super::Status;
use super::delivery::Picked;
use crate::clock::{Timestamp, doubled};
use crate::ids::{DeliveryId, LaneId};
use crate::settings::Settings;
use crate::transport::{Answer, Stage, Verdict};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(4 * 3600);
const MAX_DOUBTS: i64 = 5;

/// What a delivery's row is to become.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub id: DeliveryId,
    pub lane: LaneId,
    pub of_issue: bool,
    pub version: i64,
    pub status: Status,
    /// When it goes back in the queue. A waiting delivery without one waits for a person.
    pub due_at: Option<Timestamp>,
    pub failed_attempts: i64,
    pub throttles: i64,
    pub doubts: i64,
    pub suspect: bool,
    /// `None` keeps the note that it has.
    pub note: Option<String>,
}

impl Outcome {
    /// Back in the queue, as if it had never been picked.
    pub fn given_back(row: &Picked) -> Self {
        Self {
            id: row.id,
            lane: row.lane_id,
            of_issue: row.is_of_issue(),
            version: row.version,
            status: Status::InQueue,
            due_at: None,
            failed_attempts: row.failed_attempts,
            throttles: row.throttles,
            doubts: row.doubts,
            suspect: row.suspect,
            note: None,
        }
    }

    pub fn ended(row: &Picked, status: Status, note: &str) -> Self {
        Self { status, note: Some(note.into()), ..Self::given_back(row) }
    }

    pub fn in_doubt(row: &Picked, cause: &str) -> Self {
        let doubts = row.doubts + 1;
        let (status, next) = if row.repeatable && doubts < MAX_DOUBTS {
            (Status::InQueue, "it may have arrived, and is sent again with the same Message-ID")
        } else {
            (Status::Unconfirmed, "it may or may not have arrived")
        };
        Self { doubts, ..Self::ended(row, status, &format!("{cause}; {next}")) }
    }

    pub fn of(row: &Picked, answer: &Answer, now: Timestamp, settings: &Settings) -> Self {
        let noted = |status| Self { suspect: false, ..Self::ended(row, status, &answer.text) };
        let failed = |status| Self { failed_attempts: row.failed_attempts + 1, ..noted(status) };
        match answer.verdict {
            // The provider's words are in the attempt, and a million copies of them need no second home.
            Verdict::Accepted => Self { note: None, ..noted(Status::Sent) },
            Verdict::Doubt => Self::in_doubt(row, &answer.text),
            Verdict::DeadAddress => failed(Status::Undeliverable),
            Verdict::Refused if answer.stage == Stage::Compose => noted(Status::PreparingError),
            Verdict::SenderFault if row.is_of_issue() => noted(Status::InQueue),
            Verdict::Refused | Verdict::SenderFault => failed(Status::SendingError),
            Verdict::OverQuota | Verdict::AccountFault => noted(Status::InQueue),
            Verdict::Outage if !row.suspect => Self { suspect: true, ..noted(Status::InQueue) },
            // The account has been probed and found well since this delivery last looked like an outage.
            Verdict::Outage | Verdict::Deferred => match retry_wait(row, settings) {
                Some(wait) => Self {
                    due_at: Some(now + wait),
                    suspect: answer.verdict == Verdict::Outage,
                    ..failed(Status::WaitingForNextAttempt)
                },
                None => failed(Status::SendingError),
            },
            Verdict::Throttled => Self {
                due_at: throttle_wait(row, settings).map(|wait| now + wait),
                throttles: row.throttles + 1,
                ..noted(Status::WaitingForNextAttempt)
            },
        }
    }
}

/// The wait after a failed attempt, or `None` if that was the last.
///
/// With the defaults a message waits 30 s, 1 min, 2 min and so on up to 4 h, each up to a fifth
/// longer or shorter, and has 33 attempts. The four days are counted in waits and not on the clock,
/// so an outage uses none of them.
fn retry_wait(row: &Picked, settings: &Settings) -> Option<Duration> {
    if row.is_of_issue() {
        return settings.throttle_waits.after(row.failed_attempts);
    }
    let wait = |failures| doubled(settings.retry_base, failures, LONGEST_BACK_OFF);
    let waited: Duration = (0..row.failed_attempts).map(wait).sum();
    let jittered = wait(row.failed_attempts).mul_f64(0.8 + 0.4 * fastrand::f64());
    (waited < settings.retry_for).then_some(jittered.min(LONGEST_BACK_OFF))
}

/// A throttled message steps aside for a moment, so that if the throttle is really about that one
/// message it cannot hold up the rest.
fn throttle_wait(row: &Picked, settings: &Settings) -> Option<Duration> {
    if row.is_of_issue() {
        settings.throttle_waits.after(row.throttles)
    } else {
        Some(doubled(Duration::from_secs(1), row.throttles, Duration::from_secs(60)))
    }
}
