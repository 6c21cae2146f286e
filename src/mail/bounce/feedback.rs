//! Feedback reports: ARF (RFC 5965), and the forms that some mailbox providers use in its place.
//!
//! A report is a reader's complaint unless its type says that it is none.

use std::sync::LazyLock;

use regex::Regex;

use super::notice::Notice;
use super::text::{address, fields, pattern, value};
use super::{Finding, Kind, MAX_FINDINGS, Outcome};

/// Broken MIME leaves the fields in the text.
static PASTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^feedback-type: *[a-z-]+ *$"));

/// `None` if the mail is no feedback report.
pub fn find(notice: &Notice) -> Option<(Kind, Vec<Finding>)> {
    let is_declared = notice.field("content-type").to_ascii_lowercase().contains("feedback-report");
    let is_pasted = PASTED.is_match(&notice.words) && notice.words.to_ascii_lowercase().contains("\nuser-agent:");
    let report = fields(if is_pasted { &notice.words } else { &notice.feedback });
    // Outlook.com returns the mail with nothing but a field added, and Apple Mail writes for the reader.
    let junked_by = address(value(&notice.original, "x-hmxmroriginalrecipient"));
    let is_junked =
        notice.subject.to_ascii_lowercase().starts_with("complaint about message from") && !notice.original.is_empty();
    let is_opt_out = notice.field("x-apple-unsubscribe").eq_ignore_ascii_case("true");
    if report.is_empty() && !is_declared && !is_opt_out && !is_junked {
        return None;
    }
    let stated = value(&report, "feedback-type").split_whitespace().next();
    let feedback_type = stated.unwrap_or(if is_opt_out { "opt-out" } else { "abuse" });

    let named = report.iter().filter(|field| matches!(field.0.as_str(), "original-rcpt-to" | "removal-recipient"));
    let mut recipients: Vec<_> = named.filter_map(|field| address(&field.1)).take(MAX_FINDINGS).collect();
    recipients.dedup();
    if recipients.is_empty() {
        recipients.extend(if is_opt_out { address(&notice.from) } else { junked_by.or_else(|| notice.original_to()) });
    }
    Some(of_type(feedback_type, recipients))
}

pub fn of_type(feedback_type: &str, recipients: Vec<String>) -> (Kind, Vec<Finding>) {
    let feedback_type = feedback_type.to_ascii_lowercase();
    let (kind, outcome) = match feedback_type.as_str() {
        "not-spam" => (Kind::NotABounce, Outcome::Remark),
        // These come from a check of signatures, and no reader has seen the mail.
        "auth-failure" | "dkim" => (Kind::Complaint, Outcome::Remark),
        _ => (Kind::Complaint, Outcome::Complaint),
    };
    let finding = |recipient| Finding::new(recipient, outcome, &format!("Feedback-Type: {feedback_type}"));
    let findings: Vec<_> = recipients.into_iter().map(Some).map(finding).collect();
    (kind, if findings.is_empty() { vec![finding(None)] } else { findings })
}
