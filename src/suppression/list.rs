//! The suppression list, as people read and change it.
//!
//! An organisation sees its own entries, and of the platform's only those for addresses that it holds.
//! It never learns whose mail caused one.

use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Entry, Reason, add_all};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::SuppressionId;
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::spreadsheet;
use crate::store::{Db, Rows, When, sql};
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::{Line, word};

const CHUNK: i64 = 1000;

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
    /// The receiving server's words. They may name a sender, so another organisation's are left out.
    pub evidence: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SuppressionFilter {
    pub email: Option<Address>,
    pub reason: Option<Reason>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Lifting {
    #[schema(max_items = 1000)]
    pub ids: Vec<SuppressionId>,
}

#[derive(Serialize, ToSchema)]
pub struct Lifted {
    /// Entries that the caller may not lift are not among them.
    pub lifted: usize,
}

impl Entry {
    /// An entry that a person makes.
    pub fn entered(by: &Tenant, address: Address, reason: Reason, evidence: Option<String>, platform: bool) -> Self {
        Self { address, reason, binds: (!platform).then_some(by.organisation), evidence, evidence_of: by.organisation }
    }
}

pub fn check_scope(by: &Tenant, platform: bool) -> Result<()> {
    if platform && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can suppress an address for the whole platform".into()));
    }
    Ok(())
}

pub async fn add(
    by: &Editor,
    NewSuppression { email, reason, evidence, platform }: NewSuppression,
) -> Result<Suppression> {
    check_scope(by, platform)?;
    let (reason, evidence) = (reason.unwrap_or(Reason::Manual), evidence.map(|line| line.as_str().into()));
    let tx = by.store.write().await?;
    add_all(&tx, &[Entry::entered(by, email.clone(), reason, evidence, platform)], by.now()).await?;
    let entries =
        visible(by, &tx, &SuppressionFilter { email: Some(email), reason: Some(reason) }, i64::MAX, 2).await?;
    let added = entries.into_iter().find(|found| found.platform == platform).ok_or(Error::NotFound("suppression"))?;
    by.commit(tx, "suppression.add", added.id).await?;
    Ok(added)
}

pub async fn list(by: &Viewer, filter: &SuppressionFilter, paging: &Paging) -> Result<Page<Suppression>> {
    Ok(paging.page(visible(by, &by.store, filter, paging.before(), paging.fetch()?).await?, |entry| entry.id.0))
}

/// The entries as a CSV file that can be imported again, a piece at a time.
pub fn export(by: &Viewer, filter: SuppressionFilter) -> impl Stream<Item = Result<String>> + use<> {
    let pieces = stream::try_unfold((Tenant::clone(by), filter, i64::MAX), async |(by, filter, before)| {
        let entries = visible(&by, &by.store, &filter, before, CHUNK).await?;
        let line = |entry: &Suppression| {
            let evidence = entry.evidence.clone().unwrap_or_default();
            spreadsheet::line([
                entry.email.clone(),
                word(&entry.reason),
                evidence,
                word(&entry.platform),
                word(&entry.created_at),
            ])
        };
        Ok(entries.last().map(|last| (entries.iter().map(line).collect(), (by, filter, last.id.0))))
    });
    stream::iter([Ok(format!("{}email,reason,evidence,platform,created_at\r\n", spreadsheet::BYTE_ORDER_MARK))])
        .chain(pieces)
}

async fn visible(
    by: &Tenant,
    db: &Db,
    filter: &SuppressionFilter,
    before: i64,
    limit: i64,
) -> Result<Vec<Suppression>> {
    sql!(
        db,
        "SELECT id, email_key AS email, reason, organisation_id IS NULL AS platform, created_at,
                CASE WHEN evidence_of = {organisation} OR {is_operator} THEN evidence END AS evidence
         FROM suppressions x
         WHERE {address} AND {reason} AND id < {before} AND (organisation_id = {organisation} OR organisation_id IS NULL AND (
               {is_operator} OR evidence_of = {organisation}
               OR EXISTS (SELECT 1 FROM newsletters n JOIN subscribers s ON s.newsletter_id = n.id
                          WHERE n.organisation_id = {organisation} AND s.email_key = x.email_key)
               OR EXISTS (SELECT 1 FROM deliveries d CROSS JOIN lanes l WHERE d.email_key = x.email_key
                          AND d.message_id IS NOT NULL AND l.id = d.lane_id AND l.organisation_id = {organisation})))
         ORDER BY id DESC LIMIT {limit}",
        organisation = by.organisation,
        is_operator = by.is_operator(),
        address = When("email_key = ?", filter.email.as_ref().map(Address::key)),
        reason = When("reason = ?", filter.reason),
        before,
        limit,
    )
    .all()
    .await
}

pub async fn lift(by: &Editor, id: SuppressionId) -> Result<()> {
    match lift_many(by, Lifting { ids: vec![id] }).await?.lifted {
        0 => Err(Error::NotFound("suppression of this organisation")),
        _ => Ok(()),
    }
}

/// Lifts those that are the organisation's own. Only an operator lifts the platform's.
pub async fn lift_many(by: &Editor, Lifting { ids }: Lifting) -> Result<Lifted> {
    if ids.len() as i64 > CHUNK {
        return Err(Error::invalid("ids", format!("may have {CHUNK} entries")));
    }
    let tx = by.store.write().await?;
    let lifted = sql!(
        tx,
        "DELETE FROM suppressions
         WHERE id IN {ids} AND COALESCE(organisation_id = {organisation}, {is_operator}) RETURNING email_key",
        ids = Rows::ids(ids),
        organisation = by.organisation,
        is_operator = by.is_operator(),
    );
    let lifted: Vec<String> = lifted.column().await?;
    if !lifted.is_empty() {
        by.commit(tx, "suppression.lift", lifted.join(", ")).await?;
    }
    Ok(Lifted { lifted: lifted.len() })
}
