//! Addresses that must not be mailed, and why.
//!
//! An entry binds one organisation or the whole platform. An organisation sees its own entries, and
//! of the platform's only those for addresses that it holds; it never learns whose mail caused one.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{OrganisationId, SuppressionId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Db, Fragment, Tx, When, sql};
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::Line;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[schema(as = SuppressionReason)]
pub enum Reason {
    /// There is no such mailbox. Stops all mail.
    HardBounce,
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
    /// Adds the entry, unless there is one like it already, and says which.
    pub async fn add(&self, tx: &Tx, now: Timestamp) -> Result<bool> {
        sql!(
            tx,
            "INSERT INTO suppressions (organisation_id, email_key, reason, evidence, evidence_of, created_at)
             VALUES ({binds}, {key}, {reason}, {evidence}, {evidence_of}, {now}) ON CONFLICT DO NOTHING",
            binds = self.binds,
            key = self.address.key(),
            reason = self.reason,
            evidence = &self.evidence,
            evidence_of = self.evidence_of,
            now,
        )
        .run()
        .await
        .map(|added| added > 0)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSuppression {
    pub email: Address,
    /// `manual` unless given.
    pub reason: Option<Reason>,
    #[schema(value_type = Option<String>, max_length = 1000)]
    pub evidence: Option<Line<1000>>,
    /// Operators only: binds every organisation.
    #[serde(default)]
    pub platform: bool,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Suppression {
    pub id: SuppressionId,
    pub email: String,
    pub reason: Reason,
    /// Whether it binds every organisation.
    pub platform: bool,
    pub evidence: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SuppressionFilter {
    pub email: Option<Address>,
}

pub async fn add(by: &Editor, new: NewSuppression) -> Result<Suppression> {
    if new.platform && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can suppress an address for the whole platform".into()));
    }
    let entry = Entry {
        address: new.email,
        reason: new.reason.unwrap_or(Reason::Manual),
        binds: (!new.platform).then_some(by.organisation),
        evidence: new.evidence.map(|evidence| evidence.as_str().into()),
        evidence_of: by.organisation,
    };
    let tx = by.store.write().await?;
    entry.add(&tx, by.now()).await?;
    let mut entries = visible(by, &tx, Some(&entry.address), &Paging::default()).await?.into_iter();
    let added = entries.find(|found| found.reason == entry.reason && found.platform == new.platform);
    let added = added.ok_or(Error::NotFound("suppression"))?;
    by.commit(tx, "suppression.add", added.id).await?;
    Ok(added)
}

pub async fn list(by: &Viewer, filter: &SuppressionFilter, paging: &Paging) -> Result<Page<Suppression>> {
    Ok(paging.page(visible(by, &by.store, filter.email.as_ref(), paging).await?, |entry| entry.id.0))
}

async fn visible(by: &Tenant, db: &Db, address: Option<&Address>, paging: &Paging) -> Result<Vec<Suppression>> {
    sql!(
        db,
        "SELECT id, email_key AS email, reason, organisation_id IS NULL AS platform, created_at,
                CASE WHEN evidence_of = {organisation} OR {is_operator} THEN evidence END AS evidence
         FROM suppressions x
         WHERE {address} AND id < {before}
           AND (organisation_id = {organisation} OR organisation_id IS NULL AND (
                {is_operator} OR evidence_of = {organisation}
                OR EXISTS (SELECT 1 FROM newsletters n JOIN subscribers s ON s.newsletter_id = n.id
                           WHERE n.organisation_id = {organisation} AND s.email_key = x.email_key)))
         ORDER BY id DESC LIMIT {limit}",
        organisation = by.organisation,
        is_operator = by.is_operator(),
        address = When("email_key = ?", address.map(Address::key)),
        before = paging.before(),
        limit = paging.fetch()?,
    )
    .all()
    .await
}

/// Lifts one of the organisation's own entries. Only an operator lifts the platform's.
pub async fn lift(by: &Editor, id: SuppressionId) -> Result<()> {
    let tx = by.store.write().await?;
    let (email,): (String,) = sql!(
        tx,
        "DELETE FROM suppressions WHERE id = {id}
         AND (organisation_id = {organisation} OR organisation_id IS NULL AND {is_operator}) RETURNING email_key",
        id,
        organisation = by.organisation,
        is_operator = by.is_operator(),
    )
    .one("suppression of this organisation")
    .await?;
    by.commit(tx, "suppression.lift", email).await
}
