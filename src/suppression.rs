//! Addresses that must not be mailed, and why.
//!
//! An entry binds one organisation or the whole platform. What is heard through an account binds the
//! platform only if an operator trusts that account, since its owner could make up anything.

mod list;
pub mod soft;

pub use list::{
    Lifted, Lifting, NewSuppression, Suppression, SuppressionFilter, add, check_scope, export, lift, lift_many, list,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::OrganisationId;
use crate::mail::Address;
use crate::store::{Fragment, Rows, Tx, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[schema(as = SuppressionReason)]
pub enum Reason {
    /// There is no such mailbox. Stops all mail.
    HardBounce,
    /// The mailbox has stayed full or disabled for weeks. Stops all mail.
    SoftBounces,
    /// She reported a mail as spam. Stops issues and marketing.
    Complaint,
    /// Someone entered it. Stops all mail.
    Manual,
    /// She left the organisation's marketing messages. Stops those.
    Unsubscribed,
}

impl Reason {
    pub fn stops_all_mail(self) -> bool {
        !matches!(self, Self::Complaint | Self::Unsubscribed)
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::HardBounce => "the address is suppressed after a hard bounce",
            Self::SoftBounces => "the address is suppressed because it keeps bouncing",
            Self::Complaint => "the address is suppressed after a complaint",
            Self::Manual => "the address was suppressed by hand",
            Self::Unsubscribed => "the address has unsubscribed from marketing messages",
        }
    }
}

/// The reason, if any, for which the address `d.email_key` may not get the mail of lane `l`.
pub const BARRED: Fragment = Fragment(
    "(SELECT x.reason FROM suppressions x
      WHERE x.email_key = d.email_key AND COALESCE(x.organisation_id, l.organisation_id) = l.organisation_id
        AND CASE x.reason WHEN 'complaint' THEN l.kind IN ('issue', 'marketing')
                          WHEN 'unsubscribed' THEN l.kind = 'marketing' ELSE TRUE END
      LIMIT 1)",
);

pub struct Entry {
    pub address: Address,
    pub reason: Reason,
    /// `None` binds the whole platform.
    pub binds: Option<OrganisationId>,
    pub evidence: Option<String>,
    /// The only organisation that may read the evidence, which may name its sender.
    pub evidence_of: OrganisationId,
}

impl Entry {
    /// An entry for what was heard of `organisation`'s mail, through an account that is `trusted` or not.
    pub fn heard(
        address: &Address,
        reason: Reason,
        organisation: OrganisationId,
        trusted: bool,
        words: Option<&str>,
    ) -> Self {
        let (binds, evidence) = ((!trusted).then_some(organisation), words.map(String::from));
        Self { address: address.clone(), reason, binds, evidence, evidence_of: organisation }
    }
}

/// Adds each entry unless there is one like it already, and says how many were new.
pub async fn add_all(tx: &Tx, entries: &[Entry], now: Timestamp) -> Result<u64> {
    let rows = entries
        .iter()
        .map(|entry| (entry.binds, entry.address.key(), entry.reason, &entry.evidence, entry.evidence_of));
    sql!(
        tx,
        "INSERT INTO suppressions (organisation_id, email_key, reason, evidence, evidence_of, created_at)
         SELECT r.*, {now} FROM {rows} AS r WHERE TRUE ON CONFLICT DO NOTHING",
        now,
        rows = Rows::new("binds BIGINT, email_key TEXT, reason TEXT, evidence TEXT, evidence_of BIGINT", rows),
    )
    .run()
    .await
}
