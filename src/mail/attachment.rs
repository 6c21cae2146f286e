//! Files and inline images that go with a message.

use std::borrow::Cow;

use encodify::base64::{LENIENT, STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::text::Line;

/// Bytes that are base64 in JSON.
#[derive(Clone, Default, ToSchema)]
#[schema(value_type = String, format = Byte)]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    pub fn decode(text: &str) -> Result<Self, &'static str> {
        LENIENT.decode(text).map(Self).map_err(|_| "is not base64")
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// A `Cow` borrows only as a field, and the text may have tens of megabytes.
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        Self::decode(&Text::deserialize(deserializer)?.0).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    #[schema(value_type = String, min_length = 1, max_length = 255)]
    pub filename: Line<255>,
    pub content: Base64,
    /// Guessed from the file's name unless given.
    #[schema(example = "application/pdf")]
    pub content_type: Option<String>,
    /// Makes it an inline image, which the HTML shows with `src="cid:…"`.
    pub content_id: Option<String>,
}

impl Attachment {
    /// The error has the name of the field at fault.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let is_plain =
            |text: &str| text.len() <= 200 && text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        let is_type = |text: &str| text.parse::<mime_guess::Mime>().is_ok_and(|kind| kind.type_() != "multipart");
        if self.content_type.as_deref().is_some_and(|kind| !is_plain(kind) || !is_type(kind)) {
            return Err(("content_type", "must be a type such as application/pdf"));
        }
        if self.inline_id().is_some_and(|id| id.is_empty() || !is_plain(id) || id.contains([' ', '<', '>'])) {
            return Err(("content_id", "must be letters, digits and punctuation, without spaces"));
        }
        Ok(())
    }

    pub fn inline_id(&self) -> Option<&str> {
        self.content_id.as_deref().map(|id| id.trim_start_matches('<').trim_end_matches('>'))
    }

    pub fn kind(&self) -> &str {
        let guess = || mime_guess::from_path(self.filename.as_str()).first_raw();
        self.content_type.as_deref().or_else(guess).unwrap_or("application/octet-stream")
    }
}
