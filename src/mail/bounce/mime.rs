//! Cuts a mail into its MIME parts, in one pass and without a tree.
//!
//! Bounces often declare the wrong boundary or none, and a strict parser then sees one lump of
//! undecoded text. So whatever looks like a boundary and has a Content header after it cuts as well.
//! An attached message is never descended into; [`Part::is_own`] tells its parts from the mail's.

use std::sync::LazyLock;

use mail_parser::decoders::charsets;
use mail_parser::{Encoding, HeaderForm, html_to_text};
use regex::Regex;

use super::text::{Fields, fields, pattern, split_field, value};

const MAX_BYTES: usize = 1_000_000;
/// Each level of nesting takes one.
const MAX_BOUNDARIES: usize = 16;
/// A notice comes to the point long before this.
const MAX_DECODED: usize = 128 * 1024;

static BOUNDARY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"boundary *= *(?:"([^"]{1,200})"|([^\s;"]{1,200}))"#));
static CHARSET: LazyLock<Regex> = LazyLock::new(|| pattern(r#"charset *= *"?([a-z0-9_-]+)"#));
static BLOCK_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"</(div|tr|li|h[1-6]|pre)>"));

pub struct Part<'a> {
    pub header: Fields,
    /// In lower case, without parameters.
    pub media_type: String,
    /// It follows a boundary of the notice, and so is not from inside a returned message.
    pub is_own: bool,
    /// Its header is that of a mail, which was attached with no MIME header to say so.
    pub is_message: bool,
    body: &'a [u8],
}

pub struct Parts<'a> {
    rest: Option<&'a [u8]>,
    boundaries: Vec<Vec<u8>>,
    /// The line before `rest`, without its dashes.
    cut: Option<&'a [u8]>,
}

/// The start of a mail, with LF for every kind of line end, and without an mbox From line.
pub fn tidy(mail: &[u8]) -> Vec<u8> {
    let mail = mail[..mail.len().min(MAX_BYTES)].trim_ascii_start();
    let line_end = if mail.contains(&b'\n') { None } else { Some(b'\n') };
    let mail: Vec<_> = mail.iter().filter_map(|&byte| if byte == b'\r' { line_end } else { Some(byte) }).collect();
    if mail.starts_with(b"From ") || mail.starts_with(b">From ") { split_line(&mail).1.to_vec() } else { mail }
}

impl<'a> Parts<'a> {
    pub fn new(mail: &'a [u8]) -> Self {
        Self { rest: Some(mail), boundaries: Vec::new(), cut: None }
    }

    /// The next part; the first is the mail itself. Once a returned message has begun, new boundaries
    /// are taken to be that message's.
    pub fn next(&mut self, has_quote_begun: bool) -> Option<Part<'a>> {
        let (header, rest) = split_header(self.rest?);
        let header = String::from_utf8_lossy(header);
        if let Some(cut) = self.cut.filter(|_| !has_quote_begun) {
            self.adopt(cut);
        }
        let is_own = self.cut.is_none_or(|cut| self.knows(cut));
        let boundary = BOUNDARY.captures(&header);
        let header = fields(&header);
        let is_message = self.cut.is_some() && ["from", "to"].iter().all(|name| !value(&header, name).is_empty());
        if let Some(found) = boundary.filter(|_| is_own && !is_message && !has_quote_begun) {
            self.adopt(found.get(1).or(found.get(2)).map_or("", |boundary| boundary.as_str()).as_bytes());
        }
        let media_type = value(&header, "content-type").split([';', ' ']).next().unwrap_or_default().to_lowercase();
        Some(Part { header, media_type, is_own, is_message, body: self.take_body(rest) })
    }

    fn take_body(&mut self, body: &'a [u8]) -> &'a [u8] {
        let mut rest = body;
        while !rest.is_empty() {
            let (line, after) = split_line(rest);
            if let Some(cut) = line.trim_ascii().strip_prefix(b"--") {
                let has_header = after.get(..8).is_some_and(|name| name.eq_ignore_ascii_case(b"content-"));
                if self.knows(cut) || (has_header && !cut.contains(&b' ')) {
                    (self.rest, self.cut) = (Some(after), Some(cut));
                    return &body[..body.len() - rest.len()];
                }
            }
            rest = after;
        }
        self.rest = None;
        body
    }

    fn knows(&self, cut: &[u8]) -> bool {
        self.boundaries.iter().any(|known| matches!(cut.strip_prefix(known.as_slice()), Some(b"" | b"--")))
    }

    fn adopt(&mut self, boundary: &[u8]) {
        if self.boundaries.len() < MAX_BOUNDARIES && !self.knows(boundary) {
            self.boundaries.push(boundary.to_vec());
        }
    }
}

impl Part<'_> {
    /// The start of the body as plain text.
    pub fn text(&self) -> String {
        let body = &self.body[..self.body.len().min(MAX_DECODED)];
        let declared = CHARSET.captures(value(&self.header, "content-type")).and_then(|found| found.get(1));
        // The bytes are a better witness than the label.
        let charset = match declared {
            _ if memchr::memmem::find(body, b"\x1b$B").is_some() => "iso-2022-jp",
            Some(charset) if body.is_ascii() || str::from_utf8(body).is_err() => charset.as_str(),
            _ => "utf-8",
        };
        let encoding = match value(&self.header, "content-transfer-encoding").to_ascii_lowercase() {
            name if name.starts_with("base64") => Encoding::Base64,
            name if name.starts_with("quoted-printable") => Encoding::QuotedPrintable,
            _ => Encoding::None,
        };
        // Some notices name an encoding that they do not use.
        let decoded = match encoding.decode_checked(body) {
            (_, true) if encoding == Encoding::Base64 && body.contains(&b' ') => body.into(),
            (decoded, _) => decoded,
        };
        let text = charsets::decode(charset.as_bytes(), &decoded).replace('\r', "");
        match self.media_type.as_str() {
            "text/html" => html_to_text(&BLOCK_END.replace_all(&text, "<br>")),
            _ => text,
        }
    }
}

/// A header value with its encoded words decoded.
pub fn decoded(value: &str) -> String {
    HeaderForm::Text.parse(value.as_bytes()).value().as_text().unwrap_or(value).trim().to_owned()
}

fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', text).map_or((text, &[]), |end| (&text[..end], &text[end + 1..]))
}

fn split_header(part: &[u8]) -> (&[u8], &[u8]) {
    if split_field(&String::from_utf8_lossy(split_line(part).0)).is_none() {
        return (&[], part);
    }
    memchr::memmem::find(part, b"\n\n").map_or((part, &[]), |end| (&part[..end], &part[end + 2..]))
}
