//! Resend, which signs as Standard Webhooks does, under other names.

use serde_json::Value;

use super::{Hook, Refusal, are_equal, id, joined, marks, ses, text};
use crate::clock::Timestamp;
use crate::events::EventKind::*;
use crate::feedback::news::{Finding, News};
use crate::tenancy::accounts::EventSource;
use crate::transport::Outgoing;
use crate::webhooks::signature;

/// Each retry is signed anew.
const TOLERANCE_SECONDS: u64 = 300;

pub fn prove(source: &EventSource, hook: &Hook<'_>, now: Timestamp) -> Result<(), Refusal> {
    let timestamp = hook.header("svix-timestamp");
    let expected = signature::sign(&source.key, hook.header("svix-id"), timestamp, hook.body);
    // There are several while its secret is being changed.
    if !expected
        .is_some_and(|expected| hook.header("svix-signature").split(' ').any(|given| are_equal(&expected, given)))
    {
        return Err(Refusal::Unproven("its signature is wrong or missing"));
    }
    let is_fresh = timestamp.parse().is_ok_and(|seconds: i64| seconds.abs_diff(now.seconds()) <= TOLERANCE_SECONDS);
    is_fresh.ok_or(Refusal::Unproven("its time is more than five minutes from this server's"))
}

pub fn read(event: &Value) -> Option<News> {
    let (data, mut words) = (&event["data"], String::new());
    let kind = match text(&event["type"]) {
        "" => return Some(News::default()),
        "email.sent" => None,
        "email.delivered" => Some(Delivered),
        "email.delivery_delayed" => Some(Delayed),
        "email.complained" => Some(Complaint),
        "email.suppressed" | "email.failed" => {
            words = joined([&data["suppressed"]["message"], &data["failed"]["reason"]]);
            Some(Withheld)
        }
        "email.bounced" => {
            // Its `message` is stock advice, which would mislead the rules.
            let bounce = &data["bounce"];
            let diagnostic = joined(bounce["diagnosticCode"].as_array().into_iter().flatten());
            let (kind, evidence) = ses::bounce(&bounce["type"], &bounce["subType"], diagnostic);
            words = evidence;
            Some(kind)
        }
        _ => return None,
    };
    Some(News {
        marks: marks(&data["tags"][Outgoing::MARK], &data["headers"]),
        provider_id: id(text(&data["email_id"])),
        message_id: id(text(&data["message_id"])),
        findings: vec![Finding::new(kind, [text(&data["to"][0])], &words)],
        ..News::default()
    })
}
