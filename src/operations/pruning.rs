//! Deletes what has outlived its use, each hour and a chunk at a time.
//!
//! Nothing that is still waiting is pruned, nor any suppression or consent record, nor what a link in
//! a sent mail needs. What is old is found by reading, so a transaction only ever deletes by key.

use std::time::Duration;

use crate::app::App;
use crate::error::Result;
use crate::feedback::providers::TOKEN_LIFE;
use crate::jobs::Job;
use crate::messages::intake::KEY_LIFE;
use crate::newsletters::signup::LINK_LIFE;
use crate::store::{Fragment, sql};
use crate::tenancy::accounts::usage;
use crate::{messages, newsletters, webhooks};

const EVERY: Duration = Duration::from_secs(3600);
const CHUNK: i64 = 1000;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// Makes sure that the job is there, without putting it off: a server may restart more often than it runs.
pub async fn start(app: &App) -> Result<()> {
    let tx = app.store.write().await?;
    Job::Prune.schedule_unless_there(&tx, app.now() + Duration::from_secs(60)).await?;
    tx.commit().await
}

pub async fn run(app: &App) -> Result<()> {
    let now = app.now();
    let old = now - app.settings.keep_bodies.min(app.settings.keep_history.unwrap_or(Duration::MAX));
    messages::retention::drop_bodies(app, old).await?;
    webhooks::calls::drop_finished(app, old).await?;
    newsletters::retention::drop_rejections(app, old).await?;
    purge(app, "idempotency_keys", "organisation_id, key", "created_at", (now - KEY_LIFE).micros()).await?;
    // A token's own time may lie that far ahead of ours.
    purge(app, "used_tokens", "account_id, token", "used_at", (now - 2 * TOKEN_LIFE).micros()).await?;
    purge(app, "signups", "token_hash", "at", (now - LINK_LIFE).micros()).await?;
    purge(app, "quota_use", "account_id, organisation_id, step", "step", usage::first_step(now)).await?;
    purge(app, "soft_bounces", "email_key, organisation_id, delivery_id", "sent_at", (now - YEAR).micros()).await?;
    let recent = sql!(
        app.store,
        "SELECT delivery_id FROM provider_ids WHERE (SELECT changed_at FROM deliveries WHERE id = delivery_id) >= {old}
         ORDER BY delivery_id LIMIT 1",
        old
    );
    let newest = sql!(app.store, "SELECT COALESCE(MAX(delivery_id), 0) + 1 FROM provider_ids").value().await?;
    purge(
        app,
        "provider_ids",
        "account_id, provider_id",
        "delivery_id",
        recent.column().await?.pop().unwrap_or(newest),
    )
    .await?;
    purge(app, "unmatched", "id", "id", app.store.first_id_since("unmatched", "received_at", old).await?).await?;
    if let Some(before) = app.settings.keep_history.map(|kept| now - kept) {
        messages::retention::drop_history(app, before).await?;
        newsletters::retention::drop_history(app, before).await?;
        purge(app, "audit", "id", "id", app.store.first_id_since("audit", "at", before).await?).await?;
    }
    let tx = app.store.write().await?;
    Job::Prune.schedule(&tx, app.now() + EVERY).await?;
    tx.commit().await
}

/// Deletes the rows whose `column`, which has an index, is below `bound`.
async fn purge(app: &App, table: &'static str, key: &'static str, column: &'static str, bound: i64) -> Result<()> {
    let (table, key, column) = (Fragment(table), Fragment(key), Fragment(column));
    loop {
        let tx = app.store.write().await?;
        let deleted = sql!(
            tx,
            "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {column} < {bound} LIMIT {CHUNK})",
            table,
            key,
            column,
            bound,
            CHUNK,
        );
        let deleted = deleted.run().await?;
        tx.commit().await?;
        if deleted < CHUNK as u64 {
            return Ok(());
        }
    }
}
