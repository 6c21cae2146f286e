//! How each reader came to have her status.
//!
//! Her first status is in her own row, so importing a million writes no history. Every later change
//! goes through [`set_statuses`], which adds a line.

use serde::Serialize;
use utoipa::ToSchema;

use super::subscribers::SubscriberStatus;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::SubscriberId;
use crate::store::{Db, Rows, Tx, sql};
use crate::webhooks::{Topic, outbox};

#[derive(Debug, Clone, Copy, Serialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Via {
    Import,
    /// A member or an API key.
    Api,
    /// The sign-up form.
    Form,
    /// A link in a mail to her.
    Link,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Consent {
    pub at: Timestamp,
    pub status: SubscriberStatus,
    pub via: Via,
    /// The network address from which she acted, where it is known.
    pub ip: Option<String>,
}

/// Returns how many of those were changes.
pub async fn set_statuses(
    tx: &Tx,
    changes: &[(SubscriberId, SubscriberStatus)],
    via: Via,
    ip: Option<String>,
    now: Timestamp,
) -> Result<u64> {
    if changes.is_empty() {
        return Ok(0);
    }
    let rows = || Rows::new("id BIGINT, status TEXT", changes);
    let changed = sql!(
        tx,
        "INSERT INTO consents (subscriber_id, at, status, via, ip)
         SELECT s.id, {now}, r.status, {via}, {ip} FROM {rows} AS r CROSS JOIN subscribers s WHERE s.id = r.id AND s.status <> r.status
         RETURNING subscriber_id, status", now, via, ip, rows = rows(), );
    let topic = |(id, status)| match (status, via) {
        (_, Via::Import) | (SubscriberStatus::Pending | SubscriberStatus::Undeliverable, _) => None,
        (SubscriberStatus::Active, _) => Some((id, Topic::Subscribed)),
        (SubscriberStatus::Unsubscribed, _) => Some((id, Topic::Unsubscribed)),
    };
    let news: Vec<_> = changed.all().await?.into_iter().filter_map(topic).collect();
    outbox::about_subscribers(tx, &news, serde_json::json!({"via": via}), now).await?;
    sql!(
        tx,
        "UPDATE subscribers AS s SET status = r.status, status_since = {now}, was_active = s.status = 'active'
         FROM {rows} AS r WHERE s.id = r.id AND s.status <> r.status",
        now,
        rows = rows(),
    )
    .run()
    .await
}

/// Oldest first.
pub(super) async fn history(db: &Db, id: SubscriberId) -> Result<Vec<Consent>> {
    // An imported leaver whose file says when she left had joined before that.
    sql!(
        db,
        "SELECT created_at AS at, CASE WHEN left_at IS NULL THEN first_status ELSE 'active' END AS status, via, consent_ip AS ip, 0 AS step
         FROM subscribers WHERE id = {id} AND created_at <= COALESCE(left_at, created_at)
         UNION ALL SELECT left_at, first_status, via, NULL, 1 FROM subscribers WHERE id = {id} AND left_at IS NOT NULL
         UNION ALL SELECT at, status, via, ip, id + 1 FROM consents WHERE subscriber_id = {id}
         ORDER BY step",
        id,
    )
    .all()
    .await
}
