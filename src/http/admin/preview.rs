//! Shows users' HTML: a script fetches it, and puts it into an empty, sandboxed frame.

use axum::Json;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde_json::{Value, json};

use super::prelude::*;
use crate::mail::template::Texts;

/// Mail needs its inline styles and its images. It keeps our origin only so that the page can fill
/// it, and with no scripts and no forms it can do nothing with that.
const FRAME_POLICY: &str = "sandbox allow-same-origin allow-popups allow-popups-to-escape-sandbox; default-src 'none'; \
                            style-src 'unsafe-inline'; img-src * data:; frame-ancestors 'self'";

pub fn routes() -> Router {
    Router::new().route("/frame", get(frame))
}

async fn frame() -> impl IntoResponse {
    let headers = [(header::CONTENT_SECURITY_POLICY, FRAME_POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (headers, Html("<!DOCTYPE html><html lang=en><title>Preview</title>"))
}

/// The answer to a preview's script. A draft that does not render is news for its writer, and no failure.
pub fn previewed(texts: Result<Texts>) -> Result<Json<Value>> {
    Ok(Json(match texts {
        Err(fault @ (Error::Invalid { .. } | Error::TooLarge(_))) => {
            json!({"fault": fault.to_string().sentence()})
        }
        texts => json!(texts?),
    }))
}
