//! Addresses that are safe to put in an SMTP command or a header.

use std::fmt;
use std::str::FromStr;

use email_address::{EmailAddress, Options};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use crate::text::shortened;

/// RFC 5321 allows a path of 256 octets, with its angle brackets.
const MAX_ADDRESS: usize = 254;
const MAX_NAME: usize = 200;

/// `local@domain`, with the domain in lower-case ASCII and the local part as it was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[sqlx(transparent)]
#[schema(example = "reader@example.org")]
pub struct Address(String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Who this is: two spellings of one person's address have the same key.
    pub fn key(&self) -> String {
        self.0.to_lowercase()
    }

    pub fn domain(&self) -> &str {
        self.0.rsplit('@').next().unwrap_or_default()
    }

    /// Whether this person's address, in any spelling, stands in `text` as a word of its own.
    pub fn is_named_in(&self, text: &str) -> bool {
        let key = self.key();
        let words = text.split(|c: char| !(c.is_alphanumeric() || "@.+-_".contains(c) || key.contains(c)));
        words.filter_map(|word| Self::parse(word.trim_matches('.')).ok()).any(|named| named.key() == key)
    }

    /// For SQL's `LOWER(text) LIKE`, to narrow a search: it fits every text that [`Self::is_named_in`], and others.
    /// The domain may be spelled in Unicode, and SQLite lowers only ASCII.
    pub fn loose_pattern(&self) -> String {
        let key = self.key();
        let local = key.rsplit_once('@').map_or("", |(local, _)| local);
        format!("%{}@%", local.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (local, domain) = text.rsplit_once('@').ok_or("it has no @")?;
        if text.contains(|c: char| c.is_control() || (c.is_whitespace() && c != ' ')) {
            return Err("it holds a line break or another invisible character".into());
        }
        if local.is_empty() {
            return Err("nothing comes before the @".into());
        }
        let domain = idna::domain_to_ascii_strict(domain).map_err(|_| "what follows the @ is not a domain name")?;
        if !domain.rsplit_once('.').is_some_and(|(_, ending)| ending.contains(char::is_alphabetic)) {
            return Err("its domain has no ending such as .com".into());
        }
        let address = format!("{local}@{domain}");
        if address.len() > MAX_ADDRESS {
            return Err(format!("it is longer than {MAX_ADDRESS} bytes"));
        }
        let options = Options::default().without_display_text().without_domain_literal();
        match EmailAddress::parse_with_options(&address, options) {
            Ok(_) => Ok(Self(address)),
            Err(_) if local.len() > 64 => Err("the part before the @ is longer than 64 bytes".into()),
            Err(_) => Err("the part before the @ has a character or a dot where none may be".into()),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim_matches([' ', '\t']))
            .map_err(|cause| format!("{:?} is not an e-mail address: {cause}", shortened(text, 100)))
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An address, and perhaps the name to show with it: `The Shop <shop@example.com>`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: Address,
}

impl From<Address> for Mailbox {
    fn from(address: Address) -> Self {
        Self { name: None, address }
    }
}

impl FromStr for Mailbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, address)) = text.trim_end_matches(' ').strip_suffix('>').and_then(split_at_bracket) else {
            return text.parse::<Address>().map(Self::from);
        };
        let is_one_line = !name.contains(char::is_control);
        let name = match name.trim().strip_circumfix('"', '"') {
            Some(quoted) => unquote(quoted),
            // Otherwise `a@example.com, B <b@example.com>` would quietly go to the second alone.
            None if name.contains('>') || (name.contains('@') && name.contains([',', ';'])) => {
                return Err(format!("{:?} is more than one address", shortened(text, 100)));
            }
            None => name.trim().into(),
        };
        // Measured without its quotes, or a name that gains them when it is stored could not be read again.
        if !is_one_line || name.chars().count() > MAX_NAME {
            return Err(format!("the name before an address must be one line of at most {MAX_NAME} characters"));
        }
        Ok(Self { name: Some(name).filter(|name| !name.is_empty()), address: address.parse()? })
    }
}

/// Splits at the last `<` that is not between quotes.
fn split_at_bracket(text: &str) -> Option<(&str, &str)> {
    let (mut quoted, mut escaped, mut bracket) = (false, false, None);
    for (at, c) in text.char_indices() {
        match c {
            '"' if !escaped => quoted = !quoted,
            '<' if !quoted => bracket = Some(at),
            _ => {}
        }
        escaped = c == '\\' && !escaped;
    }
    bracket.map(|at| (&text[..at], &text[at + 1..]))
}

fn unquote(quoted: &str) -> String {
    let mut chars = quoted.chars();
    std::iter::from_fn(|| chars.next().map(|c| if c == '\\' { chars.next().unwrap_or(c) } else { c })).collect()
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            None => self.address.fmt(f),
            Some(name) if name.contains(['"', '\\', '<', '>', '@', ',', ';']) || name.trim() != name => {
                write!(f, "\"{}\" <{}>", name.replace('\\', "\\\\").replace('"', "\\\""), self.address)
            }
            Some(name) => write!(f, "{name} <{}>", self.address),
        }
    }
}

impl TryFrom<String> for Mailbox {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Mailbox> for String {
    fn from(mailbox: Mailbox) -> Self {
        mailbox.to_string()
    }
}

impl utoipa::PartialSchema for Mailbox {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(Type::String).examples(["The Shop <shop@example.com>"]).into()
    }
}

impl utoipa::ToSchema for Mailbox {}
