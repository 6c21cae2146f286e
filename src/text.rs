//! Short texts: checked on the way in, tidied on the way out.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

/// One line of text that is not blank and has at most `MAX` characters: a name, a subject.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Line<const MAX: usize>(String);

/// What people call a thing.
pub type Name = Line<200>;
pub type Subject = Line<998>;

impl<const MAX: usize> TryFrom<String> for Line<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() {
            Err("must not be empty".into())
        } else if text.chars().any(|c| c.is_control() && c != '\t') {
            Err("must be one line, without control characters".into())
        } else if text.chars().count() > MAX {
            Err(format!("must have at most {MAX} characters"))
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl<const MAX: usize> utoipa::PartialSchema for Line<MAX> {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).min_length(Some(1)).max_length(Some(MAX)).into()
    }
}

impl<const MAX: usize> utoipa::ToSchema for Line<MAX> {
    fn name() -> Cow<'static, str> {
        format!("Line{MAX}").into()
    }
}

impl<const MAX: usize> Line<MAX> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// `text` with each run of control characters, line breaks among them, turned into one space.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let pieces: Vec<_> = text.split(char::is_control).filter(|piece| !piece.is_empty()).collect();
    pieces.join(" ").into()
}

/// At most `most` characters of `text`, with an ellipsis where some were cut.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// A count as people write it: `12,345`.
pub fn grouped(count: i64) -> String {
    indicatif::HumanCount(count.unsigned_abs()).to_string()
}

/// A status or a JSON value as plain text, without quotes.
pub fn word(value: &impl Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
