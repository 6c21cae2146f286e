//! Moves a stylesheet into `style` attributes, where every mail client reads it.
//!
//! The sheet stays as well, for the rules that cannot be inlined: media queries and `:hover`. An
//! inlined declaration would beat those, and dark mode would get a dark background under dark text.
//! So a conditional declaration is made `!important` if its property is one that gets inlined.

use std::collections::HashSet;
use std::io;

use css_inline::CSSInliner;
use cssparser::{Delimiter, ParseError, Parser, Token};
use lol_html::html_content::ContentType;
use lol_html::{RewriteStrSettings, rewrite_str, text};

/// Inlines the sheets of `html`, or gives up once the result has passed `most` bytes.
pub fn inline(html: &str, most: usize) -> Result<String, String> {
    let mut sheets = String::new();
    edit_sheets(html, |sheet| {
        sheets += sheet;
        Ok(sheet.into())
    })?;
    let plain = declarations(&sheets).into_iter().filter(|declaration| !declaration.conditional);
    let inlined: HashSet<_> = plain.map(|declaration| declaration.family).collect();

    let inliner = CSSInliner::options().load_remote_stylesheets(false).keep_style_tags(true).keep_link_tags(true);
    let mut output = Capped { bytes: Vec::new(), most };
    inliner.build().inline_to(html, &mut output).map_err(|error| format!("its CSS cannot be inlined: {error}"))?;
    let output = edit_sheets(&String::from_utf8_lossy(&output.bytes), |sheet| Ok(strengthen(sheet, &inlined)))?;

    // The inliner shortens every doctype to `html`, which would switch clients to another layout mode.
    Ok(match (doctype(html), doctype(&output)) {
        (Some(original), Some(shortened)) => output.replacen(shortened, original, 1),
        _ => output,
    })
}

struct Capped {
    bytes: Vec<u8>,
    most: usize,
}

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.most {
            return Err(io::Error::other(format!("the result would have more than {} MB", self.most >> 20)));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn doctype(html: &str) -> Option<&str> {
    let head = &html[..html.floor_char_boundary(2048)];
    let start = head.to_ascii_lowercase().find("<!doctype")?;
    head[start..].split_inclusive('>').next()
}

/// `html` with the text of each `<style>` put through `edit`.
fn edit_sheets(html: &str, mut edit: impl FnMut(&str) -> Result<String, String>) -> Result<String, String> {
    let mut sheet = String::new();
    let handler = text!("style", |chunk| {
        sheet += chunk.as_str();
        if chunk.last_in_text_node() {
            chunk.replace(&edit(&std::mem::take(&mut sheet))?, ContentType::Html);
        } else {
            chunk.remove();
        }
        Ok(())
    });
    let settings = RewriteStrSettings::new().with_strict(false).append_element_content_handler(handler);
    rewrite_str(html, settings).map_err(|error| error.to_string())
}

fn strengthen(sheet: &str, inlined: &HashSet<String>) -> String {
    let (mut strengthened, mut done) = (String::new(), 0);
    for declaration in declarations(sheet) {
        if declaration.conditional && !declaration.important && inlined.contains(&declaration.family) {
            strengthened += &sheet[done..declaration.end];
            strengthened += " !important";
            done = declaration.end;
        }
    }
    strengthened + &sheet[done..]
}

struct Declaration {
    /// `background` for `background-color` too, since the one overrides the other.
    family: String,
    conditional: bool,
    important: bool,
    /// Where its value ends in the sheet.
    end: usize,
}

fn declarations(sheet: &str) -> Vec<Declaration> {
    let mut found = Vec::new();
    read_rules(&mut Parser::new(sheet), false, &mut found);
    found
}

fn read_rules(parser: &mut Parser<'_>, conditional: bool, found: &mut Vec<Declaration>) {
    const STATES: [&str; 5] = ["hover", "focus", "active", "visited", "checked"];
    let (mut at_rule, mut stateful, mut after_colon) = (None, false, false);
    while let Ok(token) = parser.next().cloned() {
        match &token {
            Token::AtKeyword(name) => at_rule = Some(name.to_ascii_lowercase()),
            Token::Ident(name) if after_colon => stateful |= STATES.contains(&name.as_ref()),
            Token::Semicolon => at_rule = None,
            Token::CurlyBracketBlock => {
                let _ = parser.parse_nested_block(|block| {
                    match at_rule.take().as_deref() {
                        Some("media" | "supports") => read_rules(block, true, found),
                        Some(_) => {}
                        None => read_declarations(block, conditional || stateful, found),
                    }
                    Ok::<_, ParseError<()>>(())
                });
                stateful = false;
            }
            _ => {}
        }
        after_colon = token == Token::Colon;
    }
}

fn read_declarations(block: &mut Parser<'_>, conditional: bool, found: &mut Vec<Declaration>) {
    while !block.is_exhausted() {
        let _ = block.parse_until_after(Delimiter::Semicolon, |declaration| {
            let name = declaration.expect_ident()?.to_ascii_lowercase();
            declaration.expect_colon()?;
            let mut important = false;
            while let Ok(token) = declaration.next() {
                important |= *token == Token::Delim('!');
            }
            let family = name.trim_start_matches('-').split('-').next().unwrap_or_default();
            // `max-width` and `max-height` do not override each other.
            let family = if matches!(family, "max" | "min" | "text") { &name } else { family }.into();
            found.push(Declaration { family, conditional, important, end: declaration.position().byte_index() });
            Ok::<_, ParseError<()>>(())
        });
    }
}
