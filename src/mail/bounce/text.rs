//! The small pieces of text that every form of notice is made of: header fields and addresses.
//!
//! Nothing here is strict, because notices break every rule of syntax that there is.

use std::sync::LazyLock;

use regex::Regex;

const MAX_LINE: usize = 1000;
const MAX_FIELDS: usize = 2000;
/// RFC 5321's longest path, without its brackets.
const MAX_ADDRESS: usize = 254;

/// Names in lower case, with their unfolded values.
pub type Fields = Vec<(String, String)>;

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    // A letter outside ASCII may be part of the address, or of a sentence that has no spaces.
    pattern(r"[a-z0-9_][a-z0-9_.+=&%/'#~$!-]*@[a-z0-9][a-z0-9_.-]*[a-z0-9]")
});

/// Compiles a pattern that ignores case.
pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){}", with_ascii_classes(source))).expect("the pattern is a constant")
}

/// Compiles a pattern that fits wherever one of the `choices` does.
pub fn any_of(choices: &[&str]) -> Regex {
    let choices: Vec<_> = choices.iter().map(|choice| format!("(?:{choice})")).collect();
    pattern(&choices.join("|"))
}

/// A Unicode word boundary takes the fast engine out of play on any text that is not ASCII, and the
/// other Unicode classes are slow to compile.
pub fn with_ascii_classes(source: &str) -> String {
    source.replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]").replace(r"\w", "[0-9a-z_]")
}

/// The name and the value, if the line starts a field.
pub fn split_field(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(':')?;
    let name = name.trim_end();
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    (is_name && !value.starts_with("//")).then(|| (name, value.trim()))
}

/// The fields of a header. A line that starts none continues the one before, even if it is not
/// indented. The whole may be indented, or quoted with `>`.
pub fn fields(header: &str) -> Fields {
    let mut fields = Fields::new();
    let mut margin = None;
    for line in header.lines() {
        let bare = line.trim_start_matches([' ', '\t', '>', '|']);
        let indent = line.len() - bare.len();
        match (split_field(bare).filter(|_| indent <= margin.unwrap_or(indent)), fields.last_mut()) {
            (Some((name, value)), _) => {
                if fields.len() == MAX_FIELDS {
                    break;
                }
                margin = Some(indent);
                fields.push((name.to_ascii_lowercase(), value.to_owned()));
            }
            (None, Some((_, value))) if !bare.is_empty() => {
                value.push_str(if value.is_empty() { "" } else { " " });
                value.push_str(bare.trim_end());
            }
            (None, _) => {}
        }
    }
    fields
}

/// The value of the first field of that name, or the empty string.
pub fn value<'a>(fields: &'a [(String, String)], name: &str) -> &'a str {
    fields.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
}

/// The ASCII addresses in running text.
pub fn addresses(text: &str) -> impl Iterator<Item = &str> {
    // Sendmail puts an ellipsis between an address and its error, and Exchange a label in front.
    let found = ADDRESS.find_iter(text).filter_map(|found| found.as_str().split("..").next());
    let found = found.map(|address| address.trim_prefix("SMTP="));
    found.filter(|address| address.contains('@') && address.len() <= MAX_ADDRESS)
}

/// The address in a field that holds one, which may be an international one.
pub fn address(value: &str) -> Option<String> {
    let mut words = value.split(|c: char| c.is_whitespace() || c.is_control() || "<>;,()".contains(c));
    let word = words.find(|word| word.contains('@') && word.len() <= MAX_ADDRESS)?;
    Some(addresses(word).next().filter(|_| word.is_ascii()).unwrap_or(word).to_owned())
}

/// At most the first `bytes` of a text.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(MAX_LINE).collect()
}
