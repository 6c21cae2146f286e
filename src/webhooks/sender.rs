//! Makes a webhook's calls that are due. It is one job for each webhook, so one that hangs holds up
//! only itself.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use reqwest::{Method, StatusCode};

use super::calls::CallStatus;
use super::payload::{CALLS, Payload};
use super::{seal_owner, signature};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{WebhookCallId, WebhookId};
use crate::jobs::Job;
use crate::store::{Rows, Tx, sql};
use crate::text::one_line;
use crate::transport::{cause_of, start_of_body};

/// In seconds: the gaps that Standard Webhooks suggests, about three days in all.
const GAPS: [u64; 9] = [5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];
const PATIENCE: Duration = Duration::from_secs(15);
/// For an endpoint that is overloaded and does not say for how long.
const USUAL_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(3600);
const AT_ONCE: usize = 8;
/// Calls whose results share a commit. A crash repeats at most these.
const BATCH: i64 = 200;

struct Endpoint {
    url: String,
    secret: String,
    trusted: bool,
}

#[derive(sqlx::FromRow)]
struct Due {
    #[sqlx(flatten)]
    payload: Payload,
    failures: i64,
}

struct Made {
    id: WebhookCallId,
    failures: i64,
    at: Timestamp,
    took: Duration,
    status: Option<StatusCode>,
    reply: String,
    /// It wants no call at all for this long.
    rest: Option<Duration>,
}

pub async fn call_due(app: &App, id: WebhookId) -> Result<()> {
    let found = sql!(
        app.store,
        "SELECT sealed_url, sealed_secret, trusted, resting_until FROM webhooks WHERE id = {id} AND enabled",
        id
    );
    let Some((url, secret, trusted, resting_until)) = found.optional::<(Vec<u8>, Vec<u8>, bool, Timestamp)>().await?
    else {
        return Ok(());
    };
    let unseal = |what, sealed| app.secrets.unseal(&seal_owner(id, what), sealed);
    let endpoint = Endpoint { url: unseal("URL", &url)?, secret: unseal("secret", &secret)?, trusted };
    let mut due = Vec::new();
    if resting_until <= app.now() {
        due = sql!(
            app.store,
            "{CALLS} WHERE c.webhook_id = {id} AND c.due_at <= {now} ORDER BY c.due_at LIMIT {BATCH}",
            CALLS,
            id,
            now = app.now(),
            BATCH
        )
        .all()
        .await?;
    }
    let enough = OnceLock::new();
    let calls = stream::iter(due).take_while(|_| std::future::ready(enough.get().is_none()));
    let made = calls.map(|due| endpoint.call(app, due)).buffer_unordered(AT_ONCE).inspect(|made| {
        if made.rest.is_some() || made.status == Some(StatusCode::GONE) {
            let _ = enough.set(());
        }
    });
    let made: Vec<_> = made.boxed().collect().await;

    let tx = app.store.write().await?;
    record(&tx, id, &made, app.now()).await?;
    let next = sql!(
        tx,
        "SELECT (SELECT MIN(due_at) FROM webhook_calls WHERE webhook_id = {id} AND due_at IS NOT NULL), resting_until
         FROM webhooks WHERE id = {id}",
        id
    );
    if let Some((Some(due_at), resting_until)) = next.optional::<(Option<Timestamp>, Timestamp)>().await? {
        Job::CallWebhook(id).schedule(&tx, due_at.max(resting_until)).await?;
    }
    tx.commit().await
}

impl Endpoint {
    async fn call(&self, app: &App, Due { payload, failures }: Due) -> Made {
        let at = app.now();
        let (status, reply, rest) =
            self.post(app, &payload).await.unwrap_or_else(|error| (None, cause_of(error), Some(USUAL_REST)));
        let result = if status.is_some_and(|status| status.is_success()) { "delivered" } else { "failed" };
        app.meters.webhook_calls.get_or_create(&[("result", result.into())]).inc();
        Made { id: payload.id, failures, at, took: app.now().since(at), status, reply: one_line(&reply).into(), rest }
    }

    async fn post(
        &self,
        app: &App,
        payload: &Payload,
    ) -> anyhow::Result<(Option<StatusCode>, String, Option<Duration>)> {
        let (id, timestamp, body) = (payload.message_id(), app.now().seconds().to_string(), payload.body().to_string());
        let signature =
            signature::sign(&self.secret, &id, &timestamp, body.as_bytes()).context("its secret is damaged")?;
        let request = app.dialer.request(Method::POST, &self.url, self.trusted).await?.timeout(PATIENCE);
        let request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature);
        let response = request.header("content-type", "application/json").body(body).send().await?;

        let status = response.status();
        let asked =
            response.headers().get("retry-after").and_then(|value| retry_after(value.to_str().ok()?, app.now()));
        let overloaded = matches!(status.as_u16(), 429 | 502 | 504).then_some(USUAL_REST);
        let rest = asked.filter(|_| !status.is_success()).or(overloaded).map(|rest| rest.min(LONGEST_REST));
        let reply = start_of_body(response, 300).await.unwrap_or_default();
        Ok((Some(status), String::from_utf8_lossy(&reply).into(), rest))
    }
}

/// It is a number of seconds, or a date.
fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let until = || Some(Timestamp::from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).since(now));
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

async fn record(tx: &Tx, webhook: WebhookId, made: &[Made], now: Timestamp) -> Result<()> {
    let attempts = made
        .iter()
        .map(|m| (m.id, m.at.micros(), m.took.as_micros(), m.status.map(|status| status.as_u16()), &m.reply));
    sql!(
        tx,
        "INSERT INTO webhook_attempts SELECT r.* FROM {rows} AS r CROSS JOIN webhook_calls c WHERE c.id = r.id ON CONFLICT DO NOTHING",
        rows = Rows::new("id BIGINT, at BIGINT, micros BIGINT, http_status BIGINT, reply TEXT", attempts),
    )
    .run()
    .await?;
    let results = made.iter().map(|made| match GAPS.get(made.failures as usize) {
        _ if made.status.is_some_and(|status| status.is_success()) => {
            (made.id, CallStatus::Delivered, None, made.failures)
        }
        Some(gap) => {
            let due_at = now + Duration::from_secs(*gap).mul_f64(0.9 + 0.2 * fastrand::f64());
            (made.id, CallStatus::Pending, Some(due_at.micros()), made.failures + 1)
        }
        None => (made.id, CallStatus::Failed, None, made.failures + 1),
    });
    sql!(
        tx,
        "UPDATE webhook_calls AS c SET status = r.status, due_at = r.due_at, failures = r.failures FROM {rows} AS r WHERE c.id = r.id",
        rows = Rows::new("id BIGINT, status TEXT, due_at BIGINT, failures BIGINT", results),
    )
    .run()
    .await?;
    if let Some(rest) = made.iter().filter_map(|made| made.rest).max() {
        sql!(tx, "UPDATE webhooks SET resting_until = {until} WHERE id = {webhook}", until = now + rest, webhook)
            .run()
            .await?;
    }
    if made.iter().any(|made| made.status == Some(StatusCode::GONE)) {
        sql!(
            tx,
            "UPDATE webhooks SET enabled = FALSE, reason = 'its endpoint answered 410 Gone' WHERE id = {webhook}",
            webhook
        )
        .run()
        .await?;
    }
    Ok(())
}
