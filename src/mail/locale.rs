//! Languages, and the server's own words in each that it speaks.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A language tag such as `cs` or `cs-CZ`, in that spelling.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[sqlx(transparent)]
#[schema(example = "cs-CZ")]
pub struct Locale(String);

type Words = HashMap<String, String>;

/// English comes first, and stands in for any other language.
static SPOKEN: LazyLock<[(&str, Words); 3]> = LazyLock::new(|| {
    let files = [
        ("en", include_str!("../../templates/words/en.toml")),
        ("de", include_str!("../../templates/words/de.toml")),
        ("cs", include_str!("../../templates/words/cs.toml")),
    ];
    files.map(|(language, text)| (language, toml::from_str(text).expect("the words are constants")))
});

impl Locale {
    /// The languages that the server has words in.
    pub fn spoken() -> impl Iterator<Item = Self> {
        SPOKEN.iter().map(|(language, _)| Self((*language).into()))
    }

    pub fn is_spoken(&self) -> bool {
        SPOKEN.iter().any(|(language, _)| self.widening().any(|tag| tag == *language))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// This locale, and then each that is less exact: `cs-CZ`, `cs`.
    pub fn widening(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |tag| Some(tag.rsplit_once('-')?.0))
    }

    /// The server's words for `key`.
    pub fn word<'a>(&self, key: &'a str) -> &'a str {
        let own = SPOKEN.iter().filter(|(language, _)| self.widening().any(|tag| tag == *language));
        own.chain(&SPOKEN[..1]).find_map(|(_, words)| words.get(key)).map_or(key, String::as_str)
    }

    /// The words for `key`, with `value` where they have `{}`.
    pub fn say(&self, key: impl AsRef<str>, value: impl AsRef<str>) -> String {
        self.word(key.as_ref()).replace("{}", value.as_ref())
    }
}

impl Default for Locale {
    fn default() -> Self {
        Self("en".into())
    }
}

impl TryFrom<String> for Locale {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts = text.trim().split(['-', '_']).enumerate().map(|(at, part)| match (at, part.len()) {
            _ if !part.bytes().all(|byte| byte.is_ascii_alphanumeric()) => None,
            (0, 2..=3) => Some(part.to_ascii_lowercase()),
            (1..=3, 2) => Some(part.to_ascii_uppercase()),
            (1..=3, 3..=8) => Some(part[..1].to_ascii_uppercase() + &part[1..].to_ascii_lowercase()),
            _ => None,
        });
        parts
            .collect::<Option<Vec<_>>>()
            .map(|parts| Self(parts.join("-")))
            .ok_or("must be a language tag such as en or cs-CZ")
    }
}
