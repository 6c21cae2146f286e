//! Takes messages in. A call is stored whole or not at all, and is answered only once it is on disk.
//!
//! An idempotency key commits with its messages, and writers take turns, so of any number of calls
//! with one key exactly one makes them. The others get its answer.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::content::{Source, Submitted};
use super::fields::{Guarantee, MAX_BYTES, MessageFields, too_large};
use super::prepare::{Origin, Prepared, prepare};
use super::ready;
use crate::app::App;
use crate::blobs;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{MessageId, OrganisationId};
use crate::queue::Status;
use crate::queue::rows::{self, Recipient};
use crate::secrets::sha256;
use crate::store::{Db, LongTexts, Rows, Tx, sql};
use crate::tenancy::Sender;
use crate::together::{self, Together};

pub const MAX_BATCH: usize = 500;
pub const KEY_LIFE: Duration = Duration::from_secs(24 * 3600);
/// How much content one call may put in the commit that queues it. The rest is stored beforehand.
pub(super) const INLINE_ROOM: usize = 2 << 20;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub external_id: String,
    pub status: Status,
}

#[derive(Clone)]
pub struct IdempotencyKey {
    key: String,
    /// Of the request, to tell a repeat from another use of the key.
    fingerprint: String,
}

impl IdempotencyKey {
    pub fn new(key: &str, request: impl AsRef<[u8]>) -> Result<Self> {
        if !(1..=256).contains(&key.len()) || key.contains(char::is_control) {
            return Err(Error::invalid("Idempotency-Key", "must have 1 to 256 characters"));
        }
        Ok(Self { key: key.into(), fingerprint: sha256(request) })
    }

    /// The first answer to this request, if it has had one.
    pub async fn replay(&self, db: &Db, organisation: OrganisationId, now: Timestamp) -> Result<Option<Vec<Receipt>>> {
        let first = sql!(
            db,
            "SELECT fingerprint, answer FROM idempotency_keys WHERE organisation_id = {organisation} AND key = {key} AND created_at > {since}",
            organisation,
            key = &self.key,
            since = now - KEY_LIFE,
        );
        match first.optional::<(String, String)>().await? {
            Some((fingerprint, answer)) if fingerprint == self.fingerprint => {
                serde_json::from_str(&answer).map_err(Error::internal)
            }
            Some(_) => Err(Error::Conflict("this Idempotency-Key was used with another request".into())),
            None => Ok(None),
        }
    }

    /// Takes the key for this answer, and says whether it was free.
    async fn take(&self, tx: &Tx, organisation: OrganisationId, answer: &[Receipt], now: Timestamp) -> Result<bool> {
        let taken = sql!(
            tx,
            "INSERT INTO idempotency_keys VALUES ({organisation}, {key}, {fingerprint}, {answer}, {now})
             ON CONFLICT (organisation_id, key) DO UPDATE SET fingerprint = {fingerprint}, answer = {answer}, created_at = {now}
             WHERE idempotency_keys.created_at <= {since}",
            organisation,
            key = &self.key,
            fingerprint = &self.fingerprint,
            answer = serde_json::to_string(answer).map_err(Error::internal)?,
            now,
            since = now - KEY_LIFE,
        );
        Ok(taken.run().await? > 0)
    }
}

/// The messages of one call, on their way in.
pub struct Call<'a> {
    origin: Origin<'a>,
    key: Option<IdempotencyKey>,
    messages: Vec<Prepared>,
    size: usize,
}

impl<'a> Call<'a> {
    pub fn new(by: &'a Sender, source: Source, key: Option<IdempotencyKey>) -> Self {
        Self { origin: Origin::of(by, source), key, messages: Vec::new(), size: 0 }
    }

    /// The first answer, if this call is a repeat. It stands even if the messages would now be refused.
    pub async fn replay(&self) -> Result<Option<Vec<Receipt>>> {
        let Origin { app, organisation, .. } = self.origin;
        match &self.key {
            Some(key) => key.replay(&app.store, organisation, app.now()).await,
            None => Ok(None),
        }
    }

    pub async fn add(&mut self, fields: MessageFields, submitted: Option<Submitted>) -> Result<()> {
        let message = prepare(&self.origin, fields, submitted).await?;
        self.size += message.size;
        if self.size > MAX_BYTES {
            return Err(too_large());
        }
        self.messages.push(message);
        Ok(())
    }

    pub async fn commit(mut self) -> Result<Vec<Receipt>> {
        let mut room = INLINE_ROOM;
        for message in &mut self.messages {
            message.stage(self.origin.app, &mut room).await?;
        }
        let write = Write { organisation: self.origin.organisation, key: self.key, messages: self.messages };
        let receipts = together::write(self.origin.app, write).await??;
        self.origin.app.meters.messages_accepted.inc_by(receipts.len() as u64);
        Ok(receipts)
    }
}

pub async fn send(by: &Sender, source: Source, fields: MessageFields, key: Option<IdempotencyKey>) -> Result<Receipt> {
    send_one(Call::new(by, source, key), fields, None).await
}

pub async fn send_one(mut call: Call<'_>, fields: MessageFields, submitted: Option<Submitted>) -> Result<Receipt> {
    let mut receipts = match call.replay().await? {
        Some(receipts) => receipts,
        None => {
            call.add(fields, submitted).await?;
            call.commit().await?
        }
    };
    receipts.pop().ok_or(Error::NotFound("message"))
}

pub async fn send_batch(by: &Sender, batch: Vec<MessageFields>, key: Option<IdempotencyKey>) -> Result<Vec<Receipt>> {
    if !(1..=MAX_BATCH).contains(&batch.len()) {
        return Err(Error::invalid("body", format!("a batch has 1 to {MAX_BATCH} messages")));
    }
    let mut call = Call::new(by, Source::Api, key);
    if let Some(receipts) = call.replay().await? {
        return Ok(receipts);
    }
    for (at, fields) in batch.into_iter().enumerate() {
        call.add(fields, None).await.map_err(|error| error.within(format!("[{at}]")))?;
    }
    call.commit().await
}

struct Write {
    organisation: OrganisationId,
    key: Option<IdempotencyKey>,
    messages: Vec<Prepared>,
}

impl Together for Write {
    type Output = Result<Vec<Receipt>>;

    async fn write(app: &App, tx: &Tx, calls: &[Self]) -> Result<Vec<Self::Output>> {
        let (now, mut answers, mut messages) = (app.now(), Vec::new(), Vec::new());
        for call in calls {
            let receipt =
                |message: &Prepared| Receipt { external_id: message.external_id.clone(), status: message.status() };
            let receipts: Vec<_> = call.messages.iter().map(receipt).collect();
            answers.push(match &call.key {
                Some(key) if !key.take(tx, call.organisation, &receipts, now).await? => {
                    match key.replay(tx, call.organisation, now).await {
                        Err(error @ Error::Database(_)) => return Err(error),
                        first => first.map(Option::unwrap_or_default),
                    }
                }
                _ => {
                    messages.extend(&call.messages);
                    Ok(receipts)
                }
            });
        }
        insert(tx, &messages, now).await?;
        ready::keep(app, &messages, now);
        Ok(answers)
    }
}

pub(super) async fn insert(tx: &Tx, messages: &[&Prepared], now: Timestamp) -> Result<()> {
    if messages.is_empty() {
        return Ok(());
    }
    let (mut records, mut rows) = (LongTexts::default(), Vec::new());
    for m in messages {
        let (place, length) = records.add(&serde_json::to_string(&*m.record).map_err(Error::internal)?);
        rows.push((&m.external_id, m.organisation, &m.tag, m.targets.is_some(), place, length));
    }
    let made = sql!(
        tx,
        "INSERT INTO messages (external_id, organisation_id, tag, tracked, record, created_at)
         SELECT r.external_id, r.organisation_id, r.tag, r.tracked, {records}, {now} FROM {rows} AS r RETURNING external_id, id",
        records,
        now,
        rows = Rows::new("external_id TEXT, organisation_id BIGINT, tag TEXT, tracked BOOLEAN, place INTEGER, length INTEGER", rows),
    );
    let ids: HashMap<String, MessageId> = made.all().await?.into_iter().collect();
    let numbered = messages.iter().map(|message| Some((*ids.get(&message.external_id)?, *message)));
    let numbered = numbered.collect::<Option<Vec<_>>>().ok_or(Error::NotFound("message"))?;
    fill(tx, &numbered, now).await
}

/// Stores the content, the links and the deliveries of messages whose rows exist.
pub(super) async fn fill(tx: &Tx, messages: &[(MessageId, &Prepared)], now: Timestamp) -> Result<()> {
    let mut content = LongTexts::default();
    let bodies = messages.iter().map(|(id, message)| {
        let (place, length) = message.inline.as_deref().map(|json| content.add(json)).unzip();
        (id, place, length, message.blob)
    });
    let bodies = Rows::new("id BIGINT, place INTEGER, length INTEGER, blob_id BIGINT", bodies);
    sql!(tx, "INSERT INTO message_bodies SELECT r.id, {content}, r.blob_id FROM {bodies} AS r", content, bodies)
        .run()
        .await?;

    let (mut recipients, mut links) = (Vec::new(), Vec::new());
    for &(id, message) in messages {
        if let Some(blob) = message.blob {
            blobs::keep(tx, blob).await?;
        }
        let (repeatable, start) = (message.record.guarantee == Guarantee::AtLeastOnce, message.start(now));
        let recipient = |address| Recipient {
            lane: message.lane,
            message: id,
            subscriber: message.subscriber,
            address,
            repeatable,
            start,
            expires_at: message.record.expires_at,
        };
        recipients.extend(message.recipients.iter().map(recipient));
        links.extend(message.targets.iter().flatten().zip(1..).map(|(target, number)| (id, number, target)));
    }
    if !links.is_empty() {
        let links = Rows::new("id BIGINT, number BIGINT, target TEXT", links);
        sql!(tx, "INSERT INTO message_links SELECT * FROM {links} AS r", links).run().await?;
    }
    rows::add_recipients(tx, &recipients, now).await
}
