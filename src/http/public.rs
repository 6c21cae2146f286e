//! What a reader's mail links to: the pixel, the redirector and the unsubscribe page.
//!
//! Scanners fetch every link in a mail, so GET and HEAD never change a subscription.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::extract::Path;
use super::problem::Problem;
use crate::app::App;
use crate::error::Error;
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::feedback::visits::{EventKind, Subscription, Visit};
use crate::{messages, newsletters};

/// A transparent GIF of one pixel.
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
/// What cannot stand in a Location header. All else stays as the author wrote it.
const NOT_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ');

pub fn router() -> Router<App> {
    Router::new()
        .route("/o/{code}", get(pixel))
        .route("/c/{code}/{link}", get(click))
        .route("/u/{code}", get(ask_to_unsubscribe).post(unsubscribe))
        .layer(axum::middleware::map_response(async |response: Response| {
            let headers = [
                (header::CACHE_CONTROL, "no-store"),
                // The URL holds the reader's code.
                (header::REFERRER_POLICY, "no-referrer"),
                (
                    header::CONTENT_SECURITY_POLICY,
                    "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
                ),
            ];
            (headers, response)
        }))
}

#[derive(Template)]
#[template(path = "public/unsubscribe.html")]
struct UnsubscribePage {
    subscription: Subscription,
}

#[derive(Template)]
#[template(path = "public/error.html")]
struct ErrorPage {
    missing: bool,
}

/// An error as a page, since its reader is a person.
struct Sorry(Error);

impl From<Error> for Sorry {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Sorry {
    fn into_response(self) -> Response {
        let status = Problem::from(self.0).status_code();
        (status, Html(ErrorPage { missing: status.is_client_error() }.to_string())).into_response()
    }
}

async fn pixel(State(app): State<App>, method: Method, Path(code): Path<String>) -> Result<impl IntoResponse, Sorry> {
    let copy = Codes::verify(&app.secrets, &code, Purpose::Tracking)?.copy;
    if method == Method::GET {
        Visit { copy, kind: EventKind::Open, link: 0 }.record(&app).await;
    }
    Ok(([(header::CONTENT_TYPE, "image/gif")], PIXEL))
}

async fn click(
    State(app): State<App>,
    method: Method,
    Path((code, link)): Path<(String, i64)>,
) -> Result<impl IntoResponse, Sorry> {
    let copy = Codes::verify(&app.secrets, &code, Purpose::Tracking)?.copy;
    let target = match copy {
        Copy::Issue(issue, subscriber) => newsletters::tracking::target(&app, issue, subscriber, link).await?,
        Copy::Message(message, _) => messages::tracking::target(&app, message, link).await?,
    };
    if method == Method::GET {
        Visit { copy, kind: EventKind::Click, link }.record(&app).await;
    }
    // A browser drops line breaks and tabs from an href too.
    let target = utf8_percent_encode(&target.replace(['\r', '\n', '\t'], ""), NOT_IN_HEADER).to_string();
    Ok((StatusCode::FOUND, [(header::LOCATION, target)]))
}

async fn ask_to_unsubscribe(State(app): State<App>, Path(code): Path<String>) -> Result<Html<String>, Sorry> {
    let subscription = match Codes::verify(&app.secrets, &code, Purpose::Unsubscribe)?.copy {
        Copy::Issue(_, subscriber) => newsletters::tracking::subscription(&app, subscriber).await?,
        Copy::Message(_, delivery) => messages::tracking::subscription(&app, delivery).await?,
    };
    Ok(Html(UnsubscribePage { subscription }.to_string()))
}

/// The page's button and RFC 8058's one-click alike. The URL says everything, so the body is not read.
async fn unsubscribe(State(app): State<App>, Path(code): Path<String>) -> Result<Html<String>, Sorry> {
    match Codes::verify(&app.secrets, &code, Purpose::Unsubscribe)?.copy {
        Copy::Issue(issue, subscriber) => newsletters::tracking::unsubscribe(&app, issue, subscriber).await?,
        Copy::Message(message, delivery) => messages::tracking::unsubscribe(&app, message, delivery).await?,
    }
    ask_to_unsubscribe(State(app), Path(code)).await
}
