//! A reader's tags.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::text::one_line;

const MAX_TAGS: usize = 200;

/// In lower case, so that `VIP` and `vip` are one. Stored with a line break before and after each,
/// which lets a query look for one as plain text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(value_type = Vec<String>)]
pub struct Tags(BTreeSet<String>);

fn normal(tag: &str) -> String {
    one_line(tag).trim().to_lowercase()
}

impl Tags {
    /// What the stored form holds if it has this tag.
    pub fn needle(tag: &str) -> String {
        format!("\n{}\n", normal(tag))
    }

    pub fn extend(&mut self, tags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), String> {
        self.0.extend(tags.into_iter().map(|tag| normal(tag.as_ref())).filter(|tag| !tag.is_empty()));
        let fits = self.0.len() <= MAX_TAGS && self.0.iter().all(|tag| tag.chars().count() <= 100);
        fits.ok_or(format!("a reader may have {MAX_TAGS} tags, each of 100 characters"))
    }

    pub fn remove(&mut self, tags: &[String]) {
        tags.iter().for_each(|tag| drop(self.0.take(&normal(tag))));
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn stored(&self) -> String {
        if self.0.is_empty() { String::new() } else { format!("\n{}\n", self.iter().collect::<Vec<_>>().join("\n")) }
    }
}

impl From<String> for Tags {
    fn from(stored: String) -> Self {
        Self(stored.split('\n').filter(|tag| !tag.is_empty()).map(String::from).collect())
    }
}
