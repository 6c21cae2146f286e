//! Gets a stored message into memory by the time that its copy is made, with as little reading as will do.
//!
//! Most messages leave moments after they came, and are still there. Other small ones are read
//! together when they are picked, and a large one only when its turn has come.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::content::{Content, Record};
use super::prepare::Prepared;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{BlobId, MessageId};
use crate::queue::Picked;
use crate::recent::Recent;
use crate::store::{Rows, When, sql};

/// In bytes of the content's JSON.
pub(super) const SMALL: usize = 16 * 1024;
/// How many small messages picked deliveries may hold.
const PLACES: usize = 500;

#[derive(Clone)]
pub(super) struct Ready {
    pub external_id: String,
    pub created_at: Timestamp,
    pub record: Arc<Record>,
    pub content: Arc<Content>,
}

/// By external id, as they were first stored.
type Fresh = Recent<String, Ready>;

/// What a delivery holds.
struct Ahead {
    ready: Ready,
    _place: OwnedSemaphorePermit,
}

struct Places(Arc<Semaphore>);

impl Default for Places {
    fn default() -> Self {
        Self(Semaphore::new(PLACES).into())
    }
}

/// Keeps new messages for a moment. No delivery will ask for one whose commit fails.
pub(super) fn keep(app: &App, messages: &[&Prepared], created_at: Timestamp) {
    let fresh = app.part::<Fresh>();
    for Prepared { external_id, record, small, .. } in messages {
        if let Some(content) = small.clone() {
            let ready = Ready { external_id: external_id.clone(), created_at, record: record.clone(), content };
            fresh.put(external_id.clone(), ready);
        }
    }
}

/// Leaves with these deliveries those of their messages that are small.
pub async fn look_ahead(app: &App, deliveries: Vec<&mut Picked>) -> Result<()> {
    let (fresh, places) = (app.part::<Fresh>(), app.part::<Places>());
    let still_there = |delivery: &Picked| Some((delivery.message_id?, fresh.take(delivery.unedited.as_ref()?)?));
    let mut found: HashMap<_, _> = deliveries.iter().filter_map(|delivery| still_there(delivery)).collect();

    let mut unread: Vec<_> = deliveries.iter().filter_map(|delivery| delivery.message_id).collect();
    unread.dedup();
    unread.truncate(places.0.available_permits());
    unread.retain(|id| !found.contains_key(id));
    if !unread.is_empty() {
        found.extend(read(app, &unread, Some(SMALL as i64)).await?);
    }
    let placed =
        |(id, ready)| Some((id, Arc::new(Ahead { ready, _place: places.0.clone().try_acquire_owned().ok()? })));
    let found: HashMap<_, _> = found.into_iter().filter_map(placed).collect();
    for delivery in deliveries {
        delivery.ahead = delivery.message_id.and_then(|id| Some(found.get(&id)?.clone() as _));
    }
    Ok(())
}

pub(super) async fn get(app: &App, delivery: &Picked, id: MessageId) -> Result<Ready> {
    match delivery.ahead.as_ref().and_then(|ahead| ahead.downcast_ref::<Ahead>()) {
        Some(ahead) => Ok(ahead.ready.clone()),
        None => Ok(read(app, &[id], None).await?.pop().ok_or(Error::NotFound("body for this message"))?.1),
    }
}

async fn read(app: &App, ids: &[MessageId], most_bytes: Option<i64>) -> Result<Vec<(MessageId, Ready)>> {
    type Row = (MessageId, String, Timestamp, String, Option<String>, Option<BlobId>);
    let rows: Vec<Row> = sql!(
        app.store,
        "SELECT m.id, m.external_id, m.created_at, m.record, b.content, b.blob_id
         FROM {ids} AS r CROSS JOIN messages m CROSS JOIN message_bodies b
         WHERE m.id = r.id AND b.message_id = m.id AND {is_small}",
        ids = Rows::ids(ids),
        is_small = When("octet_length(b.content) <= ?", most_bytes),
    )
    .all()
    .await?;
    let mut messages = Vec::new();
    for (id, external_id, created_at, record, inline, blob) in rows {
        let record = Arc::new(serde_json::from_str(&record).map_err(Error::internal)?);
        let content = Content::read(&app.store, inline, blob).await?.into();
        messages.push((id, Ready { external_id, created_at, record, content }));
    }
    Ok(messages)
}
