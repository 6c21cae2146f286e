//! Postmark, which signs nothing: the password in the webhook's URL is the proof.

use encodify::base64::STANDARD;
use serde_json::Value;

use super::{Hook, Refusal, are_equal, id, marks, text};
use crate::events::EventKind::*;
use crate::feedback::news::{Finding, News, judged};
use crate::mail::bounce::Cause;
use crate::tenancy::accounts::EventSource;
use crate::transport::Outgoing;

/// The user name may be anything.
pub fn prove(source: &EventSource, hook: &Hook<'_>) -> Result<(), Refusal> {
    let given = hook.header("authorization").strip_prefix("Basic ").and_then(|encoded| STANDARD.decode(encoded).ok());
    let password = given.as_deref().and_then(|pair| pair.splitn(2, |byte| *byte == b':').nth(1));
    password
        .filter(|password| are_equal(&source.key, password))
        .map(drop)
        .ok_or(Refusal::Unproven("its password is wrong"))
}

pub fn read(event: &Value) -> Option<News> {
    let words = Some(text(&event["Details"])).filter(|words| !words.is_empty()).unwrap_or(text(&event["Description"]));
    let kind = match (text(&event["RecordType"]), text(&event["Type"])) {
        ("", _) => return Some(News::default()),
        ("Delivery", _) => Delivered,
        ("SpamComplaint", _) | ("Bounce", "SpamComplaint") => Complaint,
        ("Bounce", "HardBounce" | "BadEmailAddress") => judged(Cause::NoSuchAddress, words),
        ("Bounce", "Transient") => Delayed,
        ("Bounce", "SMTPApiError" | "ManuallyDeactivated" | "TemplateRenderingFailed") => Withheld,
        ("Bounce", "AutoResponder" | "AddressChange" | "ChallengeVerification" | "Subscribe" | "Unsubscribe") => {
            return None;
        }
        // SpamNotification is among these: it is the receiving server's verdict, and no reader's.
        ("Bounce", _) => judged(Cause::Other, words),
        _ => return None,
    };
    Some(News {
        marks: marks(&event["Metadata"][Outgoing::MARK], &Value::Null),
        provider_id: id(text(&event["MessageID"])),
        findings: vec![Finding::new(Some(kind), [text(&event["Email"]), text(&event["Recipient"])], words)],
        ..News::default()
    })
}
