//! What several doors put in their answers.

use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use futures_util::Stream;

use crate::error::Result;

pub fn csv_file(name: &str, pieces: impl Stream<Item = Result<String>> + Send + 'static) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    (
        [(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &disposition)],
        Body::from_stream(pieces),
    )
        .into_response()
}

/// Gives a page these policies, and keeps it from being cached or sniffed, unless its handler has said otherwise.
pub fn guarded(mut response: Response, content_policy: &'static str, referrer_policy: &'static str) -> Response {
    let guards: [(HeaderName, _); 4] = [
        (header::CONTENT_SECURITY_POLICY, content_policy),
        (header::REFERRER_POLICY, referrer_policy),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    for (name, value) in guards {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
