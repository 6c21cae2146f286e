//! Takes a mail apart into what it says itself and what it returns.
//!
//! The returned message may be attached, or pasted into the text after a line that announces it, or
//! after nothing at all. Only its header is kept, so that no later step can be swayed by its words.

use std::sync::LazyLock;

use regex::Regex;

use super::mime::{self, Parts};
use super::signs;
use super::text::{Fields, address, any_of, fields, pattern, split_field, start, value};

const MAX_PARTS: usize = 200;
/// For each text that is kept.
const MAX_TEXT: usize = 64 * 1024;

/// A line with which the returned message starts.
static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // Fields that no summary of a message would show. InterScan writes "Received >>>" for a reply.
        r"(?m)^[ >|]*(x-)?(received|return-path|dkim-signature|arc-seal|delivered-to|mime-version|x-mailer):",
        r"(?m)^content-type: *(message/(rfc822|global\s)|text/rfc822-headers)",
        r"(?m)^[-=*_|#> ]*(the )?(original|returned|unsent|undelivered) (message|e?-?mail)( headers?)?[-=*_|#:. ]*$",
        r"(?m)^[-=* ]*original (message|mail) info",
        r"(?m)^.{0,60}\b(message|mail|headers?)( text| body)? (follows?|(is |are )?(as follows|following))[-=*_|:. ]*$",
        r"(?m)^.{0,40}\b(is|included|attached|follows) a copy of (the|your) (original |e-?mail )?(message|mail|header)",
        r"(?m)^[-=* ]*(the )?headers? of the original message",
        r"(?m)^[-=* ]*((mensaje|messaggio|mensagem) original|message d.origine|urspr.ngliche nachricht)",
    ])
});
/// Several everyday fields in a row: either a summary of the returned message, or its start.
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    let names = "from|to|cc|subject|date|sent|message-id|reply-to|x-postrider-id";
    pattern(&format!(r"(?m)(^[ \t>|]*({names}):.*\n([ \t]+[^\s:]+( .*)?\n)*){{3,}}"))
});
/// The subject of the returned message, where the notice repeats it.
static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(?m)^(subject|betreff|objet|asunto|件名) ?:.*(\n[ \t]+[^\s:]+( .*)?)*",
        r#"\b(subject( was| line)?|betreff|objet|asunto) ?:.*|\b(with( the)? subject|entitled|titled) +["'].*"#,
    ])
});
static FORWARD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^fwd?: *"));
static DAEMON_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[> ]*from:(.*mailer-daemon.*)$"));

#[derive(Default)]
pub struct Notice {
    pub header: Fields,
    pub from: String,
    pub subject: String,
    /// The text for people, up to the returned message and without its subject.
    pub words: String,
    /// The delivery-status parts.
    pub status: String,
    /// The feedback-report parts.
    pub feedback: String,
    /// The header of the returned message.
    pub original: Fields,
    has_quote_begun: bool,
}

impl Notice {
    pub fn read(mail: &[u8]) -> Self {
        let mail = mime::tidy(mail);
        let (mut notice, mut parts) = (Self::default(), Parts::new(&mail));
        let mut has_plain = false;
        for index in 0..MAX_PARTS {
            let Some(part) = parts.next(notice.has_quote_begun) else { break };
            if index == 0 {
                notice.from = mime::decoded(value(&part.header, "from"));
                notice.subject = mime::decoded(value(&part.header, "subject"));
                notice.header = part.header.clone();
            }
            match part.media_type.split_once('/').unwrap_or(("text", "")) {
                ("message", "delivery-status" | "global-delivery-status") if part.is_own => {
                    append(&mut notice.status, &part.text());
                }
                ("message", "feedback-report") if part.is_own => append(&mut notice.feedback, &part.text()),
                _ if part.is_message && part.is_own => notice.keep(Some(part.header)),
                ("message", _) | ("text", "rfc822-headers" | "rfc822-header") => notice.quote(&part.text()),
                ("text", _) if notice.has_quote_begun && part.is_own && notice.original.is_empty() => {
                    notice.quote(&part.text())
                }
                _ if notice.has_quote_begun => {}
                ("text", "html") if has_plain => {}
                (main @ ("text" | "multipart"), _) => {
                    let text = part.text();
                    has_plain |= main == "text" && !text.trim().is_empty();
                    // The usual preamble only apologises for MIME, but a few mail systems write their news there.
                    if main == "text" || text.len() > 400 || !text.contains("MIME") {
                        notice.take_text(&text);
                    }
                }
                _ => {}
            }
        }
        notice
    }

    pub fn field(&self, name: &str) -> &str {
        value(&self.header, name)
    }

    /// Whom the returned message was addressed to.
    pub fn original_to(&self) -> Option<String> {
        address(value(&self.original, "to"))
    }

    fn take_text(&mut self, text: &str) {
        let forwarded = self.unforwarded(text);
        let text = forwarded.as_deref().unwrap_or(text);
        // What follows a transcript's announcement is the notice's own.
        let mut end = QUOTE
            .find_iter(text)
            .find(|line| !line.as_str().contains("ranscript"))
            .map_or(text.len(), |line| line.start());
        for summary in SUMMARY.find_iter(&text[..end]).take(4) {
            // A summary stands ahead of the bad news, and the message itself after it.
            let (before, after) = (&text[..summary.start()], text[summary.end()..end].trim_start());
            if !signs::tells_outcome(start(after, 300)) || signs::has_reply(before) {
                end = summary.start();
                break;
            }
            self.original = fields(summary.as_str());
        }
        // The telling field need not be the first of its header.
        let paragraph = text[..end].rfind("\n\n").map_or(0, |gap| gap + 2);
        let is_header = end < text.len() && is_header(&fields(&text[paragraph..end]));
        if is_header && split_field(text[paragraph..].trim_start()).is_some() {
            end = paragraph;
        }
        append(&mut self.words, &SUBJECT.replace_all(&text[..end], ""));
        if end < text.len() {
            self.quote(&text[end..]);
        }
    }

    fn quote(&mut self, text: &str) {
        self.keep(start(text, MAX_TEXT).split("\n\n").take(6).map(fields).find(is_header));
    }

    /// A notice may show the header twice, once abridged. One with another Message-ID is from deeper in.
    fn keep(&mut self, header: Option<Fields>) {
        self.has_quote_begun = true;
        let id = value(&self.original, "message-id");
        let is_same = |header: &Fields| id.is_empty() || value(header, "message-id") == id;
        if let Some(header) = header.filter(|header| header.len() > self.original.len() && is_same(header)) {
            self.original = header;
        }
    }

    /// Lets a bounce that a person forwarded as text stand in for the mail around it.
    fn unforwarded(&mut self, text: &str) -> Option<String> {
        let daemon = DAEMON_LINE.find(text).filter(|_| FORWARD.is_match(&self.subject))?;
        self.from = daemon.as_str().to_owned();
        self.subject = FORWARD.replace(&self.subject, "").into_owned();
        let lines = text[daemon.end()..].lines().map(|line| line.strip_prefix("> ").unwrap_or(line.trim_matches('>')));
        Some(lines.skip(1).skip_while(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n"))
    }
}

fn is_header(fields: &Fields) -> bool {
    ["message-id", "to", "from", "return-path", "x-postrider-id"].iter().any(|name| !value(fields, name).is_empty())
}

fn append(text: &mut String, more: &str) {
    if text.len() < MAX_TEXT {
        text.push_str(start(more, MAX_TEXT - text.len()));
        text.push_str("\n\n");
    }
}
