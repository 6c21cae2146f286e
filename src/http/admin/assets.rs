//! The stylesheet, the scripts, and the empty frame that users' HTML is shown in.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse};

use super::prelude::*;
use crate::secrets::sha256;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../templates/admin/assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] =
    &files!("admin.css", "admin.js", "editor.js", "forms.js", "preview.js", "icons.svg", "mark.svg");

/// Mail needs its inline styles and its images. It keeps our origin only so that the page can fill
/// it, and with no scripts and no forms it can do nothing with that.
const FRAME_POLICY: &str = "sandbox allow-same-origin allow-popups allow-popups-to-escape-sandbox; default-src 'none'; \
                            style-src 'unsafe-inline'; img-src * data:; frame-ancestors 'self'";

pub fn routes() -> Router {
    Router::new().route("/assets/{version}/{name}", get(file)).route("/frame", get(frame))
}

/// What the files' paths start with. It changes with their content, so browsers can keep them for good.
pub fn base() -> &'static str {
    static BASE: LazyLock<String> = LazyLock::new(|| {
        format!("/admin/assets/{:.10}", sha256(FILES.iter().map(|(_, text)| *text).collect::<String>()))
    });
    &BASE
}

async fn file(Path((_, name)): Path<(String, String)>) -> Result<impl IntoResponse> {
    let (_, text) = FILES.iter().find(|(known, _)| *known == name).ok_or(Error::NotFound("file"))?;
    let kind = format!("{}; charset=utf-8", mime_guess::from_path(&name).first_or_text_plain());
    Ok(([(header::CONTENT_TYPE, kind)], [(header::CACHE_CONTROL, "public, max-age=31536000, immutable")], *text))
}

async fn frame() -> impl IntoResponse {
    let headers = [(header::CONTENT_SECURITY_POLICY, FRAME_POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (headers, Html("<!DOCTYPE html><html lang=en><title>Preview</title>"))
}

/// The answer to a preview's script. A draft that does not render is news for its writer, and no failure.
pub fn previewed(texts: Result<crate::mail::template::Texts>) -> Result<axum::Json<serde_json::Value>> {
    Ok(axum::Json(match texts {
        Err(fault @ (Error::Invalid { .. } | Error::TooLarge(_))) => {
            serde_json::json!({"fault": fault.to_string().sentence()})
        }
        texts => serde_json::json!(texts?),
    }))
}
