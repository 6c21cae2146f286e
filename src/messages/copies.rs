//! Makes the bytes of a message for one of its recipients.
//!
//! Every recipient and every attempt gets the same Message-ID and Date. A Bcc is in no header.

use std::sync::LazyLock;

use mail_builder::headers::date::Date;
use regex::{NoExpand, Regex};

use super::content::Source;
use super::notices::{SECRET, secret_of};
use super::ready::{self, Ready};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::ids::MessageId;
use crate::mail::submitted::{self, OURS, is_control_header};
use crate::mail::{Body, Letter, NoValues};
use crate::queue::{Lane, Picked};
use crate::templates::Kind;
use crate::tenancy::domains;
use crate::transport::Outgoing;

static UNSUBSCRIBE_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*unsubscribe_url\s*\}\}").expect("the pattern is a constant"));

pub async fn compose(app: &App, lane: &Lane, delivery: &Picked, id: MessageId) -> Result<Outgoing> {
    let stored = ready::get(app, delivery, id).await?;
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

/// Mail clients sort by the date, so a scheduled message must not look days old.
fn date(stored: &Ready) -> Timestamp {
    stored.created_at.max(stored.record.send_earliest_at.unwrap_or_default())
}

fn relayed(stored: &Ready, message: &[u8], lane: &Lane) -> Vec<u8> {
    let unwanted = |name: &str| {
        matches!(name, "bcc" | "resent-bcc" | "return-path")
            || name.starts_with(OURS)
            || (lane.borrowed && is_control_header(name))
    };
    let from = &stored.record.from.address;
    let defaults = [
        ("From", from.to_string()),
        ("Date", Date::new(date(stored).seconds()).to_rfc822()),
        ("Message-ID", format!("<{}@{}>", stored.external_id, from.domain())),
    ];
    submitted::rewritten(message, unwanted, &defaults)
}

fn written(app: &App, stored: &Ready, lane: &Lane, copy: Copy) -> Vec<u8> {
    let Ready { external_id, record, content, .. } = stored;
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
        ..Letter::new(&record.from, &record.to, &record.subject, date(stored), external_id)
    };
    letter.compose(&NoValues)
}
