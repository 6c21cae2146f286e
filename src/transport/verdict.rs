//! What a provider's answer means.
//!
//! The first digit says little: a daily quota can be a 550, a revoked password a 454, and a refusal
//! at RCPT may be about the sender. So [`RULES`] reads the enhanced code and the words, and the
//! first rule that fits decides. What fits none is about that one delivery: for good if it is a
//! 5xx, and for now otherwise. Whether its address is dead is judged as it is in a bounce.

use std::fmt;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use serde::Serialize;

use super::Outgoing;
use crate::mail::Address;
use crate::mail::bounce::{self, Cause};

/// The step of a hand-over that an answer belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Stage {
    /// Putting the mail together, before any provider is involved.
    Compose,
    Connect,
    Greeting,
    Ehlo,
    Tls,
    Auth,
    Mail,
    Rcpt,
    Data,
    /// The body and its final dot.
    Message,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compose => "composing",
            Self::Connect => "connecting",
            Self::Greeting => "the greeting",
            Self::Ehlo => "EHLO",
            Self::Tls => "the start of TLS",
            Self::Auth => "AUTH",
            Self::Mail => "MAIL FROM",
            Self::Rcpt => "RCPT TO",
            Self::Data => "DATA",
            Self::Message => "the end of the message",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Verdict {
    Accepted,
    /// There is no such mailbox or domain.
    DeadAddress,
    /// This mail to this address is refused for good.
    Refused,
    /// This mail to this address is refused for now.
    Deferred,
    Throttled,
    /// The account has used up its day.
    OverQuota,
    /// The provider cannot be reached, or does not work.
    Outage,
    /// The provider refuses the account.
    AccountFault,
    /// The provider refuses the From address.
    SenderFault,
    /// It was handed over, and no answer came.
    Doubt,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{text}")]
pub struct Answer {
    pub stage: Stage,
    pub verdict: Verdict,
    /// The provider's words, or ours if it had none.
    pub text: String,
}

/// Patterns over a reply in lower case, with its code in front and its addresses taken out.
const RULES: &[(&str, Verdict)] = {
    use Verdict::*;
    &[
        // These speak of rates and quotas, but of the recipient's.
        (r"receiving mail (at a rate|too quickly)|too many recipients", Deferred),
        (r"^4.*(grey|gray)-?list", Deferred),
        (r"daily.*(quota|limit)|(quota|limit).*(per|a|the) day|^\d+ 5\.(4\.5|1\.90)\b", OverQuota),
        (r"submissionquotaexceeded|credits exceeded|(sending|message|monthly) quota", OverQuota),
        // The sender's own mailbox is full.
        (r"storedrv\.submission.*quotaexceeded", AccountFault),
        (r"^4.*(\b4\.2\.2\b|mailbox (is )?full|over ?quota|out of storage)", Deferred),
        (r"\b5\.2\.2\b|mailbox (is )?full|over ?quota|out of storage", Refused),
        // The end of a connection's life, which a new connection mends.
        (r"^4.*(\b4\.4\.2\b|connection expired|messages (per|in this|for this|on this) (connection|session))", Outage),
        (r"throttl|\brate.?limit|\b(sending|unusual|message) rate|rate exceeded|slow down", Throttled),
        (
            r"^4.*(too (many|much|fast|quick)|limit.* exceeded|exceeded.* limit|server busy|\b4\.7\.(28|500|650)\b)",
            Throttled,
        ),
        (r"^4\d\d 4\.7\.0 .*try again later, closing", Throttled),
        (r"sending (is )?(paused|suspended|disabled)|not allowed to send: |not subscribed to ses", AccountFault),
        (
            r"(your|sending|this) account (is|has been|was) (suspended|disabled|locked)|^\d+ (5\.7\.\d+ )?account (is |has been )?suspended",
            AccountFault,
        ),
        (
            r"^53[0458]|\b5\.7\.(8|57|64|139)\b|not authorized to perform|unauthenticated senders|invalid credentials",
            AccountFault,
        ),
        (
            r"relay(ing)? (access )?(is )?(denied|not (permitted|allowed))|unable to relay|authentication (is )?required",
            AccountFault,
        ),
        (
            r"^5.*(sender address rejected|address is not verified|verified sender|sendasdenied|not owned by)",
            SenderFault,
        ),
        (
            r"\b5\.(1\.[78]|2\.252|7\.60)\b|^5.*(sender|from address|domain) (is )?(not verified|unverified)",
            SenderFault,
        ),
        // A policy block says nothing about the mailbox, however it is worded.
        (r"^\d+ 5\.[67]\.\d", Refused),
        // SES's answer to an address that it cannot parse.
        (r"^553 .*address unknown", Refused),
        (r"^421|^4.*(temporary (service|authentication) failure|service (not |un)available|shutting down)", Outage),
    ]
};

static PATTERNS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(RULES.iter().map(|rule| rule.0)).expect("the patterns are constants"));
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<?[^\s<>()]+@[^\s<>(),;:]+>?").expect("the pattern is a constant"));

impl Answer {
    pub fn new(stage: Stage, verdict: Verdict, text: impl Into<String>) -> Self {
        Self { stage, verdict, text: text.into() }
    }

    /// Judges a reply that is not the one hoped for. `text` starts with its code.
    pub fn refusal(stage: Stage, text: String) -> Self {
        use Verdict::*;
        let words = ADDRESS.replace_all(&text, "").to_lowercase();
        let matched = PATTERNS.matches(&words).iter().next().map(|rule| RULES[rule].1);
        let for_good = text.starts_with('5');
        let otherwise = || match bounce::cause(&text) {
            _ if !for_good => Deferred,
            Cause::NoSuchAddress => DeadAddress,
            Cause::Mailbox | Cause::Other => Refused,
        };
        let verdict = match (stage, matched.unwrap_or_else(otherwise)) {
            (_, verdict @ (OverQuota | AccountFault | Throttled)) => verdict,
            (Stage::Auth, _) if for_good => AccountFault,
            (Stage::Connect | Stage::Greeting | Stage::Ehlo | Stage::Tls | Stage::Auth, _) => Outage,
            // No recipient has been named yet.
            (Stage::Mail, DeadAddress) => SenderFault,
            (Stage::Mail, Refused) if !text.starts_with("552") => SenderFault,
            (_, verdict) => verdict,
        };
        Self { stage, verdict, text }
    }

    /// The id that the provider gave to what it took, which ends its reply: `250 Ok: queued as ID`.
    pub fn provider_id(&self) -> Option<&str> {
        let last = self.text.rsplit(' ').next()?.trim_matches(['<', '>']);
        (self.verdict == Verdict::Accepted && last.len() >= 16).then_some(last)
    }

    /// Turns a refusal of an unverified address into one about the recipient, if it names only her.
    /// SES does that in its sandbox.
    pub(super) fn clear_sender(mut self, mail: &Outgoing) -> Self {
        let names = |address: &Address| self.text.to_lowercase().contains(&address.key());
        if self.verdict == Verdict::SenderFault
            && self.text.contains("identities")
            && names(&mail.envelope.to)
            && !names(&mail.author)
        {
            self.verdict = Verdict::Refused;
        }
        self
    }
}

/// A reply with its addresses and ids taken out, so that replies with one reason are equal.
pub fn gist(reply: &str) -> String {
    let is_code = |word: &str| word.len() <= 8 && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    let reply = ADDRESS.replace_all(reply, "…");
    let words = reply.split_whitespace().enumerate().map(|(at, word)| {
        let is_id = word.contains(|c: char| c.is_ascii_digit()) && !(at < 2 && is_code(word));
        if is_id { "…" } else { word }
    });
    let mut words: Vec<_> = words.collect();
    words.dedup();
    words.join(" ")
}
