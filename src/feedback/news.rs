//! What a provider or a mail server says of one copy, whichever way it came.

use crate::events::EventKind;
use crate::ids::AccountId;
use crate::mail::bounce::{self, Cause};
use crate::queue::Mark;
use crate::text::{one_line, shortened};

/// All that came with one request, or one look into a mailbox. It is stored whole or not at all.
pub struct Batch {
    pub account: AccountId,
    pub way: Way,
    pub news: Vec<News>,
}

pub enum Way {
    /// The account's provider has vouched for it. With a token, it counts only if that is new.
    Provider { token: Option<String> },
    /// Anyone could have written it.
    Mail,
}

#[derive(Clone, Default)]
pub struct News {
    pub marks: Vec<Mark>,
    pub provider_id: Option<String>,
    pub message_id: Option<String>,
    /// One for each recipient that it speaks of; none if it could not be read.
    pub findings: Vec<Finding>,
    /// As it came, for a person to read if it cannot be matched.
    pub source: String,
}

#[derive(Clone)]
pub struct Finding {
    /// `None` only proves that the provider took the copy.
    pub kind: Option<EventKind>,
    /// Whom it names. That is shown, and never believed: only the matched delivery's address counts.
    pub recipients: Vec<String>,
    pub words: String,
}

impl Finding {
    pub fn new(kind: Option<EventKind>, recipients: impl IntoIterator<Item = impl AsRef<str>>, words: &str) -> Self {
        let tidy = |text: &str, most| shortened(one_line(text).trim(), most).into_owned();
        let recipients =
            recipients.into_iter().map(|address| tidy(address.as_ref(), 254)).filter(|address| !address.is_empty());
        Self { kind, recipients: recipients.collect(), words: tidy(words, 1000) }
    }
}

impl News {
    /// What it says of this address. A forwarded copy bounces under other names, and is then taken
    /// for dead only if every one of them is.
    pub fn about(&self, email_key: &str) -> Option<&Finding> {
        let named =
            self.findings.iter().find(|finding| finding.recipients.iter().any(|name| name.to_lowercase() == email_key));
        named.or(self.findings.iter().min_by_key(|finding| finding.kind == Some(EventKind::HardBounce)))
    }
}

pub fn bounce_for(cause: Cause) -> EventKind {
    match cause {
        Cause::NoSuchAddress => EventKind::HardBounce,
        Cause::Mailbox => EventKind::MailboxBounce,
        Cause::Other => EventKind::SoftBounce,
    }
}

/// The kind of a bounce that its provider puts down to `claimed`. Providers call any 5xx permanent, a
/// block of the sender too, so the receiving server's words can make it milder, but never harder.
pub fn judged(claimed: Cause, words: &str) -> EventKind {
    bounce_for(match (claimed, bounce::stated_cause(words)) {
        (Cause::NoSuchAddress, Some(stated)) => stated,
        (Cause::Other, Some(Cause::Mailbox | Cause::NoSuchAddress)) => Cause::Mailbox,
        _ => claimed,
    })
}
