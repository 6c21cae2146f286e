//! Outgoing webhooks, as Standard Webhooks specifies them.
//!
//! A call is a row in an outbox, written in the transaction that causes it, so none is lost and none
//! speaks of something that did not happen. It is made at least once, and in no certain order.

pub mod calls;
pub mod outbox;
mod payload;
mod sender;
pub mod signature;
mod topic;

use encodify::base64::STANDARD;
pub use sender::call_due;
use serde::{Deserialize, Serialize};
pub use topic::Topic;
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::WebhookId;
use crate::jobs::Job;
use crate::page::{Page, Paging};
use crate::secrets::random;
use crate::store::{Db, Tx, sql};
use crate::tenancy::{Manager, Tenant};
use crate::transport::web_url;
use topic::Topics;

const MAX_WEBHOOKS: i64 = 20;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookFields {
    /// Needed for a new webhook.
    #[schema(example = "https://example.com/hooks/mail")]
    pub url: Option<String>,
    /// All of them unless given.
    pub events: Option<Vec<Topic>>,
    /// While it is not, no calls are made or recorded.
    pub enabled: Option<bool>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Webhook {
    pub id: WebhookId,
    /// Without its password.
    pub url: String,
    #[sqlx(rename = "topics", try_from = "String")]
    #[schema(value_type = Vec<Topic>)]
    pub events: Topics,
    pub enabled: bool,
    /// Why it disabled itself.
    pub reason: Option<String>,
    pub created_at: Timestamp,
    /// To verify calls with; only in the answer that makes the webhook.
    #[sqlx(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

fn seal_owner(id: WebhookId, what: &str) -> String {
    format!("{what} of webhook {id}")
}

async fn load(by: &Tenant, db: &Db, id: WebhookId) -> Result<Webhook> {
    sql!(
        db,
        "SELECT * FROM webhooks WHERE id = {id} AND organisation_id = {organisation}",
        id,
        organisation = by.organisation
    )
    .one("webhook")
    .await
}

/// Its URL may be a secret in itself, so only those who may change it see it.
pub async fn get(by: &Manager, id: WebhookId) -> Result<Webhook> {
    load(by, &by.store, id).await
}

pub async fn list(by: &Manager, paging: &Paging) -> Result<Page<Webhook>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM webhooks WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |webhook: &Webhook| webhook.id.0))
}

pub async fn create(by: &Manager, fields: WebhookFields) -> Result<Webhook> {
    fields.url.as_ref().ok_or(Error::invalid("url", "is missing"))?;
    let tx = by.store.write().await?;
    let made = sql!(
        tx,
        "INSERT INTO webhooks (organisation_id, url, sealed_url, sealed_secret, trusted, topics, enabled, created_at)
         SELECT {organisation}, '', {nothing}, {nothing}, FALSE, {topics}, TRUE, {now}
         WHERE (SELECT COUNT(*) FROM webhooks WHERE organisation_id = {organisation}) < {MAX_WEBHOOKS} RETURNING id",
        organisation = by.organisation,
        nothing = Vec::<u8>::new(),
        topics = Topics(Topic::ALL.into()).stored(),
        now = by.now(),
        MAX_WEBHOOKS,
    );
    let id = made
        .column()
        .await?
        .pop()
        .ok_or(Error::Conflict(format!("an organisation may have {MAX_WEBHOOKS} webhooks")))?;
    let secret = format!("whsec_{}", STANDARD.encode(random::<32>()?));
    let sealed = by.secrets.seal(&seal_owner(id, "secret"), &secret)?;
    sql!(tx, "UPDATE webhooks SET sealed_secret = {sealed} WHERE id = {id}", sealed, id).run().await?;
    let webhook = apply(by, &tx, id, fields).await?;
    by.commit(tx, "webhook.create", id).await?;
    Ok(Webhook { secret: Some(secret), ..webhook })
}

pub async fn edit(by: &Manager, id: WebhookId, fields: WebhookFields) -> Result<Webhook> {
    let tx = by.store.write().await?;
    let webhook = apply(by, &tx, id, fields).await?;
    by.commit(tx, "webhook.edit", id).await?;
    Ok(webhook)
}

async fn apply(by: &Manager, tx: &Tx, id: WebhookId, fields: WebhookFields) -> Result<Webhook> {
    let before = load(by, tx, id).await?;
    if fields.events.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::invalid("events", "must name at least one"));
    }
    if let Some(text) = &fields.url {
        let mut url = web_url(text, by.is_operator()).map_err(|cause| Error::invalid("url", cause))?;
        if url.as_str().len() > 2000 {
            return Err(Error::invalid("url", "may have 2,000 characters"));
        }
        let sealed = by.secrets.seal(&seal_owner(id, "URL"), url.as_str())?;
        let _ = url.set_password(None);
        sql!(
            tx,
            "UPDATE webhooks SET url = {url}, sealed_url = {sealed}, trusted = {trusted} WHERE id = {id}",
            url = url.as_str(),
            sealed,
            trusted = by.is_operator(),
            id,
        )
        .run()
        .await?;
    }
    Job::CallWebhook(id).schedule(tx, by.now()).await?;
    sql!(
        tx,
        "UPDATE webhooks SET topics = {topics}, enabled = {enabled}, resting_until = 0,
                reason = CASE WHEN NOT {enabled} THEN reason END
         WHERE id = {id} RETURNING *",
        topics = fields.events.map_or(before.events, Topics).stored(),
        enabled = fields.enabled.unwrap_or(before.enabled),
        id,
    )
    .one("webhook")
    .await
}

pub async fn delete(by: &Manager, id: WebhookId) -> Result<()> {
    let tx = by.store.write().await?;
    load(by, &tx, id).await?;
    sql!(tx, "DELETE FROM webhooks WHERE id = {id}", id).run().await?;
    Job::DropWebhook(id).schedule(&tx, by.now()).await?;
    by.commit(tx, "webhook.delete", id).await
}
