//! Newsletters.

use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, reply};
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::NewsletterId;
use crate::newsletters::{self, NewNewsletter, Newsletter, NewsletterEdit};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create, list)).routes(routes!(get, edit))
}

/// Start a newsletter
#[utoipa::path(post, path = "/newsletters", responses((status = 201, body = Newsletter)))]
async fn create(By(by): By<Editor>, Json(new): Json<NewNewsletter>) -> Made<Newsletter> {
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
async fn edit(By(by): By<Editor>, Path(id): Path<NewsletterId>, Json(edit): Json<NewsletterEdit>) -> Reply<Newsletter> {
    reply(newsletters::edit(&by, id, edit).await)
}
