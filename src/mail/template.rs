//! Renders a message's template, which unlike an issue may have conditions and loops.
//!
//! Values are escaped in HTML, and one that is missing is an error that names it. Fuel bounds the
//! time and memory that a template can take.

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::layout::{Branding, Frame, Layout};
use super::render::{MAX_RENDERED, MAX_SOURCE};
use super::text::plain_text;
use super::{Locale, css, nesting};
use crate::text::{grouped, one_line, shortened};

/// About 30 MB and a tenth of a second at most; enough for a table of several thousand rows.
const FUEL: u64 = 500_000;

pub type Data = Map<String, Value>;

/// The three texts of a template, or of what it renders to.
#[derive(Debug, Clone, Default, Serialize, Deserialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Texts {
    pub subject: String,
    pub html: String,
    /// Made from the HTML unless given.
    pub text: Option<String>,
}

/// What a body is set in.
pub struct Dress {
    pub branding: Branding,
    pub locale: Locale,
    pub frame: Frame<'static>,
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.add_filter("grouped", |count: i64, separator: Option<&str>| {
        grouped(count).replace(',', separator.unwrap_or(","))
    });
    // `{% if coupon %}` may ask after a value that is not there; `{{ coupon }}` may not.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment.set_auto_escape_callback(|name| if name == "html" { AutoEscape::Html } else { AutoEscape::None });
    environment
}

fn explain(error: &minijinja::Error, source: &str) -> String {
    let line = error.line().unwrap_or(1);
    let culprit = shortened(error.range().and_then(|range| source.get(range)).unwrap_or_default(), 80);
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it takes too long to render; does a loop run without end?".into(),
        (ErrorKind::UndefinedError, None) => format!("line {line}: `{culprit}` has no value"),
        (kind, detail) => format!("line {line}: {}", detail.map_or(kind.to_string(), String::from)),
    }
}

impl Texts {
    fn named(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [("subject", Some(&self.subject)), ("html", Some(&self.html)), ("text", self.text.as_ref())]
            .into_iter()
            .filter_map(|(name, source)| Some((name, source?.as_str())))
    }

    /// Checks a template's size and syntax. The error has the name of the text at fault.
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        let environment = environment();
        for (name, source) in self.named() {
            if source.len() > MAX_SOURCE {
                return Err((name, "the source of a template may have 2 MB".into()));
            }
            environment.template_from_named_str(name, source).map_err(|error| (name, explain(&error, source)))?;
        }
        nesting::check(&self.html).map_err(|cause| ("html", cause))
    }

    /// Fills a template. It needs the stack that [`super::off_thread`] gives.
    pub fn render(&self, data: &Data, dress: &Dress) -> Result<Self, String> {
        let mut data = Value::Object(data.clone());
        data["organisation"] = serde_json::json!(dress.branding);
        if let Frame::Marketing { unsubscribe_url } = dress.frame {
            data["unsubscribe_url"] = unsubscribe_url.into();
        }
        drop_nulls(&mut data);
        let (environment, data) = (environment(), minijinja::Value::from(Serde(&data)));
        let filled = self.named().map(|(name, source)| {
            environment
                .render_named_str(name, source, data.clone())
                .map_err(|error| format!("{name}, {}", explain(&error, source)))
        });
        let mut filled = filled.collect::<Result<Vec<_>, _>>()?.into_iter();
        let subject = shortened(one_line(&filled.next().unwrap_or_default()).trim(), 997).into();
        Self { subject, html: filled.next().unwrap_or_default(), text: filled.next() }.dressed(dress)
    }

    /// Sets the HTML in the layout, unless it is a whole document, and inlines its CSS.
    pub fn dressed(self, Dress { branding, locale, frame }: &Dress) -> Result<Self, String> {
        let is_whole = self.html[..self.html.floor_char_boundary(1024)].to_ascii_lowercase().contains("<html");
        let html = if is_whole {
            self.html
        } else {
            Layout { branding, locale, frame: *frame, content: &self.html }.to_string()
        };
        nesting::check(&html)?;
        let html = css::inline(&html, MAX_RENDERED)?;
        Ok(Self { subject: self.subject, text: Some(self.text.map_or_else(|| plain_text(&html), Ok)?), html })
    }
}

/// A null is as missing as a key that is not there, and must not print as "none".
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, entry| !entry.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Checks the syntax of a rule's condition.
pub fn check_condition(condition: &str) -> Result<(), String> {
    environment().compile_expression(condition).map(drop).map_err(|error| explain(&error, condition))
}

/// Whether a rule's condition is true of `data`. In it a missing value is only unequal to any other.
pub fn holds(condition: &str, data: &Data) -> Result<bool, String> {
    let mut environment = environment();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    let value = environment.compile_expression(condition).and_then(|expression| expression.eval(Serde(data)));
    value.map(|value| value.is_true()).map_err(|error| explain(&error, condition))
}
