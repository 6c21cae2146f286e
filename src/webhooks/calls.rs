//! The log of a webhook's calls, and making them again.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::payload::{CALLS, Payload};
use super::{Topic, load};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{WebhookCallId, WebhookId};
use crate::jobs::Job;
use crate::page::{Page, Paging};
use crate::store::{Fragment, Rows, Tx, When, sql};
use crate::tenancy::Manager;

const CHUNK: i64 = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum CallStatus {
    Pending,
    Delivered,
    /// Out of attempts.
    Failed,
}

#[derive(Serialize, ToSchema)]
#[schema(as = WebhookCall)]
pub struct Call {
    pub id: WebhookCallId,
    #[serde(rename = "type")]
    pub topic: Topic,
    pub status: CallStatus,
    #[schema(value_type = Object)]
    pub body: Value,
    pub next_attempt_at: Option<Timestamp>,
    /// Oldest first.
    pub attempts: Vec<CallAttempt>,
    pub created_at: Timestamp,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct CallAttempt {
    #[serde(skip)]
    call_id: WebhookCallId,
    pub at: Timestamp,
    pub duration_ms: f64,
    /// Null if there was no answer.
    pub http_status: Option<i64>,
    /// The start of the answer, or why there was none.
    pub reply: String,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CallFilter {
    pub status: Option<CallStatus>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    /// One call, whatever became of it. Without it, every call that has failed.
    pub call_id: Option<WebhookCallId>,
}

#[derive(Serialize, ToSchema)]
pub struct Replayed {
    pub replayed: u64,
}

#[derive(sqlx::FromRow)]
struct Row {
    #[sqlx(flatten)]
    payload: Payload,
    status: CallStatus,
    due_at: Option<Timestamp>,
}

/// Newest first.
pub async fn list(by: &Manager, webhook: WebhookId, filter: CallFilter, paging: &Paging) -> Result<Page<Call>> {
    load(by, &by.store, webhook).await?;
    // Spelled out, or the index of failed calls is not used.
    let status = Fragment(match filter.status {
        None => "TRUE",
        Some(CallStatus::Pending) => "c.status = 'pending'",
        Some(CallStatus::Delivered) => "c.status = 'delivered'",
        Some(CallStatus::Failed) => "c.status = 'failed'",
    });
    let rows = sql!(
        by.store,
        "{CALLS} WHERE c.webhook_id = {webhook} AND {status} AND c.id < {before} ORDER BY c.id DESC LIMIT {limit}",
        CALLS,
        webhook,
        status,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    let page = paging.page(rows.all().await?, |row: &Row| row.payload.id.0);
    let all = sql!(
        by.store,
        "SELECT a.*, CAST(a.micros AS DOUBLE PRECISION) / 1000 AS duration_ms
         FROM {ids} AS r CROSS JOIN webhook_attempts a WHERE a.call_id = r.id ORDER BY a.at",
        ids = Rows::ids(page.data.iter().map(|row| row.payload.id)),
    );
    let mut attempts: HashMap<_, Vec<_>> = HashMap::new();
    all.all()
        .await?
        .into_iter()
        .for_each(|attempt: CallAttempt| attempts.entry(attempt.call_id).or_default().push(attempt));
    Ok(page.map(|Row { payload, status, due_at }| Call {
        id: payload.id,
        topic: payload.topic,
        status,
        body: payload.body(),
        next_attempt_at: due_at,
        attempts: attempts.remove(&payload.id).unwrap_or_default(),
        created_at: payload.created_at,
    }))
}

/// A call that is made again keeps its `webhook-id`.
pub async fn replay(by: &Manager, webhook: WebhookId, Replay { call_id }: Replay) -> Result<Replayed> {
    let mut replayed = 0;
    loop {
        let tx = by.store.write().await?;
        if !load(by, &tx, webhook).await?.enabled {
            return Err(Error::Conflict("the webhook is disabled; enable it first".into()));
        }
        let chunk = sql!(
            tx,
            "UPDATE webhook_calls SET status = 'pending', due_at = {now}, failures = 0
             WHERE id IN (SELECT id FROM webhook_calls WHERE webhook_id = {webhook} AND {one} AND {failed} LIMIT {CHUNK})",
            now = by.now(),
            webhook,
            one = When("id = ?", call_id),
            failed = Fragment(if call_id.is_none() { "status = 'failed'" } else { "TRUE" }),
            CHUNK,
        );
        let chunk = chunk.run().await?;
        replayed += chunk;
        if call_id.is_some() && replayed == 0 {
            return Err(Error::NotFound("call"));
        }
        Job::CallWebhook(webhook).schedule(&tx, by.now()).await?;
        if chunk < CHUNK as u64 {
            return by.commit(tx, "webhook.replay", webhook).await.map(|()| Replayed { replayed });
        }
        tx.commit().await?;
    }
}

/// The job that deletes the calls of a webhook that is gone.
pub async fn drop_all(app: &App, webhook: WebhookId) -> Result<()> {
    drop_where(app, "webhook_id = ?", webhook.0).await
}

pub async fn drop_finished(app: &App, before: Timestamp) -> Result<()> {
    drop_where(
        app,
        "id < ? AND status <> 'pending'",
        app.store.first_id_since("webhook_calls", "created_at", before).await?,
    )
    .await
}

async fn drop_where(app: &App, condition: &'static str, value: i64) -> Result<()> {
    loop {
        let ids = sql!(
            app.store,
            "SELECT id FROM webhook_calls WHERE {condition} LIMIT {CHUNK}",
            condition = When(condition, Some(value)),
            CHUNK
        );
        let ids = ids.column().await?;
        if ids.is_empty() {
            return Ok(());
        }
        let tx = app.store.write().await?;
        delete(&tx, &ids).await?;
        tx.commit().await?;
    }
}

pub async fn delete(tx: &Tx, ids: &[WebhookCallId]) -> Result<()> {
    sql!(tx, "DELETE FROM webhook_attempts WHERE call_id IN {ids}", ids = Rows::ids(ids)).run().await?;
    sql!(tx, "DELETE FROM webhook_calls WHERE id IN {ids}", ids = Rows::ids(ids)).run().await.map(drop)
}
