//! An email as Resend's clients write it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::mail::template::Data;
use crate::mail::{Attachment, Base64, Mailbox};
use crate::messages::{MAX_BYTES, Mailboxes, MessageFields};
use crate::tenancy::Tenant;
use crate::text::{Name, Subject};

/// Fields that are not known are passed over, since the SDKs gain new ones.
#[derive(Deserialize)]
pub struct Email {
    from: Option<Mailbox>,
    to: Option<Mailboxes>,
    cc: Option<Mailboxes>,
    bcc: Option<Mailboxes>,
    reply_to: Option<Mailboxes>,
    subject: Option<Subject>,
    html: Option<String>,
    text: Option<String>,
    template: Option<Template>,
    headers: Option<BTreeMap<String, String>>,
    tags: Option<Vec<Tag>>,
    scheduled_at: Option<String>,
    attachments: Option<Vec<File>>,
}

#[derive(Deserialize)]
struct Template {
    id: Name,
    variables: Option<Data>,
}

#[derive(Deserialize)]
struct Tag {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct File {
    filename: Option<String>,
    content: Option<FileContent>,
    path: Option<String>,
    content_type: Option<String>,
    content_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "base64, or a list of byte values")]
enum FileContent {
    Base64(String),
    Bytes(Vec<u8>),
}

impl Email {
    pub async fn into_fields(self, by: &Tenant) -> Result<MessageFields> {
        let (mut attachments, mut room) = (Vec::new(), MAX_BYTES);
        for (at, file) in self.attachments.into_iter().flatten().enumerate() {
            let attachment =
                file.into_attachment(by, room).await.map_err(|error| error.within(format!("attachments[{at}]")))?;
            room = room.saturating_sub(attachment.content.0.len());
            attachments.push(attachment);
        }
        let tags = self.tags.unwrap_or_default();
        let (template, data) = self.template.map(|template| (template.id, template.variables)).unzip();
        Ok(MessageFields {
            from: self.from,
            to: self.to,
            cc: self.cc,
            bcc: self.bcc,
            reply_to: self.reply_to,
            subject: self.subject,
            html_body: self.html,
            text_body: self.text,
            template,
            data: data.flatten(),
            headers: self.headers,
            attachments: Some(attachments),
            send_earliest_at: self.scheduled_at.map(|text| scheduled_time(&text, by.now())).transpose()?,
            tag: tags.first().and_then(|tag| tag.value.chars().take(64).collect::<String>().try_into().ok()),
            metadata: Some(tags.into_iter().map(|tag| (tag.name, tag.value)).collect()),
            ..MessageFields::default()
        })
    }
}

impl File {
    async fn into_attachment(self, by: &Tenant, room: usize) -> Result<Attachment> {
        let content = match (self.content, &self.path) {
            (Some(FileContent::Bytes(bytes)), _) => Base64(bytes),
            (Some(FileContent::Base64(text)), _) => {
                Base64::decode(&text).map_err(|cause| Error::invalid("content", cause))?
            }
            (None, Some(url)) => {
                let fetched = by.dialer.fetch(url, room, by.is_operator()).await;
                Base64(fetched.map_err(|cause| Error::invalid("path", format!("cannot be fetched: {cause:#}")))?)
            }
            (None, None) => return Err(Error::invalid("content", "is missing")),
        };
        let from_path =
            self.path.and_then(|url| Some(url::Url::parse(&url).ok()?.path_segments()?.next_back()?.to_string()));
        let filename = self.filename.or(from_path).filter(|name| !name.is_empty()).unwrap_or("attachment".into());
        let filename = filename.try_into().map_err(|cause| Error::invalid("filename", cause))?;
        Ok(Attachment { filename, content, content_type: self.content_type, content_id: self.content_id })
    }
}

/// An ISO time, or the English that Resend documents: `in 1 hour`, `tomorrow at 9am ET`.
pub fn scheduled_time(text: &str, now: Timestamp) -> Result<Timestamp> {
    let text = text.trim();
    let later = text.strip_prefix("in ").and_then(|span| humantime::parse_duration(span).ok()).map(|span| now + span);
    let time = text.parse().ok().or(later).or_else(|| day_and_hour(text, now));
    time.ok_or(Error::invalid(
        "scheduled_at",
        "write a time with an offset, or like `in 1 hour` or `tomorrow at 9am ET`",
    ))
}

/// Without a zone it is UTC.
fn day_and_hour(text: &str, now: Timestamp) -> Option<Timestamp> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^([a-z]+) at ([0-9]{1,2})(?::([0-9]{2}))? ?(am|pm)?(?: (\S+))?$")
            .expect("the pattern is a constant")
    });
    let phrase = PHRASE.captures(text)?;
    let word = |at| phrase.get(at).map(|word| word.as_str().to_ascii_lowercase());
    let zone = match word(5).as_deref().unwrap_or("utc") {
        "et" | "est" | "edt" => "America/New_York".into(),
        "ct" | "cst" | "cdt" => "America/Chicago".into(),
        "mt" | "mst" | "mdt" => "America/Denver".into(),
        "pt" | "pst" | "pdt" => "America/Los_Angeles".into(),
        other => other.to_string(),
    };
    let today = jiff::Timestamp::from_microsecond(now.micros()).ok()?.in_tz(&zone).ok()?.date();
    let date = match word(1)?.as_str() {
        "today" => today,
        "tomorrow" => today.tomorrow().ok()?,
        name => today
            .series(jiff::Span::new().days(1))
            .skip(1)
            .take(7)
            .find(|day| day.strftime("%A").to_string().eq_ignore_ascii_case(name))?,
    };
    let hour = match (phrase[2].parse::<i8>().ok()?, word(4).as_deref()) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    let time = jiff::civil::Time::new(hour, word(3).map_or(Ok(0), |minute| minute.parse()).ok()?, 0, 0).ok()?;
    Some(date.to_datetime(time).in_tz(&zone).ok()?.timestamp().into())
}
