//! One request as its templates see it, and the layout around every page.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::Html;
use serde::de::DeserializeOwned;

use super::assets;
use super::form::Form;
use super::words::{Figure, Moment, Worded, sentence};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::http::problem::Problem;
use crate::identity::sessions::Session;
use crate::insight::recount::Counted;
use crate::operations::hold::Sending;
use crate::page::{Page as List, Paging};
use crate::tenancy::Level;
use crate::tenancy::members::Membership;

const ROWS: i64 = 50;

pub type Shown = Result<Html<String>>;

/// `show!(page, title, "template", name: Type, other: Type = value)` renders a template with those
/// values and `page`, inside the layout.
macro_rules! show {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($page:expr, $title:expr, $path:tt $(, $name:ident: $type:ty $(= $value:expr)?)* $(,)?) => {{
        #[derive(askama::Template)]
        #[template(path = $path)]
        struct View<'a> {
            page: &'a $crate::http::admin::page::Page,
            $($name: $type,)*
        }
        let page = &$crate::http::admin::page::Page { title: $title.to_string(), ..$page };
        page.around(&View { page, $($name: show!(@value $name $($value)?),)* })
    }};
}
pub(crate) use show;

/// A form that was not taken.
pub struct Refusal {
    pub action: String,
    pub form: Form,
    pub problem: Problem,
}

/// Something that is shown once.
#[derive(Clone)]
pub struct Reveal {
    pub title: String,
    pub text: String,
    pub value: String,
    pub tone: &'static str,
}

#[derive(Clone)]
pub struct Page {
    pub app: App,
    pub uri: Uri,
    pub query: Form,
    /// The network address that the request came from.
    pub client: String,
    pub signed_in: Option<Arc<Session>>,
    pub said: Option<String>,
    pub refusal: Option<Arc<Refusal>>,
    pub reveal: Option<Reveal>,
    /// Whether the whole server's sending is paused.
    pub sending: Option<Arc<Sending>>,
    pub title: String,
    /// The path and the name of the page above this one.
    pub parent: Option<(String, String)>,
    /// Whether the browser should keep fetching it, for its `data-live` parts.
    pub live: bool,
    /// When the oldest of its figures was counted, if that is not just now.
    pub counted_at: Option<Timestamp>,
}

impl FromRequestParts<()> for Page {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, (): &()) -> Result<Self> {
        parts.extensions.get::<Self>().cloned().ok_or(Error::NotFound("page"))
    }
}

impl Page {
    pub fn new(app: App, uri: Uri, client: String) -> Self {
        let query = Form::parse(uri.query().unwrap_or_default().as_bytes());
        let (signed_in, said, refusal, reveal, sending, title, parent, live, counted_at) = Default::default();
        Self { app, uri, query, client, signed_in, said, refusal, reveal, sending, title, parent, live, counted_at }
    }

    /// The same visitor at another path.
    pub fn at(&self, path: &str) -> Self {
        let fresh = Self::new(self.app.clone(), path.parse().unwrap_or_default(), self.client.clone());
        Self { signed_in: self.signed_in.clone(), ..fresh }
    }

    pub fn url(&self) -> String {
        self.uri.path_and_query().map_or_default(ToString::to_string)
    }

    pub fn under(self, path: impl Into<String>, name: impl Into<String>) -> Self {
        Self { parent: Some((path.into(), name.into())), ..self }
    }

    pub fn session(&self) -> Result<&Session> {
        self.signed_in.as_deref().ok_or(Error::Unauthenticated)
    }

    pub fn membership(&self) -> Option<&Membership> {
        self.signed_in.as_ref()?.memberships.first()
    }

    /// Only for what to show. What may be done is decided by the handle that a handler asks for.
    pub(super) fn reaches(&self, level: Level) -> bool {
        self.membership().is_some_and(|member| member.level() >= level && !member.suspended)
    }

    pub fn edits(&self) -> bool {
        self.reaches(Level::Edit)
    }

    pub fn manages(&self) -> bool {
        self.reaches(Level::Manage)
    }

    pub fn operates(&self) -> bool {
        self.reaches(Level::Operate)
    }

    pub fn paging(&self) -> Paging {
        self.paging_by(ROWS)
    }

    pub fn paging_by(&self, rows: i64) -> Paging {
        Paging::new(rows, self.query.get("cursor").and_then(|cursor| cursor.parse().ok()))
    }

    /// This page from another place in its list.
    pub fn with_cursor(&self, cursor: Option<&str>) -> String {
        format!("{}?{}", self.uri.path(), self.query.with("cursor", cursor))
    }

    pub fn is_filtered(&self) -> bool {
        !self.query.with("cursor", None).is_empty()
    }

    /// The query as a filter. If it is not a valid one, its form says why and there is none.
    pub fn filter<T: DeserializeOwned>(&mut self) -> Option<T> {
        let refuse = |error: Error| {
            let refusal = Refusal { action: self.uri.path().into(), form: self.query.clone(), problem: error.into() };
            self.refusal = Some(Arc::new(refusal));
        };
        self.query.read().map_err(refuse).ok()
    }

    /// Takes figures that may be old or still being counted, and has the page say so and catch up.
    pub fn figures<T>(&mut self, counted: Counted<T>) -> Option<Arc<T>> {
        self.live |= counted.is_catching_up;
        self.counted_at = self.counted_at.into_iter().chain(counted.as_of).min();
        counted.value
    }

    /// A list with the figures of each of its rows.
    pub fn with_figures<R, T>(&mut self, list: List<R>, counts: Vec<Counted<T>>) -> List<(R, Option<Arc<T>>)> {
        let data = list.data.into_iter().zip(counts).map(|(row, counted)| (row, self.figures(counted))).collect();
        List { data, next: list.next }
    }

    /// `aria-current` for a link to `path`.
    pub fn current(&self, path: impl std::fmt::Display) -> &'static str {
        if self.url() == path.to_string() || self.uri.path() == path.to_string() { "page" } else { "false" }
    }

    /// `aria-current` for the link to one of the admin's areas, given the first parts of its paths.
    fn current_area(&self, area: &str, others: &str) -> &'static str {
        let here = self.uri.path().split('/').nth(2).unwrap_or_default();
        if here == area || others.split_whitespace().any(|other| other == here) { "true" } else { "false" }
    }

    pub fn around(&self, content: &dyn askama::DynTemplate) -> Shown {
        #[derive(Template)]
        #[template(path = "admin/layout.html")]
        struct Layout<'a> {
            page: &'a Page,
            content: String,
            assets: &'a str,
            refused: Option<String>,
        }
        let refused = self.refusal.as_ref().map(|refusal| sentence(&refusal.problem.detail));
        let content = content.dyn_render().map_err(Error::internal)?;
        Layout { page: self, content, assets: assets::base(), refused }.render().map(Html).map_err(Error::internal)
    }
}
