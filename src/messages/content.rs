//! A message as it is stored: a small record for lists, and the content that a redelivery needs.
//!
//! Both are JSON, and so part of the stored format: a field that is added must have a default.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fields::{Guarantee, MessageFields};
use crate::blobs;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, BlobId, KeyId, MemberId, MessageId};
use crate::mail::template::Texts;
use crate::mail::{Address, Base64, Locale, Mailbox, Stencil};
use crate::store::{Db, sql};
use crate::templates::Kind;

/// The door that a message came through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = MessageSource)]
pub enum Source {
    Api,
    Smtp,
    Admin,
    Rule,
    System,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = MessageRecord)]
pub struct Record {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub bcc: Vec<Mailbox>,
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    pub kind: Kind,
    pub source: Source,
    pub priority: i32,
    pub guarantee: Guarantee,
    pub send_earliest_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub account_id: Option<AccountId>,
    pub from_member_id: Option<MemberId>,
    /// The API key that made it.
    pub key_id: Option<KeyId>,
    pub template: Option<String>,
    pub template_version: Option<i64>,
    pub locale: Option<Locale>,
    /// The error or the last reply, or until there is one, the caller's comment.
    pub note: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Content {
    pub fields: MessageFields,
    /// What its template or layout made of those.
    pub rendered: Option<Texts>,
    /// Its HTML with tracked links.
    pub tracked: Option<Stencil>,
    pub submitted: Option<Submitted>,
}

/// A message that came whole, over SMTP.
#[derive(Clone, Serialize, Deserialize)]
pub struct Submitted {
    pub bytes: Base64,
    /// The envelope's sender, and then each in the From and Sender headers.
    pub senders: Vec<Address>,
}

impl Content {
    pub async fn load(db: &Db, id: MessageId) -> Result<Option<Self>> {
        let row = || sql!(db, "SELECT content, blob_id FROM message_bodies WHERE message_id = {id}", id).optional();
        let Some((inline, blob)) = row().await? else { return Ok(None) };
        match Self::read(db, inline, blob).await {
            // It was pruned or erased while its parts were being read.
            Err(_) if row().await?.is_none() => Ok(None),
            read => read.map(Some),
        }
    }

    pub async fn read(db: &Db, inline: Option<String>, blob: Option<BlobId>) -> Result<Self> {
        let content = match blob {
            Some(blob) => serde_json::from_slice(&blobs::read_all(db, blob).await?),
            None => serde_json::from_str(&inline.unwrap_or_default()),
        };
        content.map_err(Error::internal)
    }

    pub fn html(&self) -> Option<&str> {
        self.rendered
            .as_ref()
            .map(|texts| texts.html.as_str())
            .or(self.fields.html_body.as_deref())
            .filter(|html| !html.is_empty())
    }

    pub fn text(&self) -> Option<&str> {
        self.rendered
            .as_ref()
            .map_or(&self.fields.text_body, |texts| &texts.text)
            .as_deref()
            .filter(|text| !text.is_empty())
    }

    /// Every address that the mail claims to be from.
    pub fn senders(&self) -> Vec<&Address> {
        let submitted = self.submitted.iter().flat_map(|submitted| &submitted.senders);
        submitted.chain(self.fields.from.as_ref().map(|from| &from.address)).collect()
    }
}
