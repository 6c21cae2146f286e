//! Makes the bytes of a message for one of its recipients.
//!
//! Every recipient and every attempt gets the same Message-ID and Date. A Bcc is in no header.

use std::sync::LazyLock;

use mail_builder::headers::date::Date;
use regex::{NoExpand, Regex};

use super::content::{Content, Record, Source};
use super::notices::{SECRET, secret_of};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::ids::{BlobId, MessageId};
use crate::mail::submitted::{self, OURS, is_control_header};
use crate::mail::{Body, Letter, NoValues};
use crate::queue::{Lane, Picked};
use crate::recent::Recent;
use crate::store::{Rows, When, sql};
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
    let from_operator =
        stored.record.source == Source::System && app.settings.system_from.as_ref() == Some(&stored.record.from);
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

#[derive(sqlx::FromRow)]
struct Row {
    id: MessageId,
    external_id: String,
    created_at: Timestamp,
    record: String,
    content: Option<String>,
    blob_id: Option<BlobId>,
}

/// Small messages that are about to leave.
type Ahead = Recent<MessageId, Row>;
const SMALL: i64 = 16 * 1024;

/// Reads the small ones among these with one query, where each would otherwise take its own.
pub async fn look_ahead(app: &App, ids: &[MessageId]) -> Result<()> {
    let ahead = app.part::<Ahead>();
    read(app, ids, Some(SMALL)).await?.into_iter().for_each(|row| ahead.put(row.id, row));
    Ok(())
}

async fn load(app: &App, id: MessageId) -> Result<Stored> {
    let row = match app.part::<Ahead>().take(&id) {
        Some(row) => row,
        None => read(app, &[id], None).await?.pop().ok_or(Error::NotFound("body for this message"))?,
    };
    let record: Record = serde_json::from_str(&row.record).map_err(Error::internal)?;
    // Mail clients sort by the date, so a scheduled message must not look days old.
    let date = row.created_at.max(record.send_earliest_at.unwrap_or_default());
    let content = Content::read(&app.store, row.content, row.blob_id).await?;
    Ok(Stored { external_id: row.external_id, date, record, content })
}

async fn read(app: &App, ids: &[MessageId], most_bytes: Option<i64>) -> Result<Vec<Row>> {
    sql!(
        app.store,
        "SELECT m.id, m.external_id, m.created_at, m.record, b.content, b.blob_id
         FROM {ids} AS r CROSS JOIN messages m CROSS JOIN message_bodies b
         WHERE m.id = r.id AND b.message_id = m.id AND {is_small}",
        ids = Rows::ids(ids),
        is_small = When("octet_length(b.content) <= ?", most_bytes),
    )
    .all()
    .await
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
