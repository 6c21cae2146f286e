//! The stylesheet, the scripts and the icons, which are in the binary.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;

use super::prelude::*;
use crate::secrets::sha256;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../templates/admin/assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] =
    &files!("admin.css", "admin.js", "editor.js", "forms.js", "preview.js", "icons.svg", "mark.svg");

pub fn routes() -> Router {
    Router::new().route("/assets/{version}/{name}", get(file))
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
