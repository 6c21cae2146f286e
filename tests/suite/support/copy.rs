//! A message as the relay got it, read by a parser that had no part in writing it.

use std::time::Instant;

use mail_parser::{Message, MessageParser};

#[derive(Clone)]
pub struct Copy {
    pub from: String,
    pub to: String,
    /// With the dot-stuffing undone.
    pub bytes: Vec<u8>,
    pub at: Instant,
    pub secure: bool,
}

impl Copy {
    pub fn parsed(&self) -> Message<'_> {
        MessageParser::default().parse(&self.bytes).unwrap()
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    pub fn subject(&self) -> String {
        self.parsed().subject().unwrap_or_default().into()
    }

    pub fn html(&self) -> String {
        self.parsed().body_html(0).unwrap().into()
    }

    pub fn text(&self) -> String {
        self.parsed().body_text(0).unwrap().replace("\r\n", "\n")
    }

    /// A header's value as it stands on the wire.
    pub fn header(&self, name: &str) -> Option<String> {
        self.parsed().headers().get(name).map(|header| String::from_utf8_lossy(header.raw_value()).trim().into())
    }

    pub fn unsubscribe_url(&self) -> String {
        self.header("List-Unsubscribe").unwrap().trim_matches(['<', '>']).into()
    }

    /// The values of one attribute throughout the HTML, comments included.
    pub fn attributes(&self, name: &str) -> Vec<String> {
        let html = self.html();
        let start = format!(" {name}=\"");
        let values = html.split(&start).skip(1).map(|rest| rest.split('"').next().unwrap());
        values.map(|value| htmlize::unescape_attribute(value).into()).collect()
    }
}
