//! Where a delivery stands.

use serde::{Deserialize, Serialize};

use crate::store::Fragment;

/// [`Status::is_pending`] and [`Status::is_failure`] as conditions on a delivery.
pub const IS_PENDING: Fragment =
    Fragment("status IN ('in-queue', 'not-ready-to-queue', 'waiting-for-next-attempt', 'sending')");
pub const IS_FAILURE: Fragment = Fragment("status IN ('preparing-error', 'sending-error', 'undeliverable')");

/// What follows `status` in a query that walks one lane in order of `status, id`. With `=`, PostgreSQL
/// would see that the primary key gives that order too, and might walk every lane's rows.
pub const QUEUED: Fragment = Fragment("BETWEEN 'in-queue' AND 'in-queue'");
/// As [`QUEUED`].
pub const SENT: Fragment = Fragment("BETWEEN 'sent' AND 'sent'");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, sqlx::Type, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Status {
    /// Waiting for its turn.
    InQueue = 1,
    /// Its data is still being put together.
    NotReadyToQueue = 2,
    /// An attempt failed, or its time has not come.
    WaitingForNextAttempt = 3,
    /// The provider accepted it.
    Sent = 4,
    /// It could not be built.
    PreparingError = 5,
    /// Refused for good, or out of attempts, though the address may be fine.
    SendingError = 6,
    /// The address is dead or barred.
    Undeliverable = 7,
    /// Claimed, and being handed over.
    Sending = 8,
    /// Handed over, and no answer was recorded.
    Unconfirmed = 9,
    /// The reader left or was suppressed after the list was frozen.
    Skipped = 10,
    /// Withdrawn before it left.
    Cancelled = 11,
    /// Its `expires_at` passed first.
    Expired = 12,
}

impl Status {
    pub const ALL: [Self; 12] = {
        use Status::*;
        [
            InQueue,
            NotReadyToQueue,
            WaitingForNextAttempt,
            Sent,
            PreparingError,
            SendingError,
            Undeliverable,
            Sending,
            Unconfirmed,
            Skipped,
            Cancelled,
            Expired,
        ]
    };

    pub const FAILURES: [Self; 3] = [Self::PreparingError, Self::SendingError, Self::Undeliverable];

    pub fn id(self) -> u8 {
        self as u8
    }

    /// Whether it has yet to reach an end.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::InQueue | Self::NotReadyToQueue | Self::WaitingForNextAttempt | Self::Sending)
    }

    pub fn is_failure(self) -> bool {
        Self::FAILURES.contains(&self)
    }

    /// Whether it ended without being offered, through no fault.
    pub fn is_skipped(self) -> bool {
        matches!(self, Self::Skipped | Self::Cancelled | Self::Expired)
    }
}
