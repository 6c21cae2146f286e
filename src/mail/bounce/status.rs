//! The per-recipient fields of a delivery status notification (RFC 3464 and RFC 6533).
//!
//! The action is believed as it stands. For the cause, the remote server's words outrank the status,
//! which the reporting server often makes up; the prose adds at which step they were said, or stands
//! in where the fields give no words.

use std::sync::LazyLock;

use regex::Regex;

use super::notice::Notice;
use super::prose::{self, Passage};
use super::text::{Fields, address, pattern, split_field, value};
use super::{Finding, MAX_FINDINGS, Outcome, signs};

const NAMES: &[&str] = &["original-recipient", "final-recipient", "action", "status", "diagnostic-code"];

/// What stands before a diagnostic to say whose it is, such as `smtp;`.
static DIAGNOSTIC_TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z][a-z0-9_-]* *; *"));

/// Empty if `text` has no such fields.
pub fn findings(text: &str, notice: &Notice) -> Vec<Finding> {
    let groups = groups(text);
    let names = |group: &Fields| ["final-recipient", "original-recipient"].map(|name| address(value(group, name)));
    let recipients: Vec<Vec<_>> = groups.iter().map(|group| names(group).into_iter().flatten().collect()).collect();
    let unstated = signs::short_of_failure(notice);
    let finding = |(group, passage): (&Fields, Passage)| {
        let [recipient, original_recipient] = names(group);
        let (status, action) = (value(group, "status"), value(group, "action").to_ascii_lowercase());
        let (cause, evidence) = passage.weigh(status, &DIAGNOSTIC_TYPE.replace(value(group, "diagnostic-code"), ""));
        let outcome = match action.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
            "failed" | "failure" | "expired" => Outcome::Failed(cause),
            "delayed" => Outcome::Delayed,
            "delivered" | "deliverable" | "relayed" | "expanded" => Outcome::Delivered,
            _ if status.starts_with('2') => Outcome::Delivered,
            _ => unstated.unwrap_or(Outcome::Failed(cause)),
        };
        let recipient = recipient.or_else(|| original_recipient.clone()).or_else(|| notice.original_to());
        Finding { original_recipient, ..Finding::new(recipient, outcome, &evidence) }
    };
    groups.iter().zip(prose::passages(&notice.words, &recipients)).map(finding).collect()
}

/// The fields of each recipient. They come in any order, and blank lines may be missing or too many,
/// so a name that comes again starts the next recipient.
fn groups(text: &str) -> Vec<Fields> {
    let mut groups = vec![Fields::new()];
    let (mut is_open, mut has_gap) = (false, false);
    for line in text.lines() {
        let field = split_field(line.trim_start()).map(|(name, value)| (name.to_ascii_lowercase(), value));
        let is_full = groups.len() == MAX_FINDINGS;
        let Some(group) = groups.last_mut() else { break };
        match field {
            Some((name, value)) if NAMES.contains(&name.as_str()) => {
                let is_next = group.iter().any(|field| field.0 == name)
                    || (has_gap && name.ends_with("recipient") && is_whole(group));
                match is_next {
                    true if is_full => break,
                    true => groups.push(vec![(name, value.to_owned())]),
                    false => group.push((name, value.to_owned())),
                }
                (is_open, has_gap) = (true, false);
            }
            _ if line.trim().is_empty() => (is_open, has_gap) = (false, true),
            Some((name, _)) if name.contains('-') && !line.starts_with([' ', '\t']) => is_open = false,
            _ => {
                if let Some((_, value)) = group.last_mut().filter(|_| is_open) {
                    value.push(' ');
                    value.push_str(line.trim());
                }
            }
        }
    }
    groups.retain(is_whole);
    groups
}

/// Whether the fields say both whom they are about and what happened, or the latter twice over.
fn is_whole(group: &Fields) -> bool {
    let recipients = group.iter().filter(|field| field.0.ends_with("recipient")).count();
    group.len() >= 2 && group.len() > recipients
}
