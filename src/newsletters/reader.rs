//! The values that fill one reader's copy.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::{Map, Value as Json};

use crate::feedback::codes::{Codes, Purpose};
use crate::mail::{Value, Values};

/// The merge fields that every reader has, if only as a blank.
pub const BUILT_IN_FIELDS: [&str; 4] = ["email", "name", "first_name", "last_name"];

pub struct Reader<'a> {
    email: &'a str,
    name: &'a str,
    fields_json: &'a str,
    /// Parsed on first use, which many issues never make.
    fields: OnceCell<Map<String, Json>>,
    tracking_code: String,
    pub unsubscribe_url: String,
}

impl<'a> Reader<'a> {
    pub fn new(email: &'a str, name: Option<&'a str>, fields: Option<&'a str>, codes: &Codes, base: &str) -> Self {
        Self {
            tracking_code: codes.code(Purpose::Tracking),
            ..Self::without_codes(email, name, fields, codes.unsubscribe_url(base))
        }
    }

    /// For a copy that is not sent to her. Its unsubscribe link leads to `unsubscribe_url`.
    pub fn without_codes(
        email: &'a str,
        name: Option<&'a str>,
        fields: Option<&'a str>,
        unsubscribe_url: String,
    ) -> Self {
        let (name, fields_json) = (name.unwrap_or_default(), fields.unwrap_or_default());
        Self { email, name, fields_json, fields: OnceCell::new(), tracking_code: String::new(), unsubscribe_url }
    }

    fn field(&self, name: &str) -> Option<Cow<'_, str>> {
        let fields = self.fields.get_or_init(|| serde_json::from_str(self.fields_json).unwrap_or_default());
        match fields.get(name)? {
            Json::Null => None,
            Json::String(text) => Some(text.into()),
            other => Some(other.to_string().into()),
        }
    }
}

/// `Ana Lind` and `Lind, Ana` are both Ana and Lind.
pub fn given_and_family_name(name: &str) -> (&str, &str) {
    match name.split_once(',') {
        Some((family, given)) if !family.trim().contains(' ') => {
            (given.split_whitespace().next().unwrap_or(""), family)
        }
        _ => name.split_once(' ').unwrap_or((name, "")),
    }
}

impl Values for Reader<'_> {
    fn get(&self, value: &Value) -> Option<Cow<'_, str>> {
        match value {
            Value::TrackingCode => Some(self.tracking_code.as_str().into()),
            Value::UnsubscribeUrl => Some(self.unsubscribe_url.as_str().into()),
            Value::Field(name) => match name.as_str() {
                "email" => Some(self.email.into()),
                "name" => Some(self.name.into()),
                "first_name" => self.field(name).or_else(|| Some(given_and_family_name(self.name).0.into())),
                "last_name" => self.field(name).or_else(|| Some(given_and_family_name(self.name).1.trim().into())),
                _ => self.field(name),
            },
        }
    }
}
