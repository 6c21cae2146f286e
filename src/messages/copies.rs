//! Makes the bytes of a message for one of its recipients.
//!
//! Every recipient and every attempt gets the same Message-ID and Date. A Bcc is in no header.

use std::sync::LazyLock;

use mail_builder::headers::date::Date;
use regex::{NoExpand, Regex};

use super::content::{Content, Record, Source};
use super::notices::{SECRET, secret_of};
use super::prepare::Prepared;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::ids::{BlobId, MessageId};
use crate::mail::submitted::{self, OURS, is_control_header};
use crate::mail::{Body, Letter, NoValues};
use crate::queue::rows::Start;
use crate::queue::{Lane, Picked};
use crate::recent::Recent;
use crate::store::sql;
use crate::templates::Kind;
use crate::tenancy::domains;
use crate::transport::Outgoing;

static UNSUBSCRIBE_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*unsubscribe_url\s*\}\}").expect("the pattern is a constant"));

struct Stored {
    external_id: String,
    date: Timestamp,
    record: Record,
    content: Content,
}

pub async fn compose(app: &App, lane: &Lane, delivery: &Picked, id: MessageId) -> Result<Outgoing> {
    let stored = load(app, id).await?;
    let senders = stored.content.senders();
    // Checked at the door too, but the route may have changed since.
    let from_operator = stored.record.source == Source::System && app.settings.system_from.is_some();
    if lane.borrowed && !from_operator {
        domains::check_senders(&app.store, lane.organisation_id, &senders).await?;
    }
    let bytes = match &stored.content.submitted {
        Some(submitted) => relayed(&stored, &submitted.bytes.0, lane),
        None => written(app, &stored, lane, Copy::Message(id, delivery.id)),
    };
    let from = senders.first().map_or(&stored.record.from.address, |first| first).clone();
    Ok(Outgoing { author: stored.record.from.address.clone(), ..Outgoing::new(from, delivery.email.clone(), bytes) })
}

/// Small messages that were just taken in, since most leave within moments.
type Fresh = Recent<MessageId, (String, Timestamp, Record, String)>;
const FRESH_BYTES: usize = 16 * 1024;

/// Called for each new message.
pub(super) fn note_stored(app: &App, id: MessageId, message: &Prepared, now: Timestamp) {
    let fresh = app.part::<Fresh>();
    // After a rollback, SQLite gives the same id to another message.
    fresh.take(&id);
    let is_small = |json: &&String| json.len() <= FRESH_BYTES;
    if let Some(json) = message.inline.as_ref().filter(is_small).filter(|_| matches!(message.start(now), Start::Now)) {
        fresh.put(id, (message.external_id.clone(), now, message.record.clone(), json.clone()));
    }
}

async fn load(app: &App, id: MessageId) -> Result<Stored> {
    let (external_id, created_at, record, inline, blob) = match app.part::<Fresh>().take(&id) {
        Some((external_id, created_at, record, json)) => (external_id, created_at, record, Some(json), None),
        None => read(app, id).await?,
    };
    // Mail clients sort by the date, so a scheduled message must not look days old.
    let date = created_at.max(record.send_earliest_at.unwrap_or_default());
    Ok(Stored { external_id, date, record, content: Content::read(&app.store, inline, blob).await? })
}

async fn read(app: &App, id: MessageId) -> Result<(String, Timestamp, Record, Option<String>, Option<BlobId>)> {
    let (external_id, created_at, record, inline, blob): (_, _, String, _, _) = sql!(
        app.store,
        "SELECT m.external_id, m.created_at, m.record, b.content, b.blob_id
         FROM messages m JOIN message_bodies b ON b.message_id = m.id WHERE m.id = {id}",
        id,
    )
    .one("body for this message")
    .await?;
    Ok((external_id, created_at, serde_json::from_str(&record).map_err(Error::internal)?, inline, blob))
}

fn relayed(stored: &Stored, message: &[u8], lane: &Lane) -> Vec<u8> {
    let unwanted = |name: &str| {
        matches!(name, "bcc" | "resent-bcc" | "return-path")
            || name.starts_with(OURS)
            || (lane.borrowed && is_control_header(name))
    };
    let from = &stored.record.from.address;
    let defaults = [
        ("From", from.to_string()),
        ("Date", Date::new(stored.date.seconds()).to_rfc822()),
        ("Message-ID", format!("<{}@{}>", stored.external_id, from.domain())),
    ];
    submitted::rewritten(message, unwanted, &defaults)
}

fn written(app: &App, Stored { external_id, date, record, content }: &Stored, lane: &Lane, copy: Copy) -> Vec<u8> {
    let codes = || Codes::new(&app.secrets, copy);
    let unsubscribe_url =
        (record.kind == Kind::Marketing).then(|| codes().unsubscribe_url(&app.settings.public_base()));
    let body = |text: &str| {
        Body::from(match &unsubscribe_url {
            Some(url) => UNSUBSCRIBE_TAG.replace_all(text, NoExpand(url)).into_owned(),
            None if record.source == Source::System => text.replace(SECRET, &secret_of(app, external_id)),
            None => text.into(),
        })
    };
    let tracked = content.tracked.as_ref().map(|html| html.fill(&codes().code(Purpose::Tracking)));
    let (html, text) = (tracked.as_deref().or(content.html()).map(body), content.text().map(body));

    let is_ours = |name: &str| unsubscribe_url.is_some() && name.to_ascii_lowercase().starts_with("list-unsubscribe");
    let headers = content.fields.headers.iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()));
    let headers: Vec<_> =
        headers.filter(|(name, _)| !(is_ours(name) || lane.borrowed && is_control_header(name))).collect();
    let letter = Letter {
        cc: &record.cc,
        reply_to: &record.reply_to,
        unsubscribe_url: unsubscribe_url.as_deref(),
        headers: &headers,
        text: text.as_ref(),
        html: html.as_ref(),
        attachments: content.fields.attachments.as_deref().unwrap_or_default(),
        ..Letter::new(&record.from, &record.to, &record.subject, *date, external_id)
    };
    letter.compose(&NoValues)
}
