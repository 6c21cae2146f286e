//! SendGrid's signed event webhook. It retries for a day, and a replay changes nothing, so a request's
//! age is not limited.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use encodify::base64::STANDARD;
use serde_json::Value;

use super::{Hook, Refusal, id, marks, text};
use crate::events::EventKind::*;
use crate::feedback::news::{Finding, News, judged};
use crate::mail::bounce::Cause;
use crate::tenancy::accounts::EventSource;
use crate::transport::Outgoing;

pub fn prove(source: &EventSource, hook: &Hook<'_>) -> Result<(), Refusal> {
    let signed = [hook.header("x-twilio-email-event-webhook-timestamp").as_bytes(), hook.body].concat();
    let signature = STANDARD.decode(hook.header("x-twilio-email-event-webhook-signature")).unwrap_or_default();
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, source.decoded().unwrap_or_default());
    key.verify(&signed, &signature).map_err(|_| Refusal::Unproven("its signature is wrong or missing"))
}

pub fn read(event: &Value) -> Option<News> {
    let words = ["reason", "response", "status"].into_iter().find_map(|name| event[name].as_str()).unwrap_or_default();
    let kind = match (text(&event["event"]), text(&event["type"])) {
        ("", _) => return Some(News::default()),
        ("processed", _) => None,
        ("delivered", _) => Some(Delivered),
        ("deferred", _) => Some(Delayed),
        ("dropped", _) => Some(Withheld),
        ("spamreport", _) => Some(Complaint),
        ("bounce", "bounce" | "") => Some(judged(Cause::NoSuchAddress, words)),
        ("bounce", _) => Some(judged(Cause::Other, words)),
        _ => return None,
    };
    Some(News {
        marks: marks(&event[Outgoing::MARK], &Value::Null),
        // The id in its SMTP reply, with the way that the mail took after it.
        provider_id: text(&event["sg_message_id"]).split('.').next().and_then(id),
        message_id: id(text(&event["smtp-id"])),
        findings: vec![Finding::new(kind, [text(&event["email"])], words)],
        ..News::default()
    })
}
