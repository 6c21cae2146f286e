//! Merge tags, and the markers that stand for them while a source is rendered.
//!
//! An issue is rendered once, so its tags can only be gaps: `{{ first_name }}`, perhaps with
//! `| default("there")`. Anything else in braces is refused with its line. Each tag is swapped for
//! a marker of letters and digits, which Markdown, the CSS inliner and the text converter all leave
//! alone, and the finished text is cut at the markers.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use regex::{Captures, Regex};

use super::stencil::{NoValues, Piece, Place, Slot, Stencil, Value};
use crate::text::{one_line, shortened};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?sx)
          \{%\s*raw\s*%\} (?<raw>.*?) \{%\s*endraw\s*%\}
        | \{\{ \s* (?:fields\.)? (?<name>\w+) \s*
          (?: \| \s* default \s* \( \s* (?: "(?<double>[^"\n]*)" | '(?<single>[^'\n]*)' ) \s* \) \s* )? \}\}
        | \{\{ | \{%"#,
    )
});

/// One that no client shows, so not one of Outlook's.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--[^\[<>].*?-->"));
static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern("z[0-9a-f]{12}n([0-9]+)z"));

/// The name under which a column or key is a merge field: `First Name` is `first_name`.
pub fn field_name(label: &str) -> String {
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// A subject or preheader as it reads for nobody in particular.
pub fn with_defaults(text: &str) -> String {
    let mut markers = Markers::new(text);
    let filled = markers.mark(text).map_or(text.into(), |marked| markers.plain_stencil(&marked).fill(&NoValues));
    filled.split_whitespace().collect::<Vec<_>>().join(" ").trim_matches([',', ' ']).into()
}

/// The slots of one rendering, each known by its marker.
pub struct Markers {
    prefix: String,
    /// Each with the line of its tag.
    slots: Vec<(Slot, usize)>,
}

impl Markers {
    /// Markers that do not occur in `source`, since they hold a piece of its hash.
    pub fn new(source: &str) -> Self {
        let prefix = format!("z{}n", hex::encode(&digest(&SHA256, source.as_bytes()).as_ref()[..6]));
        Self { prefix, slots: Vec::new() }
    }

    /// `source` with a marker for each tag.
    pub fn mark(&mut self, source: &str) -> Result<String, String> {
        let (mut marked, mut done, mut line) = (String::with_capacity(source.len()), 0, 1);
        let mut comments = COMMENT.find_iter(source).peekable();
        for tag in TAG.captures_iter(source) {
            let whole = tag.get_match();
            while comments.next_if(|comment| comment.end() <= whole.start()).is_some() {}
            marked += &source[done..whole.start()];
            line += source[done..whole.start()].matches('\n').count();
            if let Some(raw) = tag.name("raw") {
                marked += raw.as_str();
            } else if let Some(name) = tag.name("name") {
                let value = match field_name(name.as_str()) {
                    name if name == "unsubscribe_url" => Value::UnsubscribeUrl,
                    name => Value::Field(name),
                };
                let default = tag.name("double").or(tag.name("single")).map(|text| text.as_str().into());
                marked += &self.add_at(Slot { value, place: Place::Html, default }, line);
            } else if comments.peek().is_some_and(|comment| comment.start() < whole.start()) {
                // Templates explain themselves in comments, often with examples of other services' tags.
                marked += whole.as_str();
            } else {
                return Err(refusal(&source[whole.start()..], line));
            }
            line += whole.as_str().matches('\n').count();
            done = whole.end();
        }
        Ok(marked + &source[done..])
    }

    /// The marker of a new slot.
    pub fn add(&mut self, value: Value) -> String {
        self.add_at(Slot { value, place: Place::Html, default: None }, 0)
    }

    fn add_at(&mut self, slot: Slot, line: usize) -> String {
        self.slots.push((slot, line));
        format!("{}{}z", self.prefix, self.slots.len() - 1)
    }

    fn slot(&self, marker: &Captures<'_>) -> Option<&(Slot, usize)> {
        self.slots.get(marker[1].parse::<usize>().ok().filter(|_| marker[0].starts_with(&self.prefix))?)
    }

    /// Where the first marker in `text` starts.
    pub fn find(&self, text: &str) -> Option<usize> {
        text.find(&self.prefix)
    }

    pub fn holds(&self, text: &str, value: &Value) -> bool {
        MARKER.captures_iter(text).any(|marker| self.slot(&marker).is_some_and(|(slot, _)| slot.value == *value))
    }

    /// Refuses a tag in `text`, which is somewhere that no value could be made safe for.
    pub fn forbid(&self, text: &str, place: &str) -> Result<(), String> {
        match MARKER.captures_iter(text).find_map(|marker| self.slot(&marker)) {
            Some((_, line)) => Err(format!("line {line}: a merge tag cannot stand in {place}")),
            None => Ok(()),
        }
    }

    /// `url` with its markers swapped for ones that are escaped as parts of a URL.
    pub fn within_url(&mut self, url: &str) -> String {
        let swapped = MARKER.replace_all(url, |marker: &Captures<'_>| match self.slot(marker).cloned() {
            Some((slot, line)) => {
                let place = if marker.get_match().start() == 0 { Place::UrlStart } else { Place::UrlPart };
                self.add_at(Slot { place, ..slot }, line)
            }
            None => marker[0].into(),
        });
        swapped.into()
    }

    pub fn html_stencil(&self, html: &str) -> Stencil {
        self.cut(html, |place| place)
    }

    pub fn plain_stencil(&self, text: &str) -> Stencil {
        self.cut(text, |place| if place == Place::UrlPart { place } else { Place::Plain })
    }

    fn cut(&self, text: &str, place: impl Fn(Place) -> Place) -> Stencil {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for marker in MARKER.captures_iter(text) {
            if let Some((slot, _)) = self.slot(&marker) {
                pieces.push(Piece::Text(text[done..marker.get_match().start()].into()));
                pieces.push(Piece::Slot(Slot { place: place(slot.place), ..slot.clone() }));
                done = marker.get_match().end();
            }
        }
        pieces.push(Piece::Text(text[done..].into()));
        Stencil(pieces)
    }
}

fn refusal(rest: &str, line: usize) -> String {
    let tag = rest.split_inclusive("}}").next().and_then(|tag| tag.split_inclusive("%}").next()).unwrap_or(rest);
    format!(
        "line {line}: `{}` is not a merge tag. An issue is rendered once for all readers, so write \
         `{{{{ field }}}}` or `{{{{ field | default(\"text\") }}}}`, or put braces that are only text \
         between `{{% raw %}}` and `{{% endraw %}}`",
        one_line(&shortened(tag, 60)),
    )
}
