//! An Amazon SES event that SNS sent on by mail, bare or inside its JSON envelope.
//!
//! Mail systems break its long line, and it may be cut short, so it is read as a run of names and
//! strings rather than parsed. SES calls some policy blocks permanent, so where it passes on the
//! refusing server's words, they have to bear it out.

use std::sync::LazyLock;

use regex::Regex;

use super::cause::{Stage, judge};
use super::notice::Notice;
use super::text::{Fields, address, pattern, value};
use super::{Cause, Finding, Kind, MAX_FINDINGS, Outcome, Report, feedback, gravest};

/// A name with a string, or with the first string of an array.
static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(\w+)" *: *\[? *"((?:[^"\\]|\\.)*)""#));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\(u[0-9a-f]{4}|.)"));

/// `None` if the mail is not such an event.
pub fn report(notice: &Notice) -> Option<Report> {
    // Sendmail breaks a line that is too long with these characters, even inside a string.
    let json = notice.words.trim_start().strip_prefix('{')?.replace("!\n ", "").replace('\n', "");
    let outer = pairs(&json);
    let event = if value(&outer, "Message").is_empty() { outer } else { pairs(value(&outer, "Message")) };
    let (_, event_type) = event.iter().find(|pair| pair.0 == "notificationType" || pair.0 == "eventType")?;
    let findings = match event_type.as_str() {
        "Bounce" => each_recipient(&event, |evidence| Outcome::Failed(bounce_cause(&event, evidence))),
        "DeliveryDelay" => each_recipient(&event, |_| Outcome::Delayed),
        "Delivery" => {
            vec![Finding::new(address(value(&event, "recipients")), Outcome::Delivered, value(&event, "smtpResponse"))]
        }
        // A subtype says that SES held the mail back, so nobody saw it.
        "Complaint" if value(&event, "complaintSubType").is_empty() => {
            let stated = Some(value(&event, "complaintFeedbackType")).filter(|stated| !stated.is_empty());
            let recipients = entries(&event).filter_map(|entry| address(value(entry, "emailAddress")));
            let (kind, findings) = feedback::of_type(stated.unwrap_or("abuse"), recipients.collect());
            return Some(Report { kind, findings, original: original(&event) });
        }
        _ => Vec::new(),
    };
    Some(Report { kind: gravest(&findings).unwrap_or(Kind::NotABounce), findings, original: original(&event) })
}

fn bounce_cause(event: &Fields, evidence: &str) -> Cause {
    let said = judge(evidence, Stage::Recipient);
    match (value(event, "bounceType"), value(event, "bounceSubType")) {
        ("Permanent", "General") if !evidence.trim().is_empty() => said.unwrap_or(Cause::Mailbox),
        ("Permanent", "General" | "NoEmail") => said.unwrap_or(Cause::NoSuchAddress),
        // The address bounced for some other customer of SES, some time ago.
        (_, "Suppressed" | "MailboxFull") => Cause::Mailbox,
        // The other permanent ones were never attempted, whatever status they carry.
        ("Permanent", _) => Cause::Other,
        _ if matches!(said, Some(Cause::NoSuchAddress | Cause::Mailbox)) => Cause::Mailbox,
        _ => Cause::Other,
    }
}

/// The pairs of each recipient, who is named first in her object.
fn entries(event: &Fields) -> impl Iterator<Item = &[(String, String)]> {
    let entries = event.chunk_by(|_, next| next.0 != "emailAddress");
    entries.filter(|entry| !value(entry, "emailAddress").is_empty()).take(MAX_FINDINGS)
}

fn each_recipient(event: &Fields, outcome: impl Fn(&str) -> Outcome) -> Vec<Finding> {
    let finding = |entry| {
        let evidence = format!("{} {}", value(entry, "status"), value(entry, "diagnosticCode"));
        Finding::new(address(value(entry, "emailAddress")), outcome(&evidence), &evidence)
    };
    entries(event).map(finding).collect()
}

fn original(event: &Fields) -> Fields {
    let header = |pair: &[(String, String)]| match pair {
        [name, value] if name.0 == "name" && value.0 == "value" => Some((name.1.to_lowercase(), value.1.clone())),
        _ => None,
    };
    event.windows(2).filter_map(header).collect()
}

fn pairs(json: &str) -> Fields {
    let unescaped = |found: &regex::Captures| match &found[1] {
        "n" | "r" | "t" => " ".to_owned(),
        code if code.len() == 5 => {
            let code = code.get(1..).and_then(|hex| u32::from_str_radix(hex, 16).ok());
            code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER).to_string()
        }
        other => other.to_owned(),
    };
    let pair = |found: regex::Captures| (found[1].to_owned(), ESCAPE.replace_all(&found[2], unescaped).into_owned());
    PAIR.captures_iter(json).map(pair).collect()
}
