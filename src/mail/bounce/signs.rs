//! The outward signs by which a mail without status fields shows what it is.
//!
//! No single sign is enough: people write about undeliverable mail, a postmaster goes on holiday, and
//! both bounces and auto-replies are marked as automatic. A subject counts only by its start, since
//! the rest may be that of the original.

use std::sync::LazyLock;

use regex::Regex;

use super::notice::Notice;
use super::text::{any_of, pattern, start};
use super::{Outcome, cause};

static DAEMON: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[r"mail(er)?[-_ .]?daemon|post[-_]?master|^<?>?$", r"mail delivery|delivery (sub)?system|system admin"])
});
/// Senders that are programs, such as list managers, but need not be mail systems.
static ROBOT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(no-?reply|admin|owner|-request|bounces?|daemon)@"));

static BOUNCE_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    starts_with(&[
        r"undeliver|non-?deliver|returned (e?-?mail|message)|failure (notice|delivery)|failed delivery|bounce\b",
        r"((e?-?mail|message) )?delivery[ _](status|fail|notifi|report|error|problem|has failed|delayed|warning)",
        r"(e?-?mail|message) (system error|failure|returned|(could not be|not) delivered|undeliverable|rejected)",
        r"notice: mail delivery|permanent delivery failure|(there was an )?error sending|postmaster notify",
        r"unzustellbar|non remis|olevererbar|non recapitabile|no se puede entregar|onbestelbaar|n.o entregue",
        r"недоставленное|не удается доставить|ваше сообщение не доставлено",
        r"配信不能|メールエラー|送信エラー|系统退信|退信",
    ])
});
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(not|n't|unable\sto|failed\sto)\s+((be|been|able\sto)\s+)?deliver|undeliver|(did|could)\snot\sreach",
        r"deliver(y|ing)\b[^.]{0,60}\b(fail|error|problem)|(error|trouble|problems?)\s.{0,30}deliver",
        r"permanent\s+(fatal\s+)?(error|failure)|address(\(es\)|es)?\s+failed|failure reasons?",
        r"(?m)^ *(\d+ )?error(\(s\))?:",
        r"(not a member of|not allowed to post to) th(is|e) (mailing )?list|duplicated message-id",
        r"nicht zugestellt|pas (pu )?.t.e? (remis|distribu)|no (se )?(pudo|ha podido) (ser )?entrega",
        r"не (может быть )?доставлен|(送信|配信|配送)(でき(ませ|なか)|に失敗)",
    ])
});

static DELAY_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    starts_with(&[
        r"warning: |delayed |delivery delayed",
        r"(mail )?delivery (status )?(notification|warning)[ :(-]+(delay|warning)",
    ])
});
static DELAY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(is|just)\s+a\s+warning|warning\s+(message\s+)?only|only\s+a\s+(warning|temporary)|(is|been|was)\s+delayed",
        r"(no|not)\s+need\s+to\s+re-?send|not\s+yet\s+been\s+delivered|has\s+not\s+been\s+delivered\s+yet",
        r"will\s+(be\s+retried|retry|(keep|continue)\s+(on\s+)?(trying|to\s+try))|attempts\s+will\s+continue",
    ])
});
static SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(was|been)\s+(successfully\s+(delivered|relayed)|(delivered|relayed)\s+(successfully|to))",
        r"delivery\s.{0,40}\bsuccessful\b",
    ])
});

static AWAY_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    starts_with(&[
        r"auto(matic|mated)?[- _]?(reply|response|answer)|auto:|out of (the )?office|(ooo|away|on vacation)\b",
        r"automatische antwort|abwesen|r.ponse automatique|absence\b|(respuesta|resposta|risposta) autom",
        r"automatisch antwoord|autosvar|автоответ|автоматический ответ",
        r"自動(応答|返信)|不在|自动(回复|答复)",
    ])
});
static AWAY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\bi(.m| am| will be) (currently )?(out of (the )?office|away (from|until)|on (vacation|holiday|\w+ leave))",
        r"\bi have (left|limited access)|(up)?on my return|when i (return|am back)",
    ])
});

/// Whether a mail system wrote this, about a delivery.
pub fn is_bounce(notice: &Notice) -> bool {
    let words = &notice.words;
    let has_subject = BOUNCE_SUBJECT.is_match(&notice.subject) || DELAY_SUBJECT.is_match(&notice.subject);
    if AWAY_SUBJECT.is_match(&notice.subject) || AWAY.is_match(words) {
        return false;
    }
    if !notice.field("x-failed-recipients").is_empty() {
        return true;
    }
    if DAEMON.is_match(&notice.from) && !(notice.from.is_empty() && notice.field("return-path").is_empty()) {
        return has_subject || tells_outcome(words) || has_reply(words);
    }
    let is_robot = ROBOT.is_match(&notice.from) || notice.field("return-path") == "<>" || is_marked_automatic(notice);
    if has_subject {
        return is_robot || (!notice.original.is_empty() && tells_outcome(words));
    }
    let is_answer = is_marked_as_reply(notice) || start(&notice.subject, 3).eq_ignore_ascii_case("re:");
    is_robot && FAILURE.is_match(words) && !is_answer
}

/// To be asked only of what is no bounce.
pub fn is_auto_reply(notice: &Notice) -> bool {
    let has_no_sender = notice.field("return-path") == "<>";
    is_marked_automatic(notice)
        || AWAY_SUBJECT.is_match(&notice.subject)
        || (has_no_sender && AWAY.is_match(&notice.words))
}

fn is_marked_automatic(notice: &Notice) -> bool {
    is_marked_as_reply(notice) || notice.field("auto-submitted").to_ascii_lowercase().starts_with("auto")
}

fn is_marked_as_reply(notice: &Notice) -> bool {
    let says = |name: &str, word: &str| notice.field(name).to_ascii_lowercase().starts_with(word);
    says("auto-submitted", "auto-replied")
        || ["precedence", "x-precedence"].iter().any(|name| says(name, "auto_reply"))
        || ["x-autoreply", "x-autorespond", "x-apple-action"].iter().any(|name| !notice.field(name).is_empty())
}

/// One Japanese carrier marks the notices that stand for the reader's filter, and words them like any other.
pub fn is_from_filter(notice: &Notice) -> bool {
    notice.field("x-spasign").eq_ignore_ascii_case("ng")
}

/// Whether a text says what became of a delivery.
pub fn tells_outcome(text: &str) -> bool {
    FAILURE.is_match(text) || DELAY.is_match(text) || SUCCESS.is_match(text)
}

pub fn has_reply(text: &str) -> bool {
    cause::REPLY.is_match(text)
}

/// What the prose says of the delivery, unless it is that it failed.
pub fn short_of_failure(notice: &Notice) -> Option<Outcome> {
    // Advice further down speaks of every outcome that there is.
    let opening = start(&notice.words, 2000);
    if DELAY_SUBJECT.is_match(&notice.subject) || DELAY.is_match(opening) {
        return Some(Outcome::Delayed);
    }
    (SUCCESS.is_match(opening) && !FAILURE.is_match(opening) && !has_reply(opening)).then_some(Outcome::Delivered)
}

fn starts_with(choices: &[&str]) -> Regex {
    pattern(&format!(r"^[ \[(*]*(?:{})", choices.join("|")))
}
