//! Finished text with gaps for what differs from reader to reader.
//!
//! Each gap knows the place that it stands in, so a value is escaped for that place and can never
//! become markup, a header or another part of a URL.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// All but the unreserved characters of RFC 3986.
const URL_PART: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What a gap is filled with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Field(String),
    UnsubscribeUrl,
    /// The signed code in the pixel's URL and in every tracked link.
    TrackingCode,
}

/// One reader's values.
pub trait Values {
    fn get(&self, value: &Value) -> Option<Cow<'_, str>>;
}

/// For a body that has no gaps.
pub struct NoValues;

/// The one gap of a tracked message is its code.
impl Values for String {
    fn get(&self, _: &Value) -> Option<Cow<'_, str>> {
        Some(self.into())
    }
}

impl Values for NoValues {
    fn get(&self, _: &Value) -> Option<Cow<'_, str>> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Plain,
    Html,
    /// Within a URL that the author began.
    UrlPart,
    /// The start of a URL in an HTML attribute: the value chooses the scheme.
    UrlStart,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub value: Value,
    pub place: Place,
    /// Stands in for a value that is missing or blank.
    pub default: Option<String>,
}

impl Slot {
    pub fn fill<'a>(&'a self, values: &'a dyn Values) -> Cow<'a, str> {
        let given = values.get(&self.value).filter(|text| !text.trim().is_empty());
        let text = given.unwrap_or(self.default.as_deref().unwrap_or_default().into());
        match self.place {
            Place::Plain => text,
            Place::UrlStart if !is_web_url(&text) && !text.starts_with("mailto:") => "".into(),
            Place::Html | Place::UrlStart => htmlize::escape_all_quotes(text),
            Place::UrlPart => utf8_percent_encode(&text, URL_PART).to_string().into(),
        }
    }
}

pub fn is_web_url(text: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme)))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    Text(String),
    Slot(Slot),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stencil(pub(super) Vec<Piece>);

impl Stencil {
    pub fn fill(&self, values: &dyn Values) -> String {
        let filled = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Cow::from(text),
            Piece::Slot(slot) => slot.fill(values),
        });
        filled.collect()
    }

    /// The merge fields that have no default to fall back on.
    pub fn required_fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Slot(Slot { value: Value::Field(name), default: None, .. }) => Some(name.as_str()),
            _ => None,
        })
    }
}

impl From<String> for Stencil {
    fn from(text: String) -> Self {
        Self(vec![Piece::Text(text)])
    }
}
