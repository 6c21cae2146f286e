//! The one composer: headers and bodies to the bytes of a MIME message.
//!
//! Bodies are quoted-printable. A [`Body`] holds its fixed text already encoded, in runs that each
//! end in a soft line break, so a reader's copy is those runs with her encoded values between them.
//! Lines end in CRLF and have at most 76 characters. Dot-stuffing is left to the transport.

use std::io::Write;

use encodify::{base64, qp};
use mail_builder::headers::Header;
use mail_builder::headers::address::Address as AddressHeader;
use mail_builder::headers::content_type::ContentType;
use mail_builder::headers::date::Date;
use mail_builder::headers::raw::Raw;
use mail_builder::headers::text::Text;

use super::stencil::{Piece, Slot, Stencil, Values};
use super::{Attachment, Mailbox};
use crate::clock::Timestamp;
use crate::text::one_line;

const MAX_LINE: usize = 76;

/// A text or HTML body, encoded but for its slots.
pub struct Body {
    runs: Vec<Run>,
    size: usize,
}

enum Run {
    Encoded(Vec<u8>),
    Slot(Slot),
}

impl From<Stencil> for Body {
    fn from(stencil: Stencil) -> Self {
        let mut size = 0;
        let runs = stencil.0.into_iter().map(|piece| match piece {
            Piece::Slot(slot) => {
                size += MAX_LINE;
                Run::Slot(slot)
            }
            Piece::Text(text) => {
                let mut encoded = Vec::new();
                encode_run(&text, &mut encoded);
                size += encoded.len();
                Run::Encoded(encoded)
            }
        });
        Self { runs: runs.collect(), size }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Stencil::from(text).into()
    }
}

impl Body {
    /// About how many bytes a copy has.
    pub fn size(&self) -> usize {
        self.size
    }

    fn write(&self, subtype: &str, values: &dyn Values, out: &mut Vec<u8>) {
        let _ = write!(
            out,
            "Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
        );
        for run in &self.runs {
            match run {
                Run::Encoded(bytes) => out.extend_from_slice(bytes),
                Run::Slot(slot) => encode_run(&slot.fill(values), out),
            }
        }
    }
}

/// Encodes `text` at the start of a line, and leaves `out` at the start of another.
fn encode_run(text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    // The encoder would escape a carriage return that stands alone.
    if memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| text.as_bytes().get(at + 1) != Some(&b'\n')) {
        qp::BODY.encode_append(text.replace("\r\n", "\n").replace('\r', "\n"), out);
    } else {
        qp::BODY.encode_append(text, out);
    }
    let line = &out[memchr::memrchr(b'\n', &out[start..]).map_or(start, |at| start + at + 1)..];
    if line.is_empty() {
        return;
    }
    if line.len() >= MAX_LINE {
        // There is no room for the `=`, so the last character goes on a line of its own.
        let at = out.len() - if line[line.len() - 3] == b'=' { 3 } else { 1 };
        out.splice(at..at, *b"=\r\n");
    }
    out.extend_from_slice(b"=\r\n");
}

pub struct Letter<'a> {
    pub from: &'a Mailbox,
    pub to: &'a [Mailbox],
    pub cc: &'a [Mailbox],
    pub reply_to: &'a [Mailbox],
    pub subject: &'a str,
    pub date: Timestamp,
    /// What comes before the `@` of the Message-ID. The sender's domain follows it.
    pub id: &'a str,
    /// For the headers of RFC 8058.
    pub unsubscribe_url: Option<&'a str>,
    /// Further headers, whose names have been checked. A Message-ID among them replaces ours.
    pub headers: &'a [(&'a str, &'a str)],
    pub text: Option<&'a Body>,
    pub html: Option<&'a Body>,
    pub attachments: &'a [Attachment],
}

enum Part<'a> {
    Body(&'static str, &'a Body),
    File(&'a Attachment),
    Multi(&'static str, Vec<Part<'a>>),
}

impl<'a> Letter<'a> {
    /// A letter with no more than every letter has.
    pub fn new(from: &'a Mailbox, to: &'a [Mailbox], subject: &'a str, date: Timestamp, id: &'a str) -> Self {
        let (cc, reply_to, headers, attachments) = Default::default();
        Self {
            from,
            to,
            cc,
            reply_to,
            subject,
            date,
            id,
            unsubscribe_url: None,
            headers,
            text: None,
            html: None,
            attachments,
        }
    }

    pub fn compose(&self, values: &dyn Values) -> Vec<u8> {
        let bodies =
            [("plain", self.text), ("html", self.html)].into_iter().filter_map(|(kind, body)| Some((kind, body?)));
        let files = self.attachments.iter().map(|file| file.content.0.len() / 57 * 78 + 512);
        let mut out = Vec::with_capacity(2048 + bodies.clone().map(|(_, body)| body.size).chain(files).sum::<usize>());
        self.write_headers(&mut out);

        let (images, files): (Vec<_>, Vec<_>) = self.attachments.iter().partition(|file| file.inline_id().is_some());
        let words = Part::of("alternative", bodies.map(|(kind, body)| Part::Body(kind, body)));
        let shown = Part::of("related", words.into_iter().chain(images.into_iter().map(Part::File)));
        match Part::of("mixed", shown.into_iter().chain(files.into_iter().map(Part::File))) {
            Some(whole) => whole.write(values, &mut out),
            None => out.extend_from_slice(b"\r\n"),
        }
        out
    }

    fn write_headers(&self, out: &mut Vec<u8>) {
        let from = std::slice::from_ref(self.from);
        for (name, mailboxes) in [("From", from), ("To", self.to), ("Cc", self.cc), ("Reply-To", self.reply_to)] {
            if !mailboxes.is_empty() {
                header(out, name, &addresses(mailboxes));
            }
        }
        header(out, "Subject", &Text::new(one_line(self.subject)));
        header(out, "Date", &Date::new(self.date.seconds()));
        if !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("Message-ID")) {
            let _ = write!(out, "Message-ID: <{}@{}>\r\n", self.id, self.from.address.domain());
        }
        if let Some(url) = self.unsubscribe_url {
            // Never folded or encoded: receivers that meet either ignore the header.
            let _ = write!(out, "List-Unsubscribe: <{url}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n");
        }
        for (name, value) in self.headers {
            match one_line(value) {
                value if value.is_ascii() => header(out, name, &Raw::new(value)),
                value => header(out, name, &Text::new(value)),
            }
        }
        out.extend_from_slice(b"MIME-Version: 1.0\r\n");
    }
}

impl<'a> Part<'a> {
    /// A multipart, unless there are too few parts to need one.
    fn of(kind: &'static str, parts: impl Iterator<Item = Self>) -> Option<Self> {
        let mut parts: Vec<_> = parts.collect();
        if parts.len() > 1 { Some(Self::Multi(kind, parts)) } else { parts.pop() }
    }

    fn write(&self, values: &dyn Values, out: &mut Vec<u8>) {
        match self {
            Self::Body(kind, body) => body.write(kind, values, out),
            Self::File(file) => {
                // RFC 2046 allows no base64 for a message, and its lines could not be trusted without.
                let kind = if file.kind().starts_with("message/") { "application/octet-stream" } else { file.kind() };
                let _ = write!(out, "Content-Type: {kind}\r\nContent-Transfer-Encoding: base64\r\n");
                let disposition = ContentType::new(if file.inline_id().is_some() { "inline" } else { "attachment" });
                header(out, "Content-Disposition", &disposition.attribute("filename", file.filename.as_str()));
                if let Some(id) = file.inline_id() {
                    let _ = write!(out, "Content-ID: <{id}>\r\n");
                }
                out.extend_from_slice(b"\r\n");
                base64::MIME.encode_append(&file.content.0, out);
            }
            // `=_` cannot occur in quoted-printable or base64, so no content can hold a boundary.
            Self::Multi(kind, parts) => {
                let _ = write!(out, "Content-Type: multipart/{kind}; boundary=\"=_{kind}\"\r\n");
                for part in parts {
                    let _ = write!(out, "\r\n--=_{kind}\r\n");
                    part.write(values, out);
                }
                let _ = write!(out, "\r\n--=_{kind}--\r\n");
            }
        }
    }
}

fn header(out: &mut Vec<u8>, name: &str, value: &impl Header) {
    let _ = write!(out, "{name}: ");
    value.write_header(out, name.len() + 2);
}

fn addresses(mailboxes: &[Mailbox]) -> AddressHeader<'_> {
    let each =
        mailboxes.iter().map(|to| AddressHeader::new_address(to.name.as_deref().map(one_line), to.address.as_str()));
    AddressHeader::new_list(each.collect())
}
