//! A message as a caller describes it.

use std::collections::BTreeMap;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::{ArrayBuilder, OneOfBuilder, RefOr, Schema};

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, MemberId};
use crate::mail::submitted::{OURS, is_header_name};
use crate::mail::template::Data;
use crate::mail::{Attachment, Locale, Mailbox};
use crate::templates::Kind;
use crate::text::{Line, Name, Subject};

/// Of one message, or of one batch call, as [`MessageFields::size`] counts.
pub const MAX_BYTES: usize = 40 << 20;
pub const MAX_RECIPIENTS: usize = 50;
const MAX_HEADERS: usize = 100;
const MAX_ATTACHMENTS: usize = 200;

/// Headers that the fields decide, that would show a Bcc, or that speak for a sender or a relay.
const RESERVED: [&str; 13] = [
    "from",
    "sender",
    "to",
    "cc",
    "bcc",
    "reply-to",
    "subject",
    "date",
    "mime-version",
    "return-path",
    "received",
    "dkim-signature",
    "apparently-to",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Guarantee {
    /// A hand-over in doubt is never repeated by itself.
    AtMostOnce,
    /// A hand-over in doubt is repeated with the same Message-ID.
    AtLeastOnce,
}

/// A new message needs `from`, `to`, and either a `template` or a `subject` with a body.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageFields {
    pub from: Option<Mailbox>,
    pub to: Option<Mailboxes>,
    pub cc: Option<Mailboxes>,
    pub bcc: Option<Mailboxes>,
    pub reply_to: Option<Mailboxes>,
    /// With a template, replaces its subject.
    pub subject: Option<Subject>,
    pub html_body: Option<String>,
    pub text_body: Option<String>,
    /// Sets `html_body` in the organisation's layout. Otherwise it leaves as given.
    pub layout: Option<bool>,
    pub template: Option<Name>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Data>,
    pub locale: Option<Locale>,
    pub headers: Option<BTreeMap<String, String>>,
    pub attachments: Option<Vec<Attachment>>,
    /// The template's, or else `transactional`, unless given.
    pub kind: Option<Kind>,
    /// Higher goes first. 0 unless given, or -10 for marketing.
    pub priority: Option<i32>,
    /// `at_least_once` unless given, or `at_most_once` for marketing.
    pub guarantee: Option<Guarantee>,
    pub send_earliest_at: Option<Timestamp>,
    /// It is never handed over after this.
    pub expires_at: Option<Timestamp>,
    /// False holds it, to be edited and then released.
    pub ready: Option<bool>,
    /// Counts opens and clicks.
    pub track: Option<bool>,
    pub account_id: Option<AccountId>,
    pub from_member_id: Option<MemberId>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 64)]
    pub tag: Option<Line<64>>,
    /// Kept with the message and shown with it; it is not sent.
    pub metadata: Option<BTreeMap<String, String>>,
    /// A comment, shown until there is a reply or an error to show.
    #[schema(value_type = Option<String>, min_length = 1, max_length = 1000)]
    pub note: Option<Line<1000>>,
}

impl MessageFields {
    /// The bytes of whatever in it can be large. An attachment counts as its file, and not as base64.
    pub(super) fn size(&self) -> usize {
        let texts = self.html_body.iter().chain(&self.text_body).map(String::len);
        let files = self.attachments.iter().flatten().map(|file| file.content.0.len());
        let metadata = self.metadata.iter().flatten().map(|(name, value)| name.len() + value.len());
        let data = self.data.iter().flat_map(serde_json::to_vec).map(|json| json.len());
        texts.chain(files).chain(metadata).chain(data).sum()
    }

    /// Checks what the types of the single fields cannot, but for the size.
    pub(super) fn check(&self) -> Result<()> {
        let count = |list: &Option<Mailboxes>| list.as_ref().map_or(0, |list| list.0.len());
        match count(&self.to) + count(&self.cc) + count(&self.bcc) {
            0 => return Err(Error::invalid("to", "is missing")),
            1..=MAX_RECIPIENTS => {}
            _ => {
                return Err(Error::invalid(
                    "to",
                    format!("a message may have {MAX_RECIPIENTS} recipients, with cc and bcc"),
                ));
            }
        }
        if count(&self.reply_to) > MAX_RECIPIENTS {
            return Err(Error::invalid("reply_to", format!("may have {MAX_RECIPIENTS} addresses")));
        }
        if self.send_earliest_at.zip(self.expires_at).is_some_and(|(earliest, expiry)| expiry <= earliest) {
            return Err(Error::invalid("expires_at", "must be later than send_earliest_at"));
        }
        for (field, count, most) in [
            ("headers", self.headers.as_ref().map_or(0, BTreeMap::len), MAX_HEADERS),
            ("attachments", self.attachments.as_ref().map_or(0, Vec::len), MAX_ATTACHMENTS),
        ] {
            (count <= most).ok_or_else(|| Error::invalid(field, format!("a message may have {most}")))?;
        }
        for (name, value) in self.headers.iter().flatten() {
            check_header(name, value)
                .map_err(|cause| Error::invalid(format!("headers.{}", name.escape_debug()), cause))?;
        }
        for (at, attachment) in self.attachments.iter().flatten().enumerate() {
            attachment.check().map_err(|(field, cause)| Error::invalid(format!("attachments[{at}].{field}"), cause))?;
        }
        Ok(())
    }

    /// Checks that there is exactly one way to get the subject and the body.
    pub(super) fn check_content(&self) -> Result<()> {
        let has_body =
            [&self.html_body, &self.text_body].iter().any(|body| body.as_ref().is_some_and(|body| !body.is_empty()));
        match &self.template {
            Some(_) if has_body => Err(Error::invalid("template", "give either a template or a body, not both")),
            None if self.subject.is_none() => Err(Error::invalid("subject", "is missing")),
            None if !has_body && self.attachments.as_ref().is_none_or(Vec::is_empty) => {
                Err(Error::invalid("html_body", "give html_body, text_body or a template"))
            }
            _ => Ok(()),
        }
    }

    /// These fields, with each that `changes` has replaced.
    pub(super) fn with(&self, changes: &Self) -> Result<Self> {
        let mut fields = serde_json::json!(self);
        changes.given().into_iter().for_each(|(name, value)| fields[name] = value);
        serde_json::from_value(fields).map_err(Error::internal)
    }

    pub(super) fn given(&self) -> Data {
        let mut fields = serde_json::json!(self).as_object_mut().map_or_default(std::mem::take);
        fields.retain(|_, value| !value.is_null());
        fields
    }
}

pub fn too_large() -> Error {
    Error::TooLarge(format!("a message with its attachments, or a batch call, may have {} MB", MAX_BYTES >> 20))
}

fn check_header(name: &str, value: &str) -> Result<(), &'static str> {
    let lower = name.to_ascii_lowercase();
    let structural =
        ["content-", "resent-", OURS].iter().any(|start| lower.starts_with(start)) && lower != "content-language";
    if !is_header_name(name) {
        Err("is not a header's name")
    } else if RESERVED.contains(&lower.as_str()) || structural {
        Err("cannot be set as a header; use the message's own fields")
    } else if value.contains(|c: char| c.is_control() && c != '\t') {
        Err("must be one line, without control characters")
    } else if value.len() > 8000 || value.split(' ').any(|word| word.len() > 900) {
        Err("may have 8,000 bytes, and 900 without a space")
    } else if lower == "message-id"
        && !(value.starts_with('<') && value.ends_with('>') && value.contains('@') && value.is_ascii())
    {
        Err("must look like <unique@example.com>")
    } else {
        Ok(())
    }
}

/// One mailbox, or a list of them.
#[derive(Clone, Default, Serialize)]
pub struct Mailboxes(pub Vec<Mailbox>);

// Written out, because an untagged enum would hide which address is wrong and why.
impl<'de> Deserialize<'de> for Mailboxes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMore;

        impl<'de> Visitor<'de> for OneOrMore {
            type Value = Vec<Mailbox>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an address or a list of addresses")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(vec![text.parse().map_err(E::custom)?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(OneOrMore).map(Self)
    }
}

impl utoipa::PartialSchema for Mailboxes {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new().item(Mailbox::schema()).item(ArrayBuilder::new().items(Mailbox::schema())).into()
    }
}

impl ToSchema for Mailboxes {}
