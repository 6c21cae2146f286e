//! The suppression list.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::SuppressionId;
use crate::page::{Page, Paging};
use crate::suppression::{self, NewSuppression, Suppression, SuppressionFilter};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(add, list)).routes(routes!(lift))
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
