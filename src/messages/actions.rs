//! What can be done to a message after it was made: edit, release, reschedule, cancel, retry, send again.

use super::content::{Content, Record, Source};
use super::fields::MessageFields;
use super::intake::{self, Call, INLINE_ROOM, Receipt};
use super::log::{self, Message};
use super::prepare::{Origin, prepare};
use super::retention;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::MessageId;
use crate::queue::held;
use crate::queue::{Status, rows};
use crate::store::{Tx, sql};
use crate::tenancy::{Sender, Tenant};
use crate::text::word;

impl Message {
    /// Whether nothing of it has been offered to a provider, or can be as it stands.
    fn is_editable(&self) -> bool {
        self.recipients
            .iter()
            .all(|recipient| matches!(recipient.status, Status::NotReadyToQueue | Status::PreparingError))
    }

    fn conflict(&self, cause: &str) -> Error {
        Error::Conflict(format!("the message is {}, {cause}", word(&self.status)))
    }

    async fn content(&self, by: &Tenant) -> Result<Content> {
        Content::load(&by.store, self.id).await?.ok_or_else(|| self.conflict("and its body is no longer kept"))
    }
}

/// A message that is held, or could not be built, can be changed in any way, and is rendered anew.
/// One that is waiting can only be given new times.
pub async fn edit(by: &Sender, id: &str, changes: MessageFields) -> Result<Message> {
    let message = log::load(by, &by.store, id).await?;
    if message.is_editable() {
        rewrite(by, &message, &changes).await?;
    } else if changes.given().keys().all(|field| field == "send_earliest_at" || field == "expires_at") {
        reschedule(by, id, &changes).await?;
    } else {
        return Err(message.conflict("so only its send_earliest_at and expires_at can be changed, while it waits"));
    }
    log::load(by, &by.store, id).await
}

pub async fn release(by: &Sender, id: &str) -> Result<Message> {
    let message = log::load(by, &by.store, id).await?;
    if message.status != Status::NotReadyToQueue {
        return Err(message.conflict("and only one that was made with `ready: false` needs releasing"));
    }
    rewrite(by, &message, &MessageFields { ready: Some(true), ..Default::default() }).await?;
    log::load(by, &by.store, id).await
}

async fn rewrite(by: &Sender, before: &Message, changes: &MessageFields) -> Result<()> {
    // A notice may have the operator's sender, and passes the checks at the door.
    if before.record.source == Source::System && !changes.given().is_empty() {
        return Err(before.conflict("and is the server's own, so it can be retried but not changed"));
    }
    let Content { fields, submitted, .. } = before.content(by).await?;
    let mut prepared = prepare(&Origin::of(by, before.record.source), fields.with(changes)?, submitted).await?;
    prepared.subscriber = before.recipients.first().and_then(|recipient| recipient.subscriber_id);
    prepared.stage(by, &mut INLINE_ROOM.clone()).await?;

    let (tx, id) = (by.store.write().await?, before.id);
    let current = log::load(by, &tx, &before.external_id).await?;
    if !current.is_editable() || current.revision != before.revision {
        return Err(Error::Conflict("the message was changed meanwhile".into()));
    }
    sql!(
        tx,
        "UPDATE messages SET tag = {tag}, tracked = {tracked}, record = {record}, revision = revision + 1 WHERE id = {id}",
        tag = &prepared.tag,
        tracked = prepared.targets.is_some(),
        record = serde_json::to_string(&*prepared.record).map_err(Error::internal)?,
        id,
    )
    .run()
    .await?;
    empty(&tx, id, by.now()).await?;
    intake::fill(&tx, &[(id, &prepared)], by.now()).await?;
    by.commit(tx, "message.edit", &before.external_id).await
}

async fn reschedule(by: &Sender, external_id: &str, changes: &MessageFields) -> Result<()> {
    let tx = by.store.write().await?;
    let message = log::load(by, &tx, external_id).await?;
    let stored: String = sql!(tx, "SELECT record FROM messages WHERE id = {id}", id = message.id).value().await?;
    let mut record: Record = serde_json::from_str(&stored).map_err(Error::internal)?;
    record.send_earliest_at = changes.send_earliest_at.or(record.send_earliest_at);
    record.expires_at = changes.expires_at.or(record.expires_at);
    if changes.send_earliest_at.is_none() && held::count(&tx, Some(message.id)).await? > 0 {
        return Err(message.conflict("and a restore holds it back; retry it, or give it a send_earliest_at"));
    }
    let due_at = changes.send_earliest_at.or(message.send_earliest_next_attempt_at).unwrap_or(by.now());
    if !rows::reschedule(&tx, message.id, due_at, record.expires_at).await? {
        return Err(message.conflict("so it is too late to reschedule it"));
    }
    let record = serde_json::to_string(&record).map_err(Error::internal)?;
    sql!(tx, "UPDATE messages SET record = {record}, revision = revision + 1 WHERE id = {id}", record, id = message.id)
        .run()
        .await?;
    by.commit(tx, "message.reschedule", external_id).await
}

/// Withdraws it from every recipient who is still waiting.
pub async fn cancel(by: &Sender, id: &str) -> Result<Message> {
    let tx = by.store.write().await?;
    let message = log::load(by, &tx, id).await?;
    if !rows::cancel_message(&tx, message.id, by.now()).await? && message.status != Status::Cancelled {
        return Err(message.conflict("so it is too late to cancel it"));
    }
    by.commit(tx, "message.cancel", id).await?;
    log::load(by, &by.store, id).await
}

/// Tries again for the recipients to whom it was not sent, with the same Message-ID. That ends a restore's hold.
pub async fn retry(by: &Sender, id: &str) -> Result<Message> {
    let message = log::load(by, &by.store, id).await?;
    if message.status == Status::PreparingError && message.is_editable() {
        rewrite(by, &message, &MessageFields::default()).await?;
        return log::load(by, &by.store, id).await;
    }
    let content = message.content(by).await?;
    if content.fields.template.is_some() && content.rendered.is_none() {
        return Err(message.conflict("and was never rendered; send it again instead"));
    }
    let tx = by.store.write().await?;
    let was_held = held::release(&tx, message.id, by.now()).await?;
    if !was_held && !rows::retry_message(&tx, message.id, by.now()).await? {
        return Err(message.conflict("and has no recipient to retry"));
    }
    by.commit(tx, "message.retry", id).await?;
    log::load(by, &by.store, id).await
}

/// Whether a restore holds it back from any recipient.
pub async fn is_held(by: &Tenant, message: &Message) -> Result<bool> {
    Ok(held::count(&by.store, Some(message.id)).await? > 0)
}

/// Makes a new message with the content of a finished one, for all its recipients.
pub async fn send_again(by: &Sender, id: &str) -> Result<Receipt> {
    let message = log::load(by, &by.store, id).await?;
    if message.status.is_pending() {
        return Err(message.conflict("and only a finished one can be sent again"));
    }
    let Content { mut fields, rendered, submitted, .. } = message.content(by).await?;
    // As it was rendered then, whatever its template says now.
    if let Some(texts) = rendered {
        (fields.template, fields.data, fields.layout, fields.kind) = (None, None, None, Some(message.record.kind));
        (fields.html_body, fields.text_body) = (Some(texts.html), texts.text);
        fields.subject = message.record.subject.clone().try_into().ok();
    }
    (fields.send_earliest_at, fields.expires_at, fields.ready) = (None, None, None);
    let source = if by.actor.member.is_some() { Source::Admin } else { Source::Api };
    intake::send_one(Call::new(by, source, None), fields, submitted).await
}

/// Takes away a message's content, links and deliveries.
async fn empty(tx: &Tx, id: MessageId, now: Timestamp) -> Result<()> {
    retention::delete_bodies(tx, &[id], now).await?;
    sql!(tx, "DELETE FROM message_links WHERE message_id = {id}", id).run().await?;
    rows::remove_message(tx, id).await
}

pub async fn delete(tx: &Tx, id: MessageId, now: Timestamp) -> Result<()> {
    empty(tx, id, now).await?;
    sql!(tx, "DELETE FROM messages WHERE id = {id}", id).run().await.map(drop)
}
