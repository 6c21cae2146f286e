//! The text that a notice has for people: whom it names, and what it says of each.
//!
//! Mail systems lay this out in a hundred ways, but nearly all start a line with the recipient and
//! quote the remote reply after it. Where there is a reply, it alone can prove an address dead, since
//! the sentences around it are stock text that guesses at causes.

use std::sync::LazyLock;

use regex::Regex;

use super::cause::{REPLY, Stage, has_dead_code, is_about_mailbox, judge};
use super::notice::Notice;
use super::text::{address, addresses, pattern, start, value};
use super::{Cause, Finding, MAX_FINDINGS, Outcome, signs};

const MAX_PASSAGE: usize = 16 * 1024;

/// The start of a line on which a recipient is listed.
static LISTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^[ \t*>-]*((final.|failed )?(recipient( address)?|rcpt to|unknown user): *|5\d\d )?[<"]?[^\s<>:@]+@"#)
});
/// A line whose address is no recipient's.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(from|sender|message-id|reply-to|cc) ?:|\b(sent by|contact|hello|dear)\b|(support|postmaster)@")
});
/// Exim and Sendmail say so of an address that the mail was forwarded to.
static FORWARDED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(generated|expanded) (from|by):?\s+(\S+@\S+)"));
/// Lines that repeat the envelope or the header of the original.
static ECHO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t]*(from|to|cc|date|sent|message-id|mail from|rcpt to|original sender|reporting-mta): .*$")
});
/// The next step of a session, or its next reply.
static TURN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(>>>|<<<|-----|=====|[245]\d\d[ -])"));

/// What the prose says about one recipient.
pub struct Passage(String);

/// One finding for each recipient named, or one without a name.
pub fn findings(notice: &Notice) -> Vec<Finding> {
    let mut recipients: Vec<_> = recipients(notice).into_iter().map(|recipient| vec![recipient]).collect();
    if recipients.is_empty() {
        recipients.push(Vec::new());
    }
    let short_of_failure = signs::short_of_failure(notice);
    let finding = |(passage, mut names): (Passage, Vec<String>)| {
        let (cause, evidence) = passage.weigh("", "");
        let original_recipient = FORWARDED.captures(&passage.0).and_then(|found| address(&found[3]));
        let outcome = short_of_failure.unwrap_or(Outcome::Failed(cause));
        Finding { original_recipient, ..Finding::new(names.pop(), outcome, &evidence) }
    };
    passages(&notice.words, &recipients).into_iter().zip(recipients).map(finding).collect()
}

fn recipients(notice: &Notice) -> Vec<String> {
    let parties = [notice.from.as_str(), notice.field("to"), value(&notice.original, "from")].map(address);
    let is_party = |address: &str| parties.iter().flatten().any(|party| party.eq_ignore_ascii_case(address));
    let lines = || notice.words.lines();
    let listed = lines().filter(|line| LISTING.is_match(line)).filter_map(|line| addresses(line).next());
    let mentioned = lines().filter(|line| !ASIDE.is_match(line)).flat_map(addresses);
    let original_to = notice.original_to();
    let best_first = [
        distinct(addresses(notice.field("x-failed-recipients"))),
        distinct(listed.filter(|address| !is_party(address))),
        distinct(mentioned.filter(|address| !is_party(address)).take(1)),
        distinct(original_to.as_deref().into_iter()),
    ];
    best_first.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

fn distinct<'a>(addresses: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for address in addresses {
        if found.len() < MAX_FINDINGS && !found.iter().any(|known| known.eq_ignore_ascii_case(address)) {
            found.push(address.to_owned());
        }
    }
    found
}

/// A passage for each recipient, who is given by all her addresses. Among several, a line belongs to
/// the one who was named last.
pub fn passages(words: &str, recipients: &[Vec<String>]) -> Vec<Passage> {
    let words = ECHO.replace_all(words, "");
    if recipients.len() == 1 {
        return vec![Passage(start(&words, MAX_PASSAGE).to_owned())];
    }
    let owner =
        |address: &str| recipients.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(address)));
    let mut passages = vec![String::new(); recipients.len()];
    let mut current = None;
    for line in words.lines() {
        current = addresses(line).find_map(owner).or(current);
        if let Some(passage) = current.and_then(|index| passages.get_mut(index)) {
            passage.push_str(line);
            passage.push('\n');
        }
    }
    passages.iter().map(|passage| Passage(start(passage, MAX_PASSAGE).to_owned())).collect()
}

impl Passage {
    /// The cause of a failure and the evidence for it, given what the status fields say, if anything.
    pub fn weigh(&self, status: &str, diagnostic: &str) -> (Cause, String) {
        // A diagnostic that is neither a reply nor understood may be an exit code, or folded in mid-word.
        let is_telling = REPLY.is_match(diagnostic) || judge(diagnostic, Stage::Unknown).is_some();
        let reply = if is_telling { Some(diagnostic.trim()) } else { self.reply() };
        let said = reply.unwrap_or(&self.0);
        let code = status.split([' ', '(']).next().unwrap_or_default();
        let status = if is_telling { status.to_owned() } else { format!("{status} {diagnostic}") };
        let evidence = if is_telling && said.contains(code) { said.to_owned() } else { format!("{status} {said}") };
        let stage = Stage::of(said).or_else(|| Stage::of(&self.0)).unwrap_or(Stage::Unknown);
        let cause = match judge(&evidence, stage) {
            // A carrier's gateway knows that an account is suspended when its inner server does not.
            Some(Cause::NoSuchAddress) if has_dead_code(&evidence) => Cause::NoSuchAddress,
            Some(Cause::NoSuchAddress) | None if self.blames_mailbox() => Cause::Mailbox,
            cause => cause.unwrap_or(Cause::Other),
        };
        (cause, if reply.is_some() { evidence } else { format!("{status} {}", self.gist()) })
    }

    fn blames_mailbox(&self) -> bool {
        self.0.split("\n\n").take(20).any(is_about_mailbox)
    }

    /// The first refusal that is quoted, with the lines that continue it.
    fn reply(&self) -> Option<&str> {
        let reply = &self.0[REPLY.captures(&self.0)?.iter().skip(1).flatten().next()?.start()..];
        let (mut end, mut goes_on) = (0, true);
        for line in reply.split_inclusive('\n') {
            let is_turn = TURN.is_match(line);
            if line.trim().is_empty() || (is_turn && !goes_on) {
                break;
            }
            if is_turn || end == 0 {
                goes_on = line.trim_start_matches([' ', '<']).get(3..4) == Some("-");
            }
            end += line.len();
        }
        Some(reply[..end].trim_end())
    }

    /// The passage from the paragraph that first names an address, since greetings come before that.
    fn gist(&self) -> &str {
        let named = self.0.find('@').unwrap_or(0);
        let gist = &self.0[self.0[..named].rfind("\n\n").unwrap_or(0)..];
        if gist.split_whitespace().nth(2).is_some() { gist } else { &self.0 }
    }
}
