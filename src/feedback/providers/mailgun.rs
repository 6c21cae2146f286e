//! Mailgun, which signs a time and a token but not the event. So a token counts once, and only for as
//! long as it is remembered.

use std::time::Duration;

use aws_lc_rs::hmac;
use serde_json::Value;

use super::{Refusal, id, joined, marks, text};
use crate::clock::Timestamp;
use crate::events::EventKind::*;
use crate::feedback::news::{Finding, News, judged};
use crate::mail::bounce::Cause;
use crate::tenancy::accounts::{EventSource, Provider};
use crate::text::word;
use crate::transport::Outgoing;

/// Its retries go on for about eight hours.
pub const TOKEN_LIFE: Duration = Duration::from_secs(12 * 3600);

/// Returns what was signed.
pub fn prove(source: &EventSource, body: &Value, now: Timestamp) -> Result<String, Refusal> {
    let signature = body.get("signature").filter(|signature| signature.is_object());
    let signature = signature.ok_or(Refusal::Malformed(Provider::Mailgun))?;
    let timestamp = word(&signature["timestamp"]);
    let signed = format!("{timestamp}{}", text(&signature["token"]));
    let key = hmac::Key::new(hmac::HMAC_SHA256, source.key.as_bytes());
    if hmac::verify(&key, signed.as_bytes(), &hex::decode(text(&signature["signature"])).unwrap_or_default()).is_err() {
        return Err(Refusal::Unproven("its signature is wrong"));
    }
    let is_fresh = timestamp.parse().is_ok_and(|seconds: i64| seconds.abs_diff(now.seconds()) < TOKEN_LIFE.as_secs());
    is_fresh.then_some(signed).ok_or(Refusal::Unproven("its signature is too old"))
}

pub fn read(event: &Value) -> Option<News> {
    let status = &event["delivery-status"];
    let words = joined([&status["code"], &status["message"], &status["description"], &event["reject"]["reason"]]);
    let kind = match (text(&event["event"]), text(&event["severity"]), text(&event["reason"])) {
        ("", ..) => return Some(News::default()),
        ("accepted", ..) => None,
        ("delivered", ..) => Some(Delivered),
        ("complained", ..) => Some(Complaint),
        ("rejected", ..) => Some(Withheld),
        ("failed", "temporary", _) => Some(Delayed),
        ("failed", _, reason) if reason.starts_with("suppress-") => Some(Withheld),
        ("failed", _, "bounce" | "hardfail") => Some(judged(Cause::NoSuchAddress, &words)),
        // Its `generic` is given to dead addresses and to blocks alike, so only the words can tell.
        ("failed", _, "generic") => Some(judged(crate::mail::bounce::cause(&words), &words)),
        ("failed", ..) => Some(judged(Cause::Other, &words)),
        _ => return None,
    };
    Some(News {
        marks: marks(&event["user-variables"][Outgoing::MARK], &Value::Null),
        message_id: id(text(&event["message"]["headers"]["message-id"])),
        findings: vec![Finding::new(kind, [text(&event["recipient"])], &words)],
        ..News::default()
    })
}
