//! Newsletters, their sign-up forms and their images.

use axum::extract::Request;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, reply};
use crate::http::extract::{By, Json, Path, Query, whole_body};
use crate::ids::NewsletterId;
use crate::newsletters::images::{self, Image};
use crate::newsletters::{self, Newsletter, NewsletterFields, SignUpForm};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create, list))
        .routes(routes!(get, edit))
        .routes(routes!(form))
        .routes(routes!(upload_image))
}

/// Start a newsletter
#[utoipa::path(post, path = "/newsletters", responses((status = 201, body = Newsletter)))]
async fn create(By(by): By<Editor>, Json(new): Json<NewsletterFields>) -> Made<Newsletter> {
    created(newsletters::create(&by, new).await)
}

/// List the newsletters
#[utoipa::path(get, path = "/newsletters", params(Paging), responses((status = 200, body = Page<Newsletter>)))]
async fn list(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<Newsletter>> {
    reply(newsletters::list(&by, &paging).await)
}

/// See a newsletter
#[utoipa::path(get, path = "/newsletters/{id}", responses((status = 200, body = Newsletter)))]
async fn get(By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Reply<Newsletter> {
    reply(newsletters::get(&by, id).await)
}

/// Change a newsletter
#[utoipa::path(patch, path = "/newsletters/{id}", responses((status = 200, body = Newsletter)))]
async fn edit(
    By(by): By<Editor>,
    Path(id): Path<NewsletterId>,
    Json(edit): Json<NewsletterFields>,
) -> Reply<Newsletter> {
    reply(newsletters::edit(&by, id, edit).await)
}

/// Get the sign-up page's URL, and a form to embed
#[utoipa::path(get, path = "/newsletters/{id}/form", responses((status = 200, body = SignUpForm)))]
async fn form(By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Reply<SignUpForm> {
    reply(newsletters::form(&by, id).await)
}

/// Host an image
///
/// The body is a PNG, JPEG, GIF or WebP file of at most 10 MB.
#[utoipa::path(post, path = "/images", request_body(content = String, content_type = "application/octet-stream"), responses((status = 201, body = Image)))]
async fn upload_image(By(by): By<Editor>, request: Request) -> Made<Image> {
    created(images::upload(&by, &whole_body(request, images::MAX_BYTES).await?).await)
}
