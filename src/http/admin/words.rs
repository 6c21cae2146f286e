//! How times, numbers and states are put into words.

use std::fmt::{self, Display};
use std::time::Duration;

use askama::filters::HtmlSafe;
use serde::Serialize;

use crate::clock::Timestamp;
use crate::text::{grouped, word};

/// Markup that this module has made, from nothing that a user wrote.
pub struct Markup(String);

impl HtmlSafe for Markup {}

impl Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Times are written in UTC, and the page's script turns them into the reader's own.
pub trait Moment {
    /// `style` is `minute`, `second`, `day` or `relative`.
    fn styled(&self, style: &'static str) -> Markup;

    /// How long before `now` it was, in the two largest units.
    fn age(&self, now: Timestamp) -> String;

    fn when(&self) -> Markup {
        self.styled("minute")
    }

    fn ago(&self) -> Markup {
        self.styled("relative")
    }
}

impl Moment for Timestamp {
    fn age(&self, now: Timestamp) -> String {
        let text = humantime::format_duration(Duration::from_secs(now.since(*self).as_secs())).to_string();
        text.split(' ').take(2).collect::<Vec<_>>().join(" ")
    }

    fn styled(&self, style: &'static str) -> Markup {
        let instant = jiff::Timestamp::from_microsecond(self.micros()).unwrap_or_default();
        let text = instant.strftime(if style == "day" { "%-d %b %Y" } else { "%-d %b %Y, %H:%M UTC" });
        Markup(format!(r#"<time datetime="{self}" data-style="{style}">{text}</time>"#))
    }
}

pub trait Figure {
    fn number(&self) -> i64;

    fn grouped(&self) -> String {
        grouped(self.number())
    }

    /// `1 reader`, `2,000 readers`.
    fn of(&self, thing: &str) -> String {
        format!("{} {thing}{}", self.grouped(), if self.number() == 1 { "" } else { "s" })
    }

    fn share_of(&self, whole: impl Figure) -> String {
        percent((whole.number() > 0).then(|| self.number() as f64 / whole.number() as f64))
    }
}

impl Figure for i64 {
    fn number(&self) -> i64 {
        *self
    }
}

impl Figure for usize {
    fn number(&self) -> i64 {
        i64::try_from(*self).unwrap_or(i64::MAX)
    }
}

impl<T: Figure> Figure for &T {
    fn number(&self) -> i64 {
        T::number(self)
    }
}

/// Never rounds a share to none or to all when it is neither.
pub fn percent(share: Option<f64>) -> String {
    match share.map(|share| share * 100.0) {
        None => "–".into(),
        Some(exact @ (0.0 | 100.0)) => format!("{exact}%"),
        Some(..0.1) => "<0.1%".into(),
        Some(percent) => format!("{:.1}%", if percent < 100.0 { percent.min(99.9) } else { percent }),
    }
}

/// An error's words, which are written to follow a colon, as a sentence of their own.
pub fn sentence(text: &str) -> String {
    let first = text.split(' ').next().unwrap_or_default();
    let stop = if text.ends_with(['.', '?', '!']) { "" } else { "." };
    match text.split_at_checked(1) {
        Some((initial, rest)) if !first.contains('@') => {
            let (name, rest) = rest.split_at(if first.ends_with(':') { first.len() - 1 } else { 0 });
            format!(
                "{}{}{rest}{stop}",
                initial.to_uppercase(),
                name.split('[').next().unwrap_or_default().replace('_', " ")
            )
        }
        _ => format!("{text}{stop}"),
    }
}

/// The API's names that a person would say otherwise.
const LABELS: [(&str, &str); 15] = [
    ("in-queue", "Queued"),
    ("not-ready-to-queue", "Held"),
    ("waiting-for-next-attempt", "Will retry"),
    ("preparing-error", "Not built"),
    ("sending-error", "Failed"),
    ("partial", "Partly sent"),
    ("doubt", "No answer"),
    ("outage", "Provider down"),
    ("account_fault", "Account refused"),
    ("sender_fault", "Sender refused"),
    ("manual", "Added by hand"),
    ("ok", "Found"),
    ("unknown", "Not checked"),
    ("api", "API"),
    ("smtp", "SMTP"),
];

const TONES: [(&str, &str); 4] = [
    ("good", "sent active accepted healthy done verified granted delivered enabled opened clicked ok"),
    ("busy", "sending in-queue scheduled running"),
    (
        "warn",
        "waiting-for-next-attempt unconfirmed paused partial pending deferred throttled over_quota doubt invited unverified missing delayed soft_bounce mailbox_bounce",
    ),
    (
        "bad",
        "preparing-error sending-error undeliverable failed dead_address refused outage account_fault sender_fault \
         hard_bounce complaint suspended soft_bounces withheld wrong disabled",
    ),
];

/// For statuses, and whatever else the API has one word for.
pub trait Worded: Serialize + Sized {
    fn word(&self) -> String {
        word(self)
    }

    fn is(&self, name: &str) -> bool {
        name.split(' ').any(|name| name == self.word())
    }

    fn label(&self) -> String {
        let word = self.word();
        let special = LABELS.iter().find(|(name, _)| *name == word).map(|(_, label)| label.to_string());
        special.unwrap_or_else(|| sentence(&word.replace(['_', '-'], " ")).trim_end_matches('.').into())
    }

    fn tone(&self) -> &'static str {
        TONES.iter().find(|(_, names)| self.is(names)).map_or("quiet", |(tone, _)| tone)
    }

    fn badge(&self) -> Markup {
        Markup(format!(r#"<span class="badge {}">{}</span>"#, self.tone(), htmlize::escape_text(self.label())))
    }

    /// A subject with every merge field at its default.
    fn plain(&self) -> String {
        crate::mail::with_defaults(&self.word())
    }

    fn sentence(&self) -> String {
        sentence(&self.word())
    }
}

impl<T: Serialize> Worded for T {}
