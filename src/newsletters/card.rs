//! The picture that a shared issue shows: its title on the newsletter's colour, 1200 by 630.
//!
//! The one embedded font covers Latin, Greek and Cyrillic. Letters that it lacks are left out, and a
//! title that is mostly such letters gives way to the newsletter's name.

use std::sync::Arc;

use anyhow::Context;
use askama::Template;
use resvg::usvg::{self, Font, FontData, FontKey, FontResolver};
use skrifa::MetadataProvider;
use skrifa::instance::{LocationRef, Size};

use crate::mail::Branding;

const TEXT_WIDTH: f32 = 1020.0;
/// Each size of type with the lines that there is room for, the largest first.
const SIZES: [(f32, usize); 4] = [(96.0, 2), (80.0, 3), (64.0, 4), (54.0, 5)];

#[derive(Template)]
#[template(path = "public/card.svg", escape = "html")]
struct Card<'a> {
    branding: &'a Branding,
    name: String,
    size: f32,
    /// Each with its baseline.
    lines: Vec<(String, f32)>,
}

struct Noto;

impl FontResolver for Noto {
    fn select_font(&self, _: &Font) -> Option<FontKey> {
        Some(FontKey(0))
    }

    fn select_fallback(&self, _: char, _: &Font, _: &[FontKey]) -> Option<FontKey> {
        None
    }

    fn load(&self, _: FontKey) -> Option<FontData> {
        Some(FontData { data: Arc::new(notosans::BOLD_TTF), index: 0 })
    }
}

pub fn draw(branding: &Branding, title: &str) -> anyhow::Result<Vec<u8>> {
    let font = skrifa::FontRef::new(notosans::BOLD_TTF)?;
    let (glyphs, metrics) = (font.charmap(), font.glyph_metrics(Size::new(100.0), LocationRef::default()));
    let advance = |c: char| Some(metrics.advance_width(glyphs.map(c)?)? / 100.0);
    let drawable = |text: &str| {
        let kept: String = text.chars().filter(|c| !c.is_control() && advance(*c).is_some()).collect();
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
        if letters(&kept) * 2 >= letters(text) { kept } else { String::new() }
    };
    let wrapped = |text: &str, size: f32| wrap(text, TEXT_WIDTH / size, |text| text.chars().filter_map(advance).sum());

    let (mut name, mut title) = (drawable(&branding.name), drawable(title));
    if title.trim().is_empty() {
        title = std::mem::take(&mut name);
    }
    let (size, most) = SIZES.into_iter().find(|(size, most)| wrapped(&title, *size).len() <= *most).unwrap_or(SIZES[3]);
    let lines = cut(wrapped(&title, size), most);
    let first_baseline = 385.0 - size * 1.2 * (lines.len() as f32 / 2.0 - 0.7);
    let lines =
        lines.into_iter().zip(0_u8..).map(|(line, at)| (line, first_baseline + f32::from(at) * size * 1.2)).collect();
    let svg = Card { branding, name: cut(wrapped(&name, 38.0), 1).concat(), size, lines }.to_string();

    let tree =
        usvg::Tree::from_str(&svg, &usvg::Options::default(), &usvg::Resolvers { font: &Noto, ..Default::default() })?;
    let mut picture = resvg::tiny_skia::Pixmap::new(1200, 630).context("no room for the card")?;
    resvg::render(&tree, Default::default(), &mut picture.as_mut());
    Ok(picture.encode_png()?)
}

/// Breaks between words, and within a word that is longer than a line.
fn wrap(text: &str, width: f32, measure: impl Fn(&str) -> f32) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if measure(&format!("{line} {word}")) <= width => *line += &format!(" {word}"),
            _ => {
                let mut line = String::new();
                for c in word.chars() {
                    if measure(&format!("{line}{c}")) > width {
                        lines.push(std::mem::take(&mut line));
                    }
                    line.push(c);
                }
                lines.push(line);
            }
        }
    }
    lines
}

fn cut(mut lines: Vec<String>, most: usize) -> Vec<String> {
    if lines.len() > most {
        lines.truncate(most);
        lines.last_mut().into_iter().for_each(|last| last.push('…'));
    }
    lines
}
