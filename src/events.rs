//! The kinds of row in the one table of what happened after a hand-over.

use serde::{Deserialize, Serialize};

use crate::store::Rows;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, sqlx::Type, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum EventKind {
    /// The receiving server took it.
    Delivered,
    /// The provider is still trying.
    Delayed,
    /// There is no such mailbox or domain.
    HardBounce,
    /// The mailbox is full or disabled.
    MailboxBounce,
    /// It was turned away for a reason that says nothing about the address, such as a policy.
    SoftBounce,
    /// The provider took it and never tried, as for an address on its own suppression list.
    Withheld,
    Complaint,
    Open,
    Click,
    Unsubscribe,
    MachineOpen,
    MachineClick,
}

impl EventKind {
    /// Those that providers and mail servers report.
    pub const HEARD: [Self; 7] = {
        use EventKind::*;
        [Delivered, Delayed, HardBounce, MailboxBounce, SoftBounce, Withheld, Complaint]
    };
    /// Those that come through the links in a copy.
    const VISITS: [Self; 5] = [Self::Open, Self::Click, Self::Unsubscribe, Self::MachineOpen, Self::MachineClick];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::HEARD.into_iter().chain(Self::VISITS)
    }

    /// A table with the column `kind`. The kind leads the events' key, so finding a delivery's takes a join with it.
    pub fn table(kinds: impl IntoIterator<Item = Self>) -> Rows {
        Rows::new("kind TEXT", kinds.into_iter().map(|kind| (kind,)))
    }
}
