//! The plain-text twin of an HTML body.

use html2text::render::TextDecorator;

/// Wide enough that nothing is wrapped: clients wrap text themselves, and a break would spoil a URL.
const WIDTH: usize = 100_000;

/// The words of `html`, each link followed by where it leads. The HTML's depth must have been checked.
pub fn plain_text(html: &str) -> Result<String, String> {
    let config = html2text::config::with_decorator(Decorator::default()).raw_mode(true).allow_width_overflow();
    let text = config.string_from_read(html.as_bytes(), WIDTH).map_err(|error| error.to_string())?;
    // Layout tables leave runs of blank lines.
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|lines| !lines.is_empty());
    Ok(paragraphs.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n"))
}

#[derive(Clone, Default)]
struct Decorator {
    link: String,
}

type Nothing = (String, ());

impl TextDecorator for Decorator {
    type Annotation = ();

    fn decorate_link_start(&mut self, url: &str) -> Nothing {
        // The spaces keep the brackets out of what a client takes for the URL.
        self.link = if url.is_empty() || url.starts_with('#') { String::new() } else { format!(" ( {url} )") };
        Nothing::default()
    }

    fn decorate_link_end(&mut self) -> String {
        std::mem::take(&mut self.link)
    }

    fn decorate_em_start(&self) -> Nothing {
        Nothing::default()
    }

    fn decorate_em_end(&self) -> String {
        String::new()
    }

    fn decorate_strong_start(&self) -> Nothing {
        Nothing::default()
    }

    fn decorate_strong_end(&self) -> String {
        String::new()
    }

    fn decorate_strikeout_start(&self) -> Nothing {
        Nothing::default()
    }

    fn decorate_strikeout_end(&self) -> String {
        String::new()
    }

    fn decorate_code_start(&self) -> Nothing {
        Nothing::default()
    }

    fn decorate_code_end(&self) -> String {
        String::new()
    }

    fn decorate_preformat_first(&self) {}

    fn decorate_preformat_cont(&self) {}

    fn decorate_image(&mut self, _source: &str, description: &str) -> Nothing {
        (description.into(), ())
    }

    fn header_prefix(&self, _level: usize) -> String {
        String::new()
    }

    fn quote_prefix(&self) -> String {
        "> ".into()
    }

    fn unordered_item_prefix(&self) -> String {
        "- ".into()
    }

    fn ordered_item_prefix(&self, number: i64) -> String {
        format!("{number}. ")
    }

    fn make_subblock_decorator(&self) -> Self {
        Self::default()
    }
}
