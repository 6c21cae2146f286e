//! What an error of SES's API means. Its type rarely says enough: a throttle and the daily quota
//! share one, as do an unverified sender and a paused account. So its words are judged first, by the
//! table that judges the same words over SMTP.

use hyper::http::response::Parts;
use serde_json::Value;

use crate::text::{one_line, shortened};
use crate::transport::{Answer, Stage, Verdict};

pub fn words(status: u16, kind: &str, message: &str) -> String {
    shortened(one_line(&format!("{status} {kind} {message}")).trim_end(), 1000).into()
}

pub fn judge(head: &Parts, body: &Value) -> Answer {
    use Verdict::*;
    let field = |names: &[&str]| names.iter().find_map(|name| body[name].as_str());
    let header = head.headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
    // As in `aws.protocols#MessageRejected:http://internal.amazon.com/…`.
    let kind =
        header.or(field(&["__type", "code", "Code"])).and_then(|kind| kind.split(':').next()?.rsplit('#').next());
    let (status, message) = (head.status.as_u16(), field(&["message", "Message"]).unwrap_or_default());
    let by_words = Answer::refusal(Stage::Message, format!("554 {message}")).verdict;
    let verdict = match (status, kind.unwrap_or_default(), by_words) {
        (500.., ..) => Doubt,
        (408, ..) | (_, "RequestTimeout" | "RequestTimeoutException", _) => Outage,
        (_, _, OverQuota) => OverQuota,
        (429, ..) | (_, "TooManyRequestsException" | "ThrottlingException" | "Throttling", _) => Throttled,
        (_, "LimitExceededException", Throttled) => Throttled,
        (_, "MailFromDomainNotVerifiedException", _) => SenderFault,
        (_, "MessageRejected", SenderFault | AccountFault) => by_words,
        (_, "MessageRejected" | "BadRequestException" | "InvalidParameterValue" | "ValidationException", _)
        | (413, ..) => Refused,
        // Credentials, a pause, a missing configuration set, a wrong endpoint: each hits every message.
        _ => AccountFault,
    };
    let kind = kind.or(head.status.canonical_reason()).unwrap_or_default();
    Answer::new(Stage::Message, verdict, words(status, &format!("{kind}:"), message))
}
