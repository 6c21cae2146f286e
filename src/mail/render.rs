//! Renders an issue, once for all its readers.
//!
//! The same source and links always give the same rendition. Nothing is fetched or read from disk.

use pulldown_cmark::{Options, Parser};
use serde::{Deserialize, Serialize};

use super::layout::{Branding, Footer, Frame, Layout};
use super::links::Linker;
use super::merge::Markers;
use super::stencil::{Stencil, Value};
use super::text::plain_text;
use super::{css, nesting};
use crate::error::{Error, Result};
use crate::threads::Threads;

pub const MAX_SOURCE: usize = 2 * 1024 * 1024;
/// Inlining copies a rule to every element that it matches, so a small source can grow without end.
pub const MAX_RENDERED: usize = 8 * MAX_SOURCE;
/// Room for the libraries' recursion at the greatest depth allowed, even in a debug build.
const STACK: usize = 64 * 1024 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Format {
    Markdown,
    Html,
}

impl Format {
    /// The name of the field that holds such a source.
    pub fn field(self) -> &'static str {
        match self {
            Self::Markdown => "markdown",
            Self::Html => "html",
        }
    }
}

#[derive(Clone)]
pub struct Source {
    /// The organisation's, under the newsletter's name.
    pub branding: Branding,
    pub subject: String,
    /// What an inbox shows after the subject.
    pub preheader: Option<String>,
    pub format: Format,
    pub source: String,
}

/// What the URLs of the redirector and of the pixel start with. The reader's code follows each.
pub struct Links {
    pub click: String,
    pub open: String,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rendition {
    pub subject: Stencil,
    pub html: Stencil,
    pub text: Stencil,
    /// Where each tracked link leads. The first has the number 1.
    pub targets: Vec<Stencil>,
}

impl Rendition {
    /// The merge fields that have no default to fall back on.
    pub fn required_fields(&self) -> impl Iterator<Item = &str> {
        [&self.subject, &self.html].into_iter().chain(&self.targets).flat_map(Stencil::required_fields)
    }
}

/// Without `links` nothing is tracked. A fault in the source is an error that names its field and line.
pub async fn render(source: Source, links: Option<Links>) -> Result<Rendition> {
    if source.source.len() > MAX_SOURCE {
        return Err(Error::TooLarge(format!("{}: the source of an issue may have 2 MB", source.format.field())));
    }
    off_thread(move || render_now(&source, Medium::Mail(links.as_ref()))).await?
}

/// For a visitor, who has not subscribed: it is not tracked, and is given no unsubscribe link.
pub async fn render_for_web(source: Source) -> Result<Rendition> {
    off_thread(move || render_now(&source, Medium::Web)).await?
}

#[derive(Clone, Copy)]
enum Medium<'a> {
    Mail(Option<&'a Links>),
    Web,
}

/// Runs work on users' HTML on a thread that has the stack it needs.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static THREADS: Threads = Threads::with_stack("render", 8, STACK);
    THREADS.run(work).await
}

fn render_now(source: &Source, medium: Medium<'_>) -> Result<Rendition> {
    let preheader = source.preheader.as_deref().unwrap_or_default();
    let mut markers = Markers::new(&[&source.branding.name, &source.subject, preheader, &source.source].concat());
    let subject = markers.mark(&source.subject).map_err(|cause| Error::invalid("subject", cause))?;
    let preheader = markers.mark(preheader).map_err(|cause| Error::invalid("preheader", cause))?;
    let rendered =
        body(source, &preheader, medium, &mut markers).map_err(|cause| Error::invalid(source.format.field(), cause))?;
    Ok(Rendition { subject: markers.plain_stencil(&subject), ..rendered })
}

fn body(source: &Source, preheader: &str, medium: Medium<'_>, markers: &mut Markers) -> Result<Rendition, String> {
    let marked = markers.mark(&source.source)?;
    let unsubscribe_url = &markers.add(Value::UnsubscribeUrl);
    let code = markers.add(Value::TrackingCode);
    let branding = &source.branding;
    let (frame, links) = match medium {
        Medium::Mail(links) => (Frame::Issue { unsubscribe_url }, links),
        Medium::Web => (Frame::Web { signup_url: unsubscribe_url }, None),
    };

    let html = match source.format {
        Format::Html => marked,
        Format::Markdown => {
            let mut content = String::new();
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_FOOTNOTES;
            pulldown_cmark::html::push_html(&mut content, Parser::new_ext(&marked, options));
            Layout { branding, locale: &branding.locale, frame, content: &content }.to_string()
        }
    };
    nesting::check(&html)?;
    let html = css::inline(&html, MAX_RENDERED)?;

    let mut linker = Linker::new(markers, links.map(|links| format!("{}{code}/", links.click)));
    let mut html = linker.rewrite(&html)?;
    let targets = linker.into_targets();

    // The text leaves out comments and the head, so a link that is in it is one that readers can see.
    let mut text = plain_text(&html)?;
    if matches!(medium, Medium::Mail(_)) && !markers.holds(&text, &Value::UnsubscribeUrl) {
        let footer = Footer { branding, unsubscribe_url }.to_string();
        text = format!("{text}\n{}", plain_text(&footer)?);
        append_to_body(&mut html, &footer);
    }
    if let Some(links) = links {
        append_pixel(&mut html, links, &code);
    }
    // After the text was made, which would otherwise start with it.
    if !preheader.is_empty() {
        let hidden = "display:none;max-height:0;overflow:hidden;mso-hide:all";
        prepend_to(&mut html, "body", &format!(r#"<div style="{hidden}">{}</div>"#, htmlize::escape_text(preheader)));
    }

    Ok(Rendition {
        subject: Stencil::default(),
        html: markers.html_stencil(&html),
        text: markers.plain_stencil(&text),
        targets: targets.iter().map(|target| markers.plain_stencil(target)).collect(),
    })
}

/// Puts `fragment` first in the first `element` of rendered HTML.
pub fn prepend_to(html: &mut String, element: &str, fragment: &str) {
    let inside = html.find(&format!("<{element}")).and_then(|start| Some(start + html[start..].find('>')? + 1));
    html.insert_str(inside.unwrap_or(0), fragment);
}

fn append_to_body(html: &mut String, fragment: &str) {
    html.insert_str(html.rfind("</body>").unwrap_or(html.len()), fragment);
}

fn append_pixel(html: &mut String, links: &Links, code: &str) {
    let start = htmlize::escape_attribute(&links.open);
    append_to_body(
        html,
        &format!(r#"<img src="{start}{code}" width="1" height="1" alt="" style="display:block;border:0">"#),
    );
}

/// A message's finished HTML with tracked links and a pixel, and where each link leads.
pub fn track(html: &str, links: &Links) -> Result<(Stencil, Vec<String>), String> {
    let mut markers = Markers::new(html);
    let code = markers.add(Value::TrackingCode);
    let mut linker = Linker::new(&mut markers, Some(format!("{}{code}/", links.click)));
    let mut html = linker.rewrite(html)?;
    let targets = linker.into_targets();
    append_pixel(&mut html, links, &code);
    Ok((markers.html_stencil(&html), targets))
}
