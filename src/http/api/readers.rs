//! Subscribers, one at a time and by the file.

use axum::extract::Request;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, created, reply};
use crate::http::extract::{self, By, Json, Path, Query};
use crate::ids::{ImportId, NewsletterId, SubscriberId};
use crate::newsletters::import::{self, Import, Rejection};
use crate::newsletters::subscribers::{self, NewSubscriber, Subscriber, SubscriberEdit, SubscriberFilter};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add, list))
        .routes(routes!(get, edit))
        .routes(routes!(start_import))
        .routes(routes!(get_import))
        .routes(routes!(rejections))
}

/// Add a reader
#[utoipa::path(post, path = "/newsletters/{id}/subscribers", responses((status = 201, body = Subscriber)))]
async fn add(By(by): By<Editor>, Path(id): Path<NewsletterId>, Json(new): Json<NewSubscriber>) -> Made<Subscriber> {
    created(subscribers::add(&by, id, new).await)
}

/// List a newsletter's readers, oldest first
#[utoipa::path(get, path = "/newsletters/{id}/subscribers", params(SubscriberFilter, Paging), responses((status = 200, body = Page<Subscriber>)))]
async fn list(
    By(by): By<Viewer>,
    Path(id): Path<NewsletterId>,
    Query(filter): Query<SubscriberFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Subscriber>> {
    reply(subscribers::list(&by, id, &filter, &paging).await)
}

/// See a reader
#[utoipa::path(get, path = "/subscribers/{id}", responses((status = 200, body = Subscriber)))]
async fn get(By(by): By<Viewer>, Path(id): Path<SubscriberId>) -> Reply<Subscriber> {
    reply(subscribers::get(&by, id).await)
}

/// Change a reader
#[utoipa::path(patch, path = "/subscribers/{id}", responses((status = 200, body = Subscriber)))]
async fn edit(By(by): By<Editor>, Path(id): Path<SubscriberId>, Json(edit): Json<SubscriberEdit>) -> Reply<Subscriber> {
    reply(subscribers::edit(&by, id, edit).await)
}

/// Import a file of readers
///
/// The body is the file's bytes. The answer comes once it is stored; follow the import by its id.
#[utoipa::path(
    post, path = "/newsletters/{id}/imports",
    request_body(content = String, content_type = "text/csv"),
    responses((status = 202, body = Import)),
)]
async fn start_import(By(by): By<Editor>, Path(id): Path<NewsletterId>, request: Request) -> Made<Import> {
    if extract::declared_length(request.headers()) > import::MAX_BYTES {
        return Err(import::too_large());
    }
    accepted(import::upload(&by, id, extract::chunks(request.into_body())).await)
}

/// Follow an import
#[utoipa::path(get, path = "/imports/{id}", responses((status = 200, body = Import)))]
async fn get_import(By(by): By<Viewer>, Path(id): Path<ImportId>) -> Reply<Import> {
    reply(import::get(&by, id).await)
}

/// List the rows that an import rejected
#[utoipa::path(get, path = "/imports/{id}/rejections", params(Paging), responses((status = 200, body = Page<Rejection>)))]
async fn rejections(
    By(by): By<Viewer>,
    Path(id): Path<ImportId>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Rejection>> {
    reply(import::rejections(&by, id, &paging).await)
}
