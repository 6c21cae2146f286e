//! What a mail that came back is: a bounce, a complaint, an auto-reply or none of these.
//!
//! [`read`] takes any bytes and always answers, in time linear in their length. It judges only what
//! the notice itself says, never the message that it returns. A hard bounce stops all mail to an
//! address, so it takes evidence: a failure that gives no reason, or a doubtful one, is soft.
//!
//! Anyone can write such a mail. Whether to believe it, and which delivery it is about, is for the
//! caller to decide.

mod cause;
mod feedback;
mod mime;
mod notice;
mod prose;
mod rules;
mod ses;
mod signs;
mod status;
mod text;

use serde::{Deserialize, Serialize};

pub use self::cause::{cause, stated_cause};
use self::notice::Notice;

/// No notice about a mail of ours names more, and it bounds the work that one mail can ask for.
const MAX_FINDINGS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// At least one address does not exist.
    Hard,
    /// Any other failure, or a delay.
    Soft,
    /// Any feedback report but not-spam. Only the findings tell whether a reader complained.
    Complaint,
    #[serde(rename = "autoreply")]
    AutoReply,
    Delivered,
    NotABounce,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// There is no such mailbox or domain, it has moved away, or the domain takes no mail.
    NoSuchAddress,
    /// The mailbox is full, disabled or inactive, or is said to be missing in a way that proves nothing.
    Mailbox,
    /// Policy, spam, the sender, size, the network, expiry, or a reason that is not understood.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Failed(Cause),
    /// The server is still trying.
    Delayed,
    Delivered,
    Complaint,
    /// A feedback report that is no reader's complaint, such as auth-failure or not-spam.
    Remark,
}

/// What a notice says of one recipient.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub recipient: Option<String>,
    /// The address as it was sent to, where the notice tells. It differs if the mail was forwarded.
    pub original_recipient: Option<String>,
    pub outcome: Outcome,
    /// The status and the remote words, on one line of at most 1,000 characters.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub kind: Kind,
    /// Empty for an auto-reply and for what is not a bounce, except a not-spam report.
    pub findings: Vec<Finding>,
    /// The header of the returned mail, with names in lower case and values unfolded.
    pub original: Vec<(String, String)>,
}

/// Says what a mail is. Only its first megabyte is looked at.
pub fn read(mail: &[u8]) -> Report {
    let notice = Notice::read(mail);
    if let Some(report) = ses::report(&notice) {
        return report;
    }
    let (kind, findings) = feedback::find(&notice).unwrap_or_else(|| {
        let mut findings = deliveries(&notice);
        for finding in findings.iter_mut().filter(|_| signs::is_from_filter(&notice)) {
            if finding.outcome == Outcome::Failed(Cause::NoSuchAddress) {
                finding.outcome = Outcome::Failed(Cause::Other);
            }
        }
        let otherwise = if signs::is_auto_reply(&notice) { Kind::AutoReply } else { Kind::NotABounce };
        (gravest(&findings).unwrap_or(otherwise), findings)
    });
    Report { kind, findings, original: notice.original }
}

/// Reads a notice about deliveries: by its status fields if it has any, and else by its prose.
fn deliveries(notice: &Notice) -> Vec<Finding> {
    let findings = status::findings(&notice.status, notice);
    // Broken MIME leaves the fields in the text, but so does a person who pastes them.
    if !findings.is_empty() || !signs::is_bounce(notice) {
        return findings;
    }
    let findings = status::findings(&notice.words, notice);
    if findings.is_empty() { prose::findings(notice) } else { findings }
}

fn gravest(findings: &[Finding]) -> Option<Kind> {
    let kind = |finding: &Finding| match finding.outcome {
        Outcome::Failed(Cause::NoSuchAddress) => Kind::Hard,
        Outcome::Failed(_) | Outcome::Delayed => Kind::Soft,
        Outcome::Delivered => Kind::Delivered,
        Outcome::Complaint | Outcome::Remark => Kind::Complaint,
    };
    let by_gravity = [Kind::Hard, Kind::Soft, Kind::Complaint, Kind::Delivered];
    by_gravity.into_iter().find(|grave| findings.iter().any(|finding| kind(finding) == *grave))
}

impl Finding {
    fn new(recipient: Option<String>, outcome: Outcome, evidence: &str) -> Self {
        Self { recipient, original_recipient: None, outcome, text: text::one_line(evidence) }
    }
}
