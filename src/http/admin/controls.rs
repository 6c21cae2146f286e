//! Forms, fields and buttons, as templates write them:
//!
//! ```text
//! {% let f = page.form("/admin/newsletters/7").of(newsletter) %}
//! {{ f }} {{ f.text("name", "Name").required() }} {{ f.end("Save") }}
//! ```
//!
//! A field shows what was typed if its form was refused, and else the value of that name in the record.

use std::fmt::Display;

use askama::Template;
use askama::filters::HtmlSafe;
use serde::Serialize;
use serde_json::Value;

use super::form::Form;
use super::page::Page;
use super::words::sentence;
use crate::tenancy::Level;
use crate::text::word;

/// Values with their labels.
pub type Choices = Vec<(String, String)>;

#[derive(Template)]
#[template(path = "admin/parts/form.html")]
pub struct FormView<'a> {
    page: &'a Page,
    action: String,
    is_filter: bool,
    record: Value,
    /// Whether this visitor may send it. If not, it only shows the record.
    allowed: bool,
    class: &'a str,
    question: Option<String>,
}

#[derive(Template)]
#[template(path = "admin/parts/field.html")]
pub struct Field<'a> {
    id: String,
    /// With its type, as `form` reads it.
    name: String,
    label: String,
    /// An input's type, or `select`, `textarea`, `code` or `checkboxes`.
    control: &'a str,
    values: Vec<String>,
    was_typed: bool,
    choices: Choices,
    hint: Option<String>,
    fault: Option<String>,
    attributes: Vec<(&'a str, String)>,
}

#[derive(Template)]
#[template(path = "admin/parts/button.html")]
pub struct Button<'a> {
    form: FormView<'a>,
    /// Whether it is a form of its own, or ends one.
    stands_alone: bool,
    label: String,
    class: &'a str,
    hidden: Choices,
}

impl HtmlSafe for FormView<'_> {}
impl HtmlSafe for Field<'_> {}
impl HtmlSafe for Button<'_> {}

impl Page {
    /// A form for editors.
    pub fn form(&self, action: impl Display) -> FormView<'_> {
        let (action, allowed) = (action.to_string(), self.edits());
        FormView { page: self, action, is_filter: false, record: Value::Null, allowed, class: "fields", question: None }
    }

    /// A form that narrows this page.
    pub fn filter_form(&self) -> FormView<'_> {
        FormView { is_filter: true, allowed: true, class: "filters", ..self.form(self.uri.path()) }
    }

    /// A form that is only a button, for editors.
    pub fn button(&self, action: impl Display, label: impl Display) -> Button<'_> {
        Button { stands_alone: true, class: "", ..self.form(action).class("inline").end(label) }
    }
}

impl<'a> FormView<'a> {
    pub fn of(self, record: impl Serialize) -> Self {
        Self { record: serde_json::to_value(record).unwrap_or_default(), ..self }
    }

    pub fn for_owners(self) -> Self {
        Self { allowed: self.page.reaches(Level::Manage), ..self }
    }

    pub fn for_anyone(self) -> Self {
        Self { allowed: true, ..self }
    }

    pub fn class(self, class: &'a str) -> Self {
        Self { class, ..self }
    }

    /// Has the browser ask first.
    pub fn ask(self, question: impl Display) -> Self {
        Self { question: Some(question.to_string()), ..self }
    }

    pub fn end(&self, label: impl Display) -> Button<'a> {
        let form =
            FormView { record: Value::Null, action: self.action.clone(), question: self.question.clone(), ..*self };
        let class = if self.is_filter { "" } else { "primary" };
        Button { form, stands_alone: false, label: label.to_string(), class, hidden: Vec::new() }
    }

    pub fn was_refused(&self) -> bool {
        self.page.refusal.as_ref().is_some_and(|refusal| refusal.action == self.action)
    }

    fn typed(&self) -> Option<&Form> {
        let refused = self.page.refusal.as_ref().filter(|_| self.was_refused());
        refused.map(|refusal| &refusal.form).or(self.is_filter.then_some(&self.page.query))
    }

    fn fault(&self, name: &str) -> Option<String> {
        let problem = &self.page.refusal.as_ref().filter(|_| self.was_refused())?.problem;
        let field = problem.field.as_deref()?;
        let within = field.strip_prefix(name.trim_start_matches('_'))?;
        let cause = problem.detail.strip_prefix(field)?.trim_start_matches([':', ' ']);
        (within.is_empty() || within.starts_with(['[', '.'])).then(|| sentence(cause))
    }

    /// `key` is the name, and after a colon the type of its value if that is not text.
    pub fn input(&self, control: &'a str, key: impl Display, label: impl Display) -> Field<'a> {
        let key = key.to_string();
        let name = key.split(':').next().unwrap_or_default();
        let typed = self.typed().filter(|typed| typed.all(name).next().is_some());
        let stored = self.record.pointer(&format!("/{}", name.replace(['.', '['], "/").replace(']', "")));
        Field {
            id: format!("{}-{name}", self.action).replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
            values: typed.map_or_else(|| texts(stored), |typed| typed.all(name).map(String::from).collect()),
            was_typed: typed.is_some(),
            fault: self.fault(name),
            attributes: Vec::from_iter((!self.allowed).then(|| ("disabled", String::new()))),
            name: key,
            label: label.to_string(),
            control,
            choices: Vec::new(),
            hint: None,
        }
    }

    pub fn text(&self, key: impl Display, label: impl Display) -> Field<'a> {
        self.input("text", key, label)
    }

    pub fn email(&self, key: &str, label: &str) -> Field<'a> {
        self.text(key, label).set("inputmode", "email").set("autocapitalize", "none").set("spellcheck", "false")
    }

    /// `purpose` tells a password manager whether it is the `current-password` or a `new-password`.
    pub fn password(&self, name: &str, label: &str, purpose: &str) -> Field<'a> {
        let field = self.input("password", format!("{name}:verbatim"), label);
        Field { values: Vec::new(), ..field }.set("autocomplete", purpose).required()
    }

    pub fn number(&self, name: &str, label: &str) -> Field<'a> {
        self.text(format!("{name}:number"), label).set("inputmode", "numeric")
    }

    pub fn select(&self, key: impl Display, label: impl Display) -> Field<'a> {
        self.input("select", key, label)
    }

    pub fn check(&self, name: &str, label: &str) -> Field<'a> {
        self.input("checkbox", format!("{name}:bool"), label)
    }

    pub fn hidden(&self, key: impl Display, value: impl Serialize) -> Field<'a> {
        self.input("hidden", key, "").value(value)
    }
}

fn texts(value: Option<&Value>) -> Vec<String> {
    match value {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items.iter().map(word).collect(),
        Some(other) => vec![word(other)],
    }
}

impl<'a> Field<'a> {
    /// What it holds until something is typed, in place of the record's value.
    pub fn value(self, value: impl Serialize) -> Self {
        if self.was_typed { self } else { Self { values: texts(serde_json::to_value(value).ok().as_ref()), ..self } }
    }

    pub fn set(mut self, attribute: &'a str, value: impl Display) -> Self {
        self.attributes.push((attribute, value.to_string()));
        self
    }

    pub fn required(self) -> Self {
        self.set("required", "")
    }

    pub fn example(self, text: impl Display) -> Self {
        self.set("placeholder", text)
    }

    pub fn hint(self, text: impl Display) -> Self {
        Self { hint: Some(text.to_string()), ..self }
    }

    pub fn choice(mut self, value: impl Display, label: impl Display) -> Self {
        self.choices.push((value.to_string(), label.to_string()));
        self
    }

    pub fn choices(mut self, choices: &[(String, String)]) -> Self {
        self.choices.extend_from_slice(choices);
        self
    }

    fn shown(&self) -> String {
        let text = self.values.join(", ");
        if self.control == "date" { text.chars().take(10).collect() } else { text }
    }

    fn has(&self, value: &str) -> bool {
        self.values.iter().any(|held| held == value)
    }
}

impl<'a> Button<'a> {
    pub fn class(self, class: &'a str) -> Self {
        Self { class, ..self }
    }

    pub fn for_owners(self) -> Self {
        Self { form: self.form.for_owners(), ..self }
    }

    pub fn for_anyone(self) -> Self {
        Self { form: self.form.for_anyone(), ..self }
    }

    pub fn ask(self, question: impl Display) -> Self {
        Self { form: self.form.ask(question), ..self }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.hidden.push((key.into(), word(&value)));
        self
    }
}
