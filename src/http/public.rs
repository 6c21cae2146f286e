//! What readers and visitors reach: links in a mail, the pages to join and leave, and the archive.
//!
//! Scanners fetch every link in a mail, so GET and HEAD never change a subscription. Every page
//! works without JavaScript.

mod archive;
mod links;
mod pages;

use askama::Template;
use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};

use super::answers::guarded;
use super::client::Client;
use super::problem::Problem;
use crate::app::App;
use crate::error::Error;
use crate::mail::{Branding, Locale};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src *; frame-ancestors 'none'";

pub fn router() -> Router<App> {
    Router::new()
        .merge(links::routes())
        .merge(pages::routes())
        .merge(archive::routes())
        // The URL may hold the reader's code, so no other site is told it.
        .layer(axum::middleware::map_response(async |response| guarded(response, POLICY, "no-referrer")))
}

/// Who is asking, as far as the request shows.
struct Visitor {
    address: String,
    /// The first language of hers that the server speaks.
    locale: Option<Locale>,
    agent: String,
}

impl FromRequestParts<App> for Visitor {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Self::Rejection> {
        let client = Client::from_request_parts(parts, app).await?;
        let last = |name| {
            parts.headers.get_all(name).iter().next_back().and_then(|value| value.to_str().ok()).unwrap_or_default()
        };
        let languages = last("accept-language")
            .split(',')
            .filter_map(|range| Locale::try_from(range.split(';').next()?.to_string()).ok());
        Ok(Self {
            address: client.name(),
            locale: { languages }.find(Locale::is_spoken),
            agent: last("user-agent").into(),
        })
    }
}

/// A page that only says something.
#[derive(Template)]
#[template(path = "public/notice.html")]
struct Say<'a> {
    branding: &'a Branding,
    locale: &'a Locale,
    /// The key of its heading. That of its text has `_text` after it.
    key: &'a str,
    /// What stands for `{}` in the text.
    about: &'a str,
    /// The key of a button that posts to the same URL.
    button: Option<&'a str>,
}

impl Say<'_> {
    fn text_key(&self) -> String {
        format!("{}_text", self.key)
    }
}

impl IntoResponse for Say<'_> {
    fn into_response(self) -> Response {
        Html(self.to_string()).into_response()
    }
}

/// An error as a page, since its reader is a person.
struct Sorry(Error);

type Answer<T = Response> = Result<T, Sorry>;

impl From<Error> for Sorry {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Sorry {
    fn into_response(self) -> Response {
        let status = Problem::from(self.0).status_code();
        let key = if status == StatusCode::NOT_FOUND { "dead_link" } else { "fault" };
        (status, Say { branding: &Branding::default(), locale: &Locale::default(), key, about: "", button: None })
            .into_response()
    }
}
