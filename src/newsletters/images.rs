//! Images for issues, kept in the database and served for ever under an unguessable name.

use serde::Serialize;
use utoipa::ToSchema;

use crate::app::App;
use crate::blobs;
use crate::error::{Error, Result};
use crate::secrets::token;
use crate::store::sql;
use crate::tenancy::Editor;

pub const MAX_BYTES: u64 = 10 << 20;

#[derive(Serialize, ToSchema)]
pub struct Image {
    pub url: String,
    pub content_type: &'static str,
}

/// The kinds that mail clients show, known by their first bytes. SVG is not one: it can hold scripts.
fn ending_and_type(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => ("png", "image/png"),
        [0xff, 0xd8, 0xff, ..] => ("jpg", "image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => ("gif", "image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => ("webp", "image/webp"),
        _ => return None,
    })
}

pub async fn upload(by: &Editor, bytes: &[u8]) -> Result<Image> {
    let (ending, content_type) =
        ending_and_type(bytes).ok_or(Error::invalid("body", "must be a PNG, JPEG, GIF or WebP image"))?;
    let (name, blob) = (format!("{}.{ending}", token::<16>()?), blobs::store(by, bytes).await?);
    let tx = by.store.write().await?;
    sql!(
        tx,
        "INSERT INTO images VALUES ({name}, {organisation}, {blob})",
        name = &name,
        organisation = by.organisation,
        blob
    )
    .run()
    .await?;
    blobs::keep(&tx, blob).await?;
    by.commit(tx, "image.upload", &name).await?;
    Ok(Image { url: format!("{}/i/{name}", by.settings.public_base()), content_type })
}

/// The image's type and bytes.
pub async fn fetch(app: &App, name: &str) -> Result<(&'static str, Vec<u8>)> {
    let (blob,) = sql!(app.store, "SELECT blob_id FROM images WHERE name = {name}", name).one("image").await?;
    let bytes = blobs::read_all(&app.store, blob).await?;
    Ok((ending_and_type(&bytes).ok_or(Error::NotFound("image"))?.1, bytes))
}
