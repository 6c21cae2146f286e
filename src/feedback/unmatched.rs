//! Feedback that could not be read or matched. It suppresses nobody, and is kept for a person to see.
//!
//! An event that names its copy only by the provider's id can come before that id is stored. It waits
//! here, and is matched as soon as the id is.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::news::{Batch, Finding, News, Way};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::{AccountId, UnmatchedId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::secrets::sha256;
use crate::store::{Rows, Tx, sql};
use crate::tenancy::{Editor, Viewer};
use crate::text::shortened;
use crate::together::Together;

/// For each account. Anyone can mail a return path, and must not be able to fill the disk.
const KEPT: i64 = 2000;
const MAX_SOURCE: usize = 16_000;

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Unmatched {
    pub id: UnmatchedId,
    pub account_id: AccountId,
    /// Null if it could not be read.
    pub kind: Option<EventKind>,
    /// The address that it names, which may be anyone's claim.
    pub recipient: Option<String>,
    pub words: String,
    /// The start of the mail or the event, as it came.
    pub source: String,
    pub received_at: Timestamp,
    #[serde(skip)]
    provider_id: Option<String>,
}

pub(super) async fn keep(tx: &Tx, all: &[(AccountId, &News)], now: Timestamp) -> Result<()> {
    let row = |&(account, news): &(AccountId, &News)| {
        let first = news.findings.first();
        let kind = first.and_then(|finding| finding.kind);
        let shown = first.is_none() || !matches!(kind, None | Some(EventKind::Delivered | EventKind::Delayed));
        let source = if shown { shortened(&news.source, MAX_SOURCE).replace('\0', "") } else { String::new() };
        let (recipient, words) =
            first.map_or_default(|finding| (finding.recipients.first().cloned(), finding.words.clone()));
        let row = (account, sha256(&news.source), shown, kind, recipient, news.provider_id.clone(), words, source);
        (shown || kind.is_some() && news.provider_id.is_some()).then_some(row)
    };
    let rows: Vec<_> = all.iter().filter_map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let columns = "account BIGINT, fingerprint TEXT, shown BOOLEAN, kind TEXT, recipient TEXT, provider_id TEXT, words TEXT, source TEXT";
    sql!(
        tx,
        "INSERT INTO unmatched (account_id, fingerprint, shown, kind, recipient, provider_id, words, source, received_at)
         SELECT r.*, {now} FROM {rows} AS r WHERE TRUE ON CONFLICT DO NOTHING",
        now,
        rows = Rows::new(columns, &rows),
    )
    .run()
    .await?;
    for (account, shown) in rows.iter().map(|row| (row.0, row.2)).collect::<BTreeSet<_>>() {
        sql!(
            tx,
            "DELETE FROM unmatched WHERE account_id = {account} AND shown = {shown} AND id <= (
                 SELECT id FROM unmatched WHERE account_id = {account} AND shown = {shown}
                 ORDER BY id DESC LIMIT 1 OFFSET {KEPT})",
            account,
            shown,
            KEPT,
        )
        .run()
        .await?;
    }
    Ok(())
}

/// The job that follows the storing of an id that something here names.
pub async fn match_early(app: &App, account: AccountId) -> Result<()> {
    let tx = app.store.write().await?;
    let early = sql!(
        tx,
        "DELETE FROM unmatched WHERE account_id = {account} AND provider_id IS NOT NULL AND kind IS NOT NULL
           AND EXISTS (SELECT 1 FROM provider_ids p WHERE p.account_id = {account} AND p.provider_id = unmatched.provider_id)
         RETURNING *",
        account,
    );
    let news =
        early.all().await?.into_iter().map(|Unmatched { kind, recipient, words, source, provider_id, .. }| News {
            provider_id,
            findings: vec![Finding::new(kind, recipient, &words)],
            source,
            ..News::default()
        });
    Batch::write(app, &tx, &[Batch { account, way: Way::Provider { token: None }, news: news.collect() }]).await?;
    tx.commit().await
}

/// That of the organisation's own accounts, newest first. A shared account's may be about anyone's mail,
/// so only an operator sees it.
pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<Unmatched>> {
    let rows = sql!(
        by.store,
        "SELECT u.* FROM accounts a CROSS JOIN unmatched u
         WHERE a.organisation_id = {organisation} AND ({is_operator} OR NOT a.shared)
           AND u.account_id = a.id AND u.shown = TRUE AND u.id < {before}
         ORDER BY u.id DESC LIMIT {limit}",
        organisation = by.organisation,
        is_operator = by.is_operator(),
        before = paging.before(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |row: &Unmatched| row.id.0))
}

pub async fn dismiss(by: &Editor, id: UnmatchedId) -> Result<()> {
    let tx = by.store.write().await?;
    sql!(
        tx,
        "DELETE FROM unmatched WHERE id = {id} AND account_id IN (
             SELECT id FROM accounts WHERE organisation_id = {organisation} AND ({is_operator} OR NOT shared))
         RETURNING id",
        id,
        organisation = by.organisation,
        is_operator = by.is_operator(),
    )
    .one::<(UnmatchedId,)>("unmatched feedback")
    .await?;
    by.commit(tx, "unmatched.dismiss", id).await
}

/// Deletes what names an erased reader. That of a shared account is the operator's, and may be about anyone's mail.
pub async fn forget(by: &Editor, email: &Address) -> Result<()> {
    let likely = sql!(
        by.store,
        "SELECT u.id, COALESCE(u.recipient, '') || ' ' || u.words || ' ' || u.source FROM accounts a CROSS JOIN unmatched u
         WHERE a.organisation_id = {organisation} AND ({is_home} OR NOT a.shared) AND u.account_id = a.id
           AND (LOWER(u.recipient) LIKE {pattern} OR LOWER(u.source) LIKE {pattern})",
        organisation = by.organisation,
        is_home = by.is_home,
        pattern = email.loose_pattern(),
    );
    let likely: Vec<(UnmatchedId, String)> = likely.all().await?;
    let hers = Rows::ids(likely.iter().filter(|(_, text)| email.is_named_in(text)).map(|(id, _)| id));
    let tx = by.store.write().await?;
    sql!(tx, "DELETE FROM unmatched WHERE id IN {hers}", hers).run().await?;
    tx.commit().await
}
