//! Writes calls for the webhooks that want them, in the caller's transaction.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::Topic;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{DeliveryId, OrganisationId, SubscriberId, WebhookId};
use crate::jobs::Job;
use crate::store::{Fragment, Rows, Tx, sql};

/// Whether webhook `w` is told of the topic of `r`.
const WANTS: Fragment = Fragment("w.enabled AND w.topics LIKE '% ' || r.topic || ' %'");

/// News of a delivery. With the same topic and occasion it is told once, however often it is entered.
pub struct About<S> {
    pub delivery: DeliveryId,
    pub topic: Topic,
    pub occasion: i64,
    /// If given, it is told only if the delivery has this status now.
    pub status: Option<S>,
    pub data: Value,
}

pub async fn about_deliveries(tx: &Tx, news: Vec<About<impl Serialize>>, now: Timestamp) -> Result<()> {
    if news.is_empty() {
        return Ok(());
    }
    let rows = news.iter().map(|each| (each.delivery, each.topic, each.occasion, &each.status, each.data.to_string()));
    // The first condition is decided once, and spares a server without webhooks all the rest.
    let told = sql!(
        tx,
        "INSERT INTO webhook_calls (webhook_id, topic, delivery_id, occasion, data, due_at, created_at)
         SELECT w.id, r.topic, d.id, r.occasion, r.data, {now}, {now}
         FROM {rows} AS r CROSS JOIN deliveries d CROSS JOIN lanes l CROSS JOIN webhooks w
         WHERE EXISTS (SELECT 1 FROM webhooks) AND d.id = r.id AND d.status = COALESCE(r.status, d.status)
           AND l.id = d.lane_id AND l.kind <> 'notice' AND w.organisation_id = l.organisation_id AND {WANTS}
         ON CONFLICT DO NOTHING RETURNING webhook_id",
        now,
        rows = Rows::new("id BIGINT, topic TEXT, occasion BIGINT, status TEXT, data TEXT", rows),
        WANTS,
    );
    wake(tx, told.column().await?, now).await
}

pub async fn about_subscribers(tx: &Tx, news: &[(SubscriberId, Topic)], data: Value, now: Timestamp) -> Result<()> {
    if news.is_empty() {
        return Ok(());
    }
    let told = sql!(
        tx,
        "INSERT INTO webhook_calls (webhook_id, topic, subscriber_id, data, due_at, created_at)
         SELECT w.id, r.topic, s.id, {data}, {now}, {now}
         FROM {rows} AS r CROSS JOIN subscribers s CROSS JOIN newsletters n CROSS JOIN webhooks w
         WHERE s.id = r.id AND n.id = s.newsletter_id AND w.organisation_id = n.organisation_id AND {WANTS}
         RETURNING webhook_id",
        data = data.to_string(),
        now,
        rows = Rows::new("id BIGINT, topic TEXT", news),
        WANTS,
    );
    wake(tx, told.column().await?, now).await
}

pub async fn announce(tx: &Tx, organisation: OrganisationId, topic: Topic, data: &Value, now: Timestamp) -> Result<()> {
    let told = sql!(
        tx,
        "INSERT INTO webhook_calls (webhook_id, topic, data, due_at, created_at)
         SELECT w.id, r.topic, {data}, {now}, {now} FROM (SELECT CAST({topic} AS TEXT) AS topic) AS r CROSS JOIN webhooks w
         WHERE w.organisation_id = {organisation} AND {WANTS} RETURNING webhook_id",
        data = data.to_string(),
        now,
        topic,
        organisation,
        WANTS,
    );
    wake(tx, told.column().await?, now).await
}

async fn wake(tx: &Tx, webhooks: Vec<WebhookId>, now: Timestamp) -> Result<()> {
    for webhook in BTreeSet::from_iter(webhooks) {
        Job::CallWebhook(webhook).schedule(tx, now).await?;
    }
    Ok(())
}
