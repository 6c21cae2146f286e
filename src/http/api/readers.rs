//! Subscribers, one at a time and by the file.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, created, no_content, reply};
use crate::error::Result;
use crate::http::answers::csv_file;
use crate::http::extract::{self, By, Json, Path, Query};
use crate::ids::{ImportId, NewsletterId, SubscriberId};
use crate::newsletters::import::rejections::{self, Rejection};
use crate::newsletters::import::{self, Import, ImportOptions};
use crate::newsletters::privacy::{self, ReaderData};
use crate::newsletters::subscribers::many::{self, BulkChange, Changed, SubscriberFilter};
use crate::newsletters::subscribers::{self, NewSubscriber, Subscriber, SubscriberEdit};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add, list, change))
        .routes(routes!(get, edit, erase))
        .routes(routes!(data))
        .routes(routes!(export))
        .routes(routes!(rejections_file))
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
    reply(many::list(&by, id, filter, &paging).await)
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
    post, path = "/newsletters/{id}/imports", params(ImportOptions),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 202, body = Import)),
)]
async fn start_import(
    By(by): By<Editor>,
    Path(id): Path<NewsletterId>,
    Query(options): Query<ImportOptions>,
    request: Request,
) -> Made<Import> {
    accepted(import::upload(&by, id, options, extract::import_file(request)?).await)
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
    reply(rejections::list(&by, id, &paging).await)
}

/// Download the rejected rows with their reasons
#[utoipa::path(get, path = "/imports/{id}/rejections.csv", responses((status = 200, body = String, content_type = "text/csv")))]
async fn rejections_file(By(by): By<Viewer>, Path(id): Path<ImportId>) -> Result<Response> {
    Ok(csv_file("rejected.csv", rejections::file(&by, id).await?))
}

/// Download readers as CSV
#[utoipa::path(get, path = "/newsletters/{id}/subscribers.csv", params(SubscriberFilter), responses((status = 200, body = String, content_type = "text/csv")))]
async fn export(
    By(by): By<Viewer>,
    Path(id): Path<NewsletterId>,
    Query(filter): Query<SubscriberFilter>,
) -> Result<Response> {
    Ok(csv_file("subscribers.csv", many::export(&by, id, filter).await?))
}

/// Tag, untag or unsubscribe many readers
#[utoipa::path(patch, path = "/newsletters/{id}/subscribers", responses((status = 200, body = Changed)))]
async fn change(By(by): By<Editor>, Path(id): Path<NewsletterId>, Json(change): Json<BulkChange>) -> Reply<Changed> {
    reply(many::change(&by, id, change).await)
}

/// See all that is kept about a reader: her consent history and each issue
#[utoipa::path(get, path = "/subscribers/{id}/data", responses((status = 200, body = ReaderData)))]
async fn data(By(by): By<Viewer>, Path(id): Path<SubscriberId>) -> Reply<ReaderData> {
    reply(privacy::export(&by, id).await)
}

/// Erase a reader from all of the organisation's newsletters
#[utoipa::path(delete, path = "/subscribers/{id}", responses((status = 204)))]
async fn erase(By(by): By<Editor>, Path(id): Path<SubscriberId>) -> Result<StatusCode> {
    no_content(privacy::erase(&by, id).await)
}
