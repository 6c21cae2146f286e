//! Why a delivery failed, from the words and codes that were given for it.
//!
//! The first of the [`RULES`] that fits says what the text claims. A claim that the address is dead
//! is then tested against the circumstances, because calling a live address dead is the worse error.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexSet};

use super::Cause;
use super::rules::{Claim, DEAD_CODE, RULES, WHO};
use super::text::{any_of, pattern, start, with_ascii_classes};

const MAX_DIAGNOSTIC: usize = 16 * 1024;
/// Longer than any address. The search for names starts afresh after each one that it finds in a word.
const MAX_WORD: usize = 400;

/// The step of the SMTP session at which a mail was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// No recipient had been named yet.
    Sender,
    Recipient,
    /// The recipient had been accepted.
    Message,
    Unknown,
}

/// How mail systems name the step. Sendmail prints DATA above a refused RCPT when it pipelines, and
/// then gives that away with a 5.1.1 line of its own.
const STAGES: &[(Stage, &str)] = &[
    (Stage::Sender, r"(reply to|after( pipelined)?|like our|for) (mail from|ehlo|helo)\b|after initial connection"),
    (Stage::Sender, r"but (sender|my name) was rejected|greeting failed|refused to talk to me|\[mail_from\]"),
    (Stage::Message, r"end of data|(reply to|after( pipelined)?|like our( final)?|failed on|smtp command) data\b"),
    (Stage::Message, r"after i sent the message|for text command|\[(body|data)\]|\(state 1[578]\)|smtp:data"),
    (Stage::Recipient, r"\brcpt\b|rcpt_to|does not like recipient|rejected recipient|\(state 1[34]\)"),
    (Stage::Recipient, r"550 5\.1\.1 @ user unknown|error: invalid user address"),
    (Stage::Message, r">>> data\b"),
    (Stage::Sender, r">>> (mail from|ehlo|helo)\b"),
];

/// An SMTP refusal or an enhanced code, told from other numbers by what stands around it.
pub static REPLY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r#"(?m)(?:^|[:;>'"\[(#]|<<<|\b(?:said|was|returned|error|with|of))\s*((?:4[2357]|5[0-57])\d)(?:[ :,-]|$)"#,
        r"(?m)(?:^|\s)([45]\d\d[ -]+#?[45]\.[0-7]\.\d)",
    ])
});
static TEMPORARY_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(^|[ #:;(\['"-])4\.[0-7]\.\d{1,3}\b|[ #:;'"\[(<]4[2357]\d([ :,-]|$)|^4\d\d\b"#));
static TEMPORARY_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"temporar|try (again )?later|deferred|queue too long|retry time|timed? ?out|expired|delivered within")
});
/// The look of an answer to RCPT: an enhanced code and then the address, or a code that is about one.
static ANSWERS_RCPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b5\d\d:? 5\.\d\.\d @|\b5\.1\.0\b"));
/// Stock advice lists what may be the matter.
static GUESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(may|might|could be|possibl[ey]|either)\b"));
/// RFC 3463 has these for a mailbox that exists.
static MAILBOX_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b5\.2\.[01]\b"));

/// What could be mistaken for words or codes: links, addresses, and the names and numbers of hosts.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\b(https?://|www\.)\S+",
        r#"<?("[^"@]+"|[^\s<>()\[\]:;,"@]+)@[^\s<>()\[\]:;,"'.]+(\.[^\s<>()\[\]:;,"'.]+)*>?(\.\.\.|:)?"#,
        r"\b\d{1,3}(\.\d{1,3}){3}\b",
        r"\b([a-z0-9-]+\.)+([a-z]{2,3}|example|info|test|invalid|local)\b\.?[a-z]*",
    ])
});
/// The codes that start each further line of a long reply, and so fall in the middle of its sentences.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r" 5\d\d[ -](5\.\d\.\d{1,3} )?"));

static CLAIMS: LazyLock<RegexSet> =
    LazyLock::new(|| set(RULES.iter().map(|rule| rule.1.join("|").replace("WHO", WHO))));
static STEPS: LazyLock<RegexSet> = LazyLock::new(|| set(STAGES.iter().map(|stage| stage.1.to_owned())));
static DEAD: LazyLock<Regex> = LazyLock::new(|| pattern(DEAD_CODE));

/// The cause that one diagnostic gives, such as `550 5.1.1 <a@example.org>: user unknown`. It is taken
/// as the answer to RCPT unless it names another step. A 4xx is never [`Cause::NoSuchAddress`].
pub fn cause(diagnostic: &str) -> Cause {
    stated_cause(diagnostic).unwrap_or(Cause::Other)
}

/// The same, or `None` if the text gives no reason that is understood.
pub fn stated_cause(diagnostic: &str) -> Option<Cause> {
    judge(diagnostic, Stage::of(diagnostic).unwrap_or(Stage::Recipient))
}

/// `None` if the text gives no reason that is understood.
pub fn judge(diagnostic: &str, stage: Stage) -> Option<Cause> {
    let words = plain(diagnostic);
    let claim = claim(&words)?;
    let is_temporary = TEMPORARY_CODE.is_match(&words)
        || (TEMPORARY_WORDS.is_match(&words) && !REPLY.is_match(diagnostic) && !DEAD.is_match(&words));
    let is_proven = match (claim, stage) {
        (Claim::Elsewhere, _) => return Some(Cause::Other),
        (Claim::NoMail, _) => true,
        (_, Stage::Sender) => return Some(Cause::Other),
        (Claim::Unusable, _) => false,
        (Claim::NoDomain | Claim::NoMailbox, _) | (Claim::Disowned, Stage::Recipient) => true,
        // A server that has accepted the recipient and disowns her on seeing the mail is filtering it.
        (Claim::Disowned, Stage::Message) => false,
        (Claim::Disowned, Stage::Unknown) => ANSWERS_RCPT.is_match(&words) && !MAILBOX_CODE.is_match(&words),
    };
    Some(match claim {
        _ if is_proven && !is_temporary => Cause::NoSuchAddress,
        Claim::NoDomain | Claim::NoMail => Cause::Other,
        _ => Cause::Mailbox,
    })
}

pub fn has_dead_code(text: &str) -> bool {
    DEAD.is_match(&plain(text))
}

/// Whether a text states that the mailbox is full or switched off.
pub fn is_about_mailbox(text: &str) -> bool {
    !GUESS.is_match(text) && claim(&plain(text)) == Some(Claim::Unusable)
}

impl Stage {
    /// The step that a text names, if any.
    pub fn of(text: &str) -> Option<Self> {
        STEPS.matches(&plain(text)).iter().next().map(|index| STAGES[index].0)
    }
}

fn claim(words: &str) -> Option<Claim> {
    // Once with the codes and once without, for the sentences that they cut in two.
    let both = format!("{words}\n{}", CONTINUATION.replace_all(words, " "));
    CLAIMS.matches(&both).iter().next().map(|index| RULES[index].0)
}

/// A text as the rules see it: on one line, in lower case, with `@` for an address and `_` for a host.
fn plain(text: &str) -> String {
    let text = start(text, MAX_DIAGNOSTIC).to_lowercase().replace('’', "'");
    let blank = |found: &Captures| match &found[0] {
        name if name.contains('@') && !name.contains("://") => " @ ".to_owned(),
        // Exchange's names for its errors look like those of hosts.
        name if ["resolver.", "smtpsend.", "storedrv."].iter().any(|area| name.starts_with(area)) => name.to_owned(),
        _ => " _ ".to_owned(),
    };
    let words: Vec<_> = text.split_whitespace().map(|word| NAME.replace_all(start(word, MAX_WORD), blank)).collect();
    words.iter().flat_map(|word| word.split_whitespace()).collect::<Vec<_>>().join(" ")
}

fn set(sources: impl Iterator<Item = String>) -> RegexSet {
    RegexSet::new(sources.map(|source| with_ascii_classes(&source))).expect("the patterns are constants")
}
