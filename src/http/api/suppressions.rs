//! The suppression list, and the feedback that could not be matched to anyone.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::feedback::unmatched::{self, Unmatched};
use crate::http::answers::csv_file;
use crate::http::extract::{By, Json, Path, Query, whole_body};
use crate::ids::{SuppressionId, UnmatchedId};
use crate::newsletters::import::barred::{self, Barred, BarredOptions};
use crate::page::{Page, Paging};
use crate::suppression::{self, Lifted, Lifting, NewSuppression, Suppression, SuppressionFilter};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add, list))
        .routes(routes!(lift))
        .routes(routes!(lift_many))
        .routes(routes!(import))
        .routes(routes!(export))
        .routes(routes!(list_unmatched))
        .routes(routes!(dismiss))
}

/// Stop mail to an address
#[utoipa::path(post, path = "/suppressions", responses((status = 201, body = Suppression)))]
async fn add(By(by): By<Editor>, Json(new): Json<NewSuppression>) -> Made<Suppression> {
    created(suppression::add(&by, new).await)
}

/// List suppressed addresses, newest first
#[utoipa::path(get, path = "/suppressions", params(SuppressionFilter, Paging), responses((status = 200, body = Page<Suppression>)))]
async fn list(
    By(by): By<Viewer>,
    Query(filter): Query<SuppressionFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Suppression>> {
    reply(suppression::list(&by, &filter, &paging).await)
}

/// Lift a suppression
#[utoipa::path(delete, path = "/suppressions/{id}", responses((status = 204)))]
async fn lift(By(by): By<Editor>, Path(id): Path<SuppressionId>) -> Result<StatusCode> {
    no_content(suppression::lift(&by, id).await)
}

/// Lift up to 1,000 suppressions
#[utoipa::path(post, path = "/suppressions/lift", responses((status = 200, body = Lifted)))]
async fn lift_many(By(by): By<Editor>, Json(lifting): Json<Lifting>) -> Reply<Lifted> {
    reply(suppression::lift_many(&by, lifting).await)
}

/// Suppress the addresses in a file
///
/// The body is the bytes of a CSV, TSV, XLSX or ZIP file of at most 50 MB.
#[utoipa::path(
    post,
    path = "/suppressions/import",
    params(BarredOptions),
    request_body(content = String, content_type = "text/csv"),
    responses((status = 200, body = Barred)),
)]
async fn import(By(by): By<Editor>, Query(options): Query<BarredOptions>, request: Request) -> Reply<Barred> {
    reply(barred::import(&by, options, whole_body(request, barred::MAX_BYTES).await?).await)
}

/// Download suppressed addresses as CSV
#[utoipa::path(get, path = "/suppressions.csv", params(SuppressionFilter), responses((status = 200, body = String, content_type = "text/csv")))]
async fn export(By(by): By<Viewer>, Query(filter): Query<SuppressionFilter>) -> Response {
    csv_file("suppressions.csv", suppression::export(&by, filter))
}

/// List bounces and complaints that could not be read or matched, newest first
#[utoipa::path(get, path = "/unmatched", params(Paging), responses((status = 200, body = Page<Unmatched>)))]
async fn list_unmatched(By(by): By<Viewer>, Query(paging): Query<Paging>) -> Reply<Page<Unmatched>> {
    reply(unmatched::list(&by, &paging).await)
}

/// Dismiss one of those
#[utoipa::path(delete, path = "/unmatched/{id}", responses((status = 204)))]
async fn dismiss(By(by): By<Editor>, Path(id): Path<UnmatchedId>) -> Result<StatusCode> {
    no_content(unmatched::dismiss(&by, id).await)
}
