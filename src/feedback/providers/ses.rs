//! SES's events, both an identity's notifications and those that a configuration set publishes.

use serde_json::Value;

use super::{id, joined, listed, marks, text};
use crate::events::EventKind::{self, *};
use crate::feedback::news::{Finding, News, judged};
use crate::mail::bounce::Cause;
use crate::transport::Outgoing;

pub fn read(event: &Value) -> Option<News> {
    let each = |recipients: &Value, finding: &dyn Fn(&Value) -> (EventKind, String)| {
        let recipients = recipients.as_array().into_iter().flatten();
        let found = |recipient: &Value| {
            let (kind, words) = finding(recipient);
            Finding::new(Some(kind), recipient["emailAddress"].as_str(), &words)
        };
        recipients.map(found).collect()
    };
    let only = |kind, words: &Value| vec![Finding::new(kind, event["mail"]["destination"][0].as_str(), text(words))];
    let findings = match event["eventType"].as_str().or(event["notificationType"].as_str()) {
        Some("Send") => only(None, &Value::Null),
        Some("Delivery") => only(Some(Delivered), &Value::Null),
        Some("Reject") => only(Some(Withheld), &event["reject"]["reason"]),
        Some("DeliveryDelay") => {
            each(&event["deliveryDelay"]["delayedRecipients"], &|recipient| (Delayed, diagnostic(recipient)))
        }
        Some("Bounce") => each(&event["bounce"]["bouncedRecipients"], &|recipient| {
            bounce(&event["bounce"]["bounceType"], &event["bounce"]["bounceSubType"], diagnostic(recipient))
        }),
        Some("Complaint") => {
            let (feedback, subtype) =
                (&event["complaint"]["complaintFeedbackType"], &event["complaint"]["complaintSubType"]);
            let kind = match text(feedback) {
                "not-spam" | "auth-failure" => return None,
                _ if text(subtype).ends_with("SuppressionList") => Withheld,
                _ => Complaint,
            };
            each(&event["complaint"]["complainedRecipients"], &|_| (kind, joined([feedback, subtype])))
        }
        Some(_) => return None,
        None if text(event).starts_with("Successfully validated SNS topic") => return None,
        None => Vec::new(),
    };
    let mail = &event["mail"];
    Some(News {
        marks: marks(&mail["tags"][Outgoing::MARK][0], &mail["headers"]),
        provider_id: id(text(&mail["messageId"])),
        message_id: id(listed(&mail["headers"], "Message-ID")),
        findings,
        ..News::default()
    })
}

fn diagnostic(recipient: &Value) -> String {
    recipient["diagnosticCode"].as_str().unwrap_or(text(&recipient["status"])).into()
}

/// Resend passes these types on as they are.
pub fn bounce(kind: &Value, subtype: &Value, words: String) -> (EventKind, String) {
    let verdict = match (text(kind), text(subtype)) {
        // SES's own list of addresses that have bounced for others.
        ("Permanent", "Suppressed") => HardBounce,
        ("Permanent", "General" | "NoEmail" | "") => judged(Cause::NoSuchAddress, &words),
        // Each further kind so far has been a reason not to try, and the set is open.
        ("Permanent", _) => Withheld,
        (_, "MailboxFull") => MailboxBounce,
        _ => judged(Cause::Other, &words),
    };
    (verdict, if words.is_empty() { joined([kind, subtype]) } else { words })
}
