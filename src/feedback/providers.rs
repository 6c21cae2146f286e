//! Providers' webhooks. Each module proves that a request is its provider's, and reads its events.
//!
//! A request that fails its proof changes nothing. One that passes is acknowledged once it is on disk,
//! even if it cannot be read: a retry would not mend that, so it is kept for a person. Kinds of event
//! that say nothing about delivery, opens and clicks among them, are passed over.

mod mailgun;
mod postmark;
mod resend;
mod sendgrid;
mod ses;
mod sns;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use hyper::HeaderMap;
pub use mailgun::TOKEN_LIFE;
use serde_json::Value;

use super::news::{Batch, News, Way};
use crate::app::App;
use crate::error::Error;
use crate::ids::AccountId;
use crate::queue::{MARK_HEADER, Mark};
use crate::tenancy::accounts::{EventSource, Provider};
use crate::together;

pub struct Hook<'a> {
    pub account: AccountId,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

pub enum Refusal {
    /// It may be genuine, and our key wrong. A provider that tries again gives a person time to mend that.
    Unproven(&'static str),
    /// It is not even in the provider's envelope.
    Malformed(Provider),
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub async fn take(app: &App, hook: Hook<'_>) -> Result<(), Refusal> {
    let source = EventSource::load(app, hook.account).await?;
    let json = || serde_json::from_slice(hook.body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(hook.body)));
    let mut token = None;
    let (events, read): (Vec<Value>, Reader) = match source.provider {
        Provider::Ses => (sns::open(app, &source, &hook).await?.into_iter().collect(), ses::read),
        Provider::Postmark => (postmark::prove(&source, &hook).map(|()| vec![json()])?, postmark::read),
        Provider::Resend => (resend::prove(&source, &hook, app.now()).map(|()| vec![json()])?, resend::read),
        Provider::Mailgun => {
            let mut body = json();
            token = Some(mailgun::prove(&source, &body, app.now())?);
            (vec![body["event-data"].take()], mailgun::read)
        }
        Provider::Sendgrid => match sendgrid::prove(&source, &hook).map(|()| json())? {
            Value::Array(events) => (events, sendgrid::read),
            other => (vec![other], sendgrid::read),
        },
    };
    let news: Vec<_> =
        events.iter().filter_map(|event| Some(News { source: event.to_string(), ..read(event)? })).collect();
    if !news.is_empty() {
        together::write(app, Batch { account: hook.account, way: Way::Provider { token }, news }).await?;
    }
    Ok(())
}

/// `None` passes the event over, and news without a finding is an event that cannot be read.
type Reader = fn(&Value) -> Option<News>;

impl Hook<'_> {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

fn are_equal(secret: impl AsRef<[u8]>, given: impl AsRef<[u8]>) -> bool {
    verify_slices_are_equal(secret.as_ref(), given.as_ref()).is_ok()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An id as it can be stored and looked for.
fn id(text: &str) -> Option<String> {
    Some(text.trim_matches(['<', '>']).to_string())
        .filter(|id| (1..=300).contains(&id.len()) && !id.contains(char::is_control))
}

/// The value of a header in a list of `{name, value}`.
fn listed<'a>(headers: &'a Value, name: &str) -> &'a str {
    let found =
        headers.as_array().into_iter().flatten().find(|header| text(&header["name"]).eq_ignore_ascii_case(name));
    found.map_or("", |header| text(&header["value"]))
}

/// The mark in the provider's own field for it, and in our header if the event repeats the `headers`.
fn marks(field: &Value, headers: &Value) -> Vec<Mark> {
    [text(field), listed(headers, MARK_HEADER)].into_iter().filter_map(Mark::read).collect()
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a Value>) -> String {
    let parts = parts.into_iter().filter(|part| !part.is_null()).map(crate::text::word).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(" ")
}
