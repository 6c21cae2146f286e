//! One pass over finished HTML that tracks its links and fits each merge tag to its place.
//!
//! Outlook reads the markup inside conditional comments, so the pass goes into those too. Only the
//! attributes that it has to change are rewritten; every other byte stays.

use std::cell::RefCell;
use std::collections::HashMap;

use lol_html::html_content::Element;
use lol_html::{RewriteStrSettings, doc_comments, element, rewrite_str, text};

use super::merge::Markers;
use super::stencil::{Value, is_web_url};

const URL_ATTRIBUTES: [&str; 5] = ["href", "src", "background", "action", "poster"];
/// Elements whose `href` is loaded or used as a base, and never clicked.
const NOT_LINKS: [&str; 4] = ["link", "base", "image", "use"];

/// Rewrites the links of one rendering.
pub struct Linker<'a> {
    markers: &'a mut Markers,
    /// What a tracked link starts with, or `None` to leave links as they are.
    redirector: Option<String>,
    /// Each tracked target, with markers. Its link's number is its position plus one.
    targets: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl<'a> Linker<'a> {
    pub fn new(markers: &'a mut Markers, redirector: Option<String>) -> Self {
        Self { markers, redirector, targets: Vec::new(), numbers: HashMap::new() }
    }

    pub fn into_targets(self) -> Vec<String> {
        self.targets
    }

    pub fn rewrite(&mut self, html: &str) -> Result<String, String> {
        self.rewrite_within(html, true)
    }

    fn rewrite_within(&mut self, html: &str, enter_comments: bool) -> Result<String, String> {
        let this = RefCell::new(self);
        let mut code = String::new();
        let settings = RewriteStrSettings::new()
            .with_strict(false)
            .append_element_content_handler(element!("*", |element| Ok(this.borrow_mut().element(element)?)))
            .append_element_content_handler(text!("style, script", |chunk| {
                code += chunk.as_str();
                Ok(())
            }))
            .append_document_content_handler(doc_comments!(|comment| {
                let inside = comment.text();
                if enter_comments && inside.starts_with("[if") {
                    let rewritten = this.borrow_mut().rewrite_within(&inside, false)?;
                    if rewritten != inside {
                        comment.set_text(&rewritten)?;
                    }
                }
                Ok(())
            }));
        let rewritten = rewrite_str(html, settings).map_err(|error| error.to_string())?;
        this.borrow().markers.forbid(&code, "a stylesheet or a script")?;
        Ok(rewritten)
    }

    fn element(&mut self, element: &mut Element<'_, '_>) -> Result<(), String> {
        let tag = element.tag_name();
        self.markers.forbid(&tag, "an element's name")?;
        let attributes: Vec<_> = element.attributes().iter().map(|each| (each.name(), each.value())).collect();
        for (name, value) in attributes {
            self.markers.forbid(&name, "an attribute's name")?;
            if name == "style" || name == "srcdoc" || name.starts_with("on") {
                self.markers.forbid(&value, &format!("the attribute `{name}`"))?;
            }
            let decoded = htmlize::unescape_attribute(&value);
            let mut new = None;
            if URL_ATTRIBUTES.contains(&name.as_str()) {
                let clicked = name == "href" && !NOT_LINKS.contains(&tag.as_str());
                new = self.url(decoded.trim(), clicked);
            }
            // Setting an attribute quotes it, which one with a marker has to be.
            if let Some(new) = new.or_else(|| self.markers.find(&decoded).map(|_| decoded.to_string())) {
                element.set_attribute(&name, &htmlize::escape_attribute(new)).map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }

    /// What `url` becomes, if it changes.
    fn url(&mut self, url: &str, clicked: bool) -> Option<String> {
        let first_marker = self.markers.find(url);
        // A redirect to a host that a reader's data names would be an open one.
        let host_is_fixed = first_marker.is_none_or(|at| url[..at].splitn(3, '/').last().is_some_and(ends_host));
        let tracked = clicked && is_web_url(url) && host_is_fixed && !self.markers.holds(url, &Value::UnsubscribeUrl);
        match self.redirector.clone().filter(|_| tracked) {
            Some(redirector) => {
                let number = *self.numbers.entry(url.into()).or_insert_with(|| {
                    self.targets.push(self.markers.within_url(url));
                    self.targets.len()
                });
                Some(format!("{redirector}{number}"))
            }
            None => first_marker.map(|_| self.markers.within_url(url)),
        }
    }
}

fn ends_host(after_scheme: &str) -> bool {
    after_scheme.contains(['/', '?', '#'])
}
