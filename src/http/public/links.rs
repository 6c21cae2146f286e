//! The pixel, the redirector and hosted images.

use axum::Router;
use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Answer, Visitor};
use crate::app::App;
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::feedback::visits::Visit;
use crate::http::extract::Path;
use crate::{messages, newsletters};

/// A transparent GIF of one pixel.
const PIXEL: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
/// What cannot stand in a Location header. All else stays as the author wrote it.
const NOT_IN_HEADER: &AsciiSet = &CONTROLS.add(b' ');

pub fn routes() -> Router<App> {
    Router::new().route("/o/{code}", get(pixel)).route("/c/{code}/{link}", get(click)).route("/i/{name}", get(image))
}

async fn pixel(
    State(app): State<App>,
    method: Method,
    visitor: Visitor,
    Path(code): Path<String>,
) -> Answer<impl IntoResponse> {
    let copy = Codes::verify(&app.secrets, &code, Purpose::Tracking)?.copy;
    // A HEAD request is a scanner's, and is not counted at all.
    if method == Method::GET {
        Visit::open(copy, &visitor.agent).record(&app).await;
    }
    Ok(([(header::CONTENT_TYPE, "image/gif")], PIXEL))
}

async fn click(
    State(app): State<App>,
    method: Method,
    visitor: Visitor,
    Path((code, link)): Path<(String, i64)>,
) -> Answer<impl IntoResponse> {
    let copy = Codes::verify(&app.secrets, &code, Purpose::Tracking)?.copy;
    let target = match copy {
        Copy::Issue(issue, subscriber) => newsletters::tracking::target(&app, issue, subscriber, link).await?,
        Copy::Message(message, _) => messages::tracking::target(&app, message, link).await?,
    };
    if method == Method::GET {
        Visit::click(copy, link, &visitor.agent).record(&app).await;
    }
    // A browser drops line breaks and tabs from an href too.
    let target = utf8_percent_encode(&target.replace(['\r', '\n', '\t'], ""), NOT_IN_HEADER).to_string();
    Ok((StatusCode::FOUND, [(header::LOCATION, target)]))
}

async fn image(State(app): State<App>, Path(name): Path<String>) -> Answer<impl IntoResponse> {
    let (content_type, bytes) = newsletters::images::fetch(&app, &name).await?;
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")], bytes))
}
