//! The one composer: headers and bodies to the bytes of a MIME message.
//!
//! Bodies are quoted-printable. A [`Body`] holds its fixed text already encoded, in runs that each
//! end in a soft line break, so a reader's copy is those runs with her encoded values between them.
//! Lines end in CRLF and have at most 76 characters. Dot-stuffing is left to the transport.

use std::io::Write;

use encodify::qp;
use mail_builder::headers::Header;
use mail_builder::headers::address::Address as AddressHeader;
use mail_builder::headers::date::Date;
use mail_builder::headers::text::Text;

use super::Mailbox;
use super::stencil::{Piece, Slot, Stencil, Values};
use crate::clock::Timestamp;
use crate::text::one_line;

/// `=_` cannot occur in quoted-printable or base64, so no content can hold a boundary.
const ALTERNATIVE: &str = "=_alternative";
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
    if text.contains('\r') {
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
    pub subject: &'a str,
    pub date: Timestamp,
    /// What comes before the `@` of the Message-ID. The sender's domain follows it.
    pub id: &'a str,
    /// For the headers of RFC 8058.
    pub unsubscribe_url: Option<&'a str>,
    /// No person asked for this mail, so nothing should answer it (RFC 3834).
    pub automatic: bool,
    pub text: &'a Body,
    pub html: Option<&'a Body>,
}

impl Letter<'_> {
    pub fn compose(&self, values: &dyn Values) -> Vec<u8> {
        let mut out = Vec::with_capacity(2048 + self.text.size + self.html.map_or(0, Body::size));
        self.write_headers(&mut out);
        match self.html {
            None => self.text.write("plain", values, &mut out),
            Some(html) => {
                let _ = write!(out, "Content-Type: multipart/alternative; boundary=\"{ALTERNATIVE}\"\r\n");
                for (subtype, body) in [("plain", self.text), ("html", html)] {
                    let _ = write!(out, "\r\n--{ALTERNATIVE}\r\n");
                    body.write(subtype, values, &mut out);
                }
                let _ = write!(out, "\r\n--{ALTERNATIVE}--\r\n");
            }
        }
        out
    }

    fn write_headers(&self, out: &mut Vec<u8>) {
        header(out, "From", &addresses(std::slice::from_ref(self.from)));
        header(out, "To", &addresses(self.to));
        header(out, "Subject", &Text::new(one_line(self.subject)));
        header(out, "Date", &Date::new(self.date.seconds()));
        let _ = write!(out, "Message-ID: <{}@{}>\r\nMIME-Version: 1.0\r\n", self.id, self.from.address.domain());
        if let Some(url) = self.unsubscribe_url {
            // Never folded or encoded: receivers that meet either ignore the header.
            let _ = write!(out, "List-Unsubscribe: <{url}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n");
        }
        if self.automatic {
            out.extend_from_slice(b"Auto-Submitted: auto-generated\r\n");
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
