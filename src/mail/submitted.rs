//! A message that a client wrote itself, and handed in over SMTP.
//!
//! Its body is left as it is, but for line ends. Of its headers, those that must not travel are
//! taken out, and a missing Date or Message-ID is added.

use mail_parser::{HeaderName, MessageParser, MessagePart, PartKind};

use super::{Address, Mailbox};
use crate::text::one_line;

const MAX_HEAD: usize = 256 * 1024;
/// Headers by which a client talks to this server.
pub const OURS: &str = "x-postrider-";

/// What the headers say.
#[derive(Default)]
pub struct Head {
    /// The first is the author. Any others are further authors, and the `Sender`.
    pub senders: Vec<Mailbox>,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    /// The rest of each name that starts with [`OURS`], in lower case, and its value.
    pub options: Vec<(String, String)>,
}

/// `bytes` with every line ended by CRLF. A bare CR or LF would be refused or mended on the way.
pub fn with_crlf(bytes: Vec<u8>) -> Vec<u8> {
    let is_paired = |at: usize| {
        if bytes[at] == b'\r' { bytes.get(at + 1) == Some(&b'\n') } else { at > 0 && bytes[at - 1] == b'\r' }
    };
    let mut bare = memchr::memchr2_iter(b'\r', b'\n', &bytes).filter(|at| !is_paired(*at)).peekable();
    if bare.peek().is_none() {
        return bytes;
    }
    let (mut mended, mut done) = (Vec::with_capacity(bytes.len() + 1024), 0);
    for at in bare {
        mended.extend_from_slice(&bytes[done..at]);
        mended.extend_from_slice(b"\r\n");
        done = at + 1;
    }
    mended.extend_from_slice(&bytes[done..]);
    mended
}

/// The head with its last line end, and the rest with the blank line.
fn split(message: &[u8]) -> (&[u8], &[u8]) {
    let blank_line = if message.starts_with(b"\r\n") {
        Some(0)
    } else {
        memchr::memmem::find(message, b"\r\n\r\n").map(|at| at + 2)
    };
    message.split_at(blank_line.unwrap_or(message.len()))
}

/// Each header's name in lower case, and its lines.
fn fields(head: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    let mut start = 0;
    let ends =
        memchr::memchr_iter(b'\n', head).map(|at| at + 1).filter(|end| !matches!(head.get(*end), Some(b' ' | b'\t')));
    ends.map(move |end| {
        let field = &head[std::mem::replace(&mut start, end)..end];
        let name = memchr::memchr(b':', field).map_or(&[][..], |colon| field[..colon].trim_ascii_end());
        (String::from_utf8_lossy(name).to_ascii_lowercase(), field)
    })
}

/// The names of a message's headers, in lower case.
pub fn header_names(message: &[u8]) -> impl Iterator<Item = String> {
    fields(split(message).0).map(|(name, _)| name)
}

/// Each header's name in lower case, and its value on one line.
pub fn headers(message: &[u8]) -> Vec<(String, String)> {
    let message = with_crlf(message[..message.len().min(MAX_HEAD)].into());
    let value =
        |field: &[u8]| one_line(String::from_utf8_lossy(field).split_once(':').unwrap_or_default().1.trim()).into();
    fields(split(&message).0).map(|(name, field)| (name, value(field))).collect()
}

pub fn has_header(message: &[u8], name: &str) -> bool {
    header_names(message).any(|has| has.eq_ignore_ascii_case(name))
}

impl Head {
    pub fn read(message: &[u8]) -> Result<Self, String> {
        let (head, _) = split(message);
        if head.len() > MAX_HEAD {
            return Err("its headers may have 256 KB".into());
        }
        // What one parser takes for a header and another for the body could hide a sender or a Bcc.
        let names: Vec<_> = fields(head).map(|(name, _)| name).collect();
        if names.iter().any(|name| !is_header_name(name)) {
            return Err("a line before the first blank one is not a header".into());
        }
        if let Some(repeated) =
            ["from", "sender"].iter().find(|one| names.iter().filter(|name| name == one).count() > 1)
        {
            return Err(format!("it has more than one {repeated} header"));
        }
        let Some(parsed) = MessageParser::default().parse_headers(head) else { return Ok(Self::default()) };
        let mailboxes = |name| {
            let lists = parsed.headers().all(name).filter_map(|header| header.value().as_address());
            lists.flat_map(|list| list.mailboxes()).map(|each| {
                let address: Address = each.address().unwrap_or_default().parse()?;
                let name = each.name().map(|name| one_line(name).chars().take(200).collect());
                Ok(Mailbox { name, address })
            })
        };
        let lenient = |name| mailboxes(name).filter_map(Result::<_, String>::ok).collect();
        let senders: Vec<_> =
            mailboxes(HeaderName::From).chain(mailboxes(HeaderName::Sender)).collect::<Result<_, _>>()?;
        if senders.len() < names.iter().filter(|name| *name == "from" || *name == "sender").count() {
            return Err("its From or Sender header has no address".into());
        }
        let options =
            headers(head).into_iter().filter_map(|(name, value)| Some((name.strip_prefix(OURS)?.into(), value)));
        Ok(Self {
            senders,
            to: lenient(HeaderName::To),
            cc: lenient(HeaderName::Cc),
            reply_to: lenient(HeaderName::ReplyTo),
            subject: one_line(parsed.subject().unwrap_or_default()).into(),
            options: options.collect(),
        })
    }
}

pub fn is_header_name(name: &str) -> bool {
    (1..=76).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':')
}

/// Whether a provider takes this header as an order: to use another identity, pool or recipient.
pub fn is_control_header(name: &str) -> bool {
    const STARTS: [&str; 10] =
        ["x-ses-", "x-smtpapi", "x-sg-", "x-mailgun-", "x-pm-", "x-mc-", "x-msys-api", "x-mj-", "x-sib-", "resend-"];
    STARTS.iter().any(|start| name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start)))
}

/// `message` without the headers that `unwanted` names in lower case, and with each of `defaults`
/// that it lacks.
pub fn rewritten(message: &[u8], unwanted: impl Fn(&str) -> bool, defaults: &[(&str, String)]) -> Vec<u8> {
    let (head, body) = split(message);
    let fields: Vec<_> = fields(head).filter(|(name, _)| !unwanted(name)).collect();
    let mut out = Vec::with_capacity(message.len() + 256);
    fields.iter().for_each(|(_, field)| out.extend_from_slice(field));
    for (name, value) in
        defaults.iter().filter(|(name, _)| fields.iter().all(|(has, _)| !has.eq_ignore_ascii_case(name)))
    {
        out.extend_from_slice(format!("{name}: {value}\r\n").as_bytes());
    }
    out.extend_from_slice(body);
    out
}

/// The HTML and the text of a whole message, to show it.
pub fn bodies(message: &[u8]) -> (Option<String>, Option<String>) {
    let Some(parsed) = MessageParser::default().parse(message) else { return (None, None) };
    let is_html = |part: &MessagePart| matches!(part.kind(), PartKind::Html);
    let html = parsed.html_body().find(is_html).and_then(|part| part.text());
    let text = parsed.text_body().find(|part| !is_html(part)).and_then(|part| part.text());
    (html.map(Into::into), text.map(Into::into))
}
