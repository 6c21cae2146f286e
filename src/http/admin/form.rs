//! What a form or a query string holds, read into the same types that the API reads JSON into.
//!
//! A control's name says where its value goes and what it is: `segments.include:ids`,
//! `filter.fields[0].op`, `shared:bool`. A blank is null. Names that start with `_` are left out.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::http::extract::parse_json;
use crate::newsletters::schedule::SendAt;
use crate::text::word;

const MAX_ROWS: usize = 100;
const MAX_DEPTH: usize = 6;

#[derive(Clone, Default)]
pub struct Form(Arc<Vec<(String, String)>>);

impl FromRequestParts<()> for Form {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Result<Self> {
        Ok(parts.extensions.get::<Self>().cloned().unwrap_or_default())
    }
}

impl Form {
    pub fn parse(encoded: &[u8]) -> Self {
        let pairs = url::form_urlencoded::parse(encoded);
        // Browsers send every line break as CRLF, and PostgreSQL cannot store a NUL.
        Self(Arc::new(
            pairs.map(|(name, value)| (name.into(), value.replace("\r\n", "\n").replace('\0', ""))).collect(),
        ))
    }

    /// Everything that was typed under this name, whatever its type.
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key.split(':').next() == Some(name)).map(|(_, value)| value.as_str())
    }

    /// The last value under this name, unless it is blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).last().filter(|value| !value.trim().is_empty())
    }

    /// As a query string, with `name` set to `value` or left out.
    pub fn with(&self, name: &str, value: Option<&str>) -> String {
        let kept = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let kept = kept.filter(|(key, value)| *key != name && !value.is_empty());
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept.chain(value.map(|value| (name, value))))
            .finish()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        read(&self.json()?)
    }

    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        read(&self.json()?[name]).map_err(|error| match error {
            Error::Invalid { cause, .. } => Error::invalid(name, cause),
            other => other,
        })
    }

    /// Only what differs from the `record` that the form showed.
    pub fn changes(&self, record: &impl Serialize) -> Result<Value> {
        fn prune(typed: &mut Value, shown: &Value) {
            if let Value::Object(fields) = typed {
                // A text box gives back a number or a flag as text.
                fields.retain(|name, value| *value != shown[name] && *value != word(&shown[name]));
                fields.iter_mut().for_each(|(name, value)| prune(value, &shown[name]));
            }
        }
        let mut typed = self.json()?;
        prune(&mut typed, &json!(record));
        Ok(typed)
    }

    pub fn json(&self) -> Result<Value> {
        let mut whole = json!({});
        for (key, text) in self.0.iter().filter(|(key, _)| !key.starts_with('_')) {
            let (name, kind) = key.split_once(':').unwrap_or((key, ""));
            let value = self.value(kind, text).map_err(|cause| Error::invalid(name, cause))?;
            match (place(&mut whole, name).ok_or(Error::Malformed("the form is not one of ours".into()))?, value) {
                (Value::Array(earlier), Value::Array(more)) => earlier.extend(more),
                (place, value) => *place = value,
            }
        }
        Ok(whole)
    }

    fn value(&self, kind: &str, text: &str) -> Result<Value, String> {
        let number = |text: &str| text.trim().parse().map_or(json!(text.trim()), Value::Number);
        Ok(match kind {
            "verbatim" => json!(text),
            "list" => json!(items(text)),
            "ids" => items(text).into_iter().map(number).collect(),
            _ if text.trim().is_empty() => Value::Null,
            "bool" => json!(text == "true"),
            "number" => number(text),
            "json" => serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?,
            "day" => json!(format!("{}T00:00:00Z", text.trim())),
            "time" => {
                let local =
                    SendAt { at: Some(text.into()), time_zone: Some(self.get("_zone").unwrap_or("UTC").into()) };
                json!(local.resolve().map_err(|error| error.to_string().replacen("at: ", "", 1))?)
            }
            _ => json!(text.trim()),
        })
    }
}

/// Words a blank where a value is needed as a person would.
pub fn read<T: DeserializeOwned>(json: &Value) -> Result<T> {
    parse_json(json.to_string().as_bytes()).map_err(|error| match error {
        Error::Invalid { field, cause } if cause.starts_with("invalid type: null") => {
            Error::invalid(field, "is missing")
        }
        Error::Invalid { field, cause } if cause.contains(", expected u") || cause.contains(", expected i") => {
            Error::invalid(field, "must be a whole number, and not too large or small")
        }
        other => other,
    })
}

/// Splits at commas and line breaks, except between quotes as in `"Lind, Ana" <ana@example.org>`.
fn items(text: &str) -> Vec<&str> {
    let mut quoted = false;
    let divides = |c: char| {
        quoted ^= c == '"';
        !quoted && matches!(c, ',' | '\n')
    };
    text.split(divides).map(str::trim).filter(|item| !item.is_empty()).collect()
}

fn place<'a>(whole: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    name.splitn(MAX_DEPTH, ['.', '[']).try_fold(whole, |parent, step| match step.strip_suffix(']') {
        Some(index) => {
            let index = index.parse::<usize>().ok().filter(|index| *index < MAX_ROWS)?;
            *parent = if parent.is_null() { json!([]) } else { parent.take() };
            let rows = parent.as_array_mut()?;
            rows.resize(rows.len().max(index + 1), Value::Null);
            rows.get_mut(index)
        }
        None => (parent.is_null() || parent.is_object()).then(|| &mut parent[step]),
    })
}
