//! Segments.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::{NewsletterId, SegmentId};
use crate::newsletters::segments::{self, Segment, SegmentFields};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create, list)).routes(routes!(get, replace, delete))
}

/// Save a filter on a newsletter's readers
#[utoipa::path(post, path = "/newsletters/{id}/segments", responses((status = 201, body = Segment)))]
async fn create(By(by): By<Editor>, Path(id): Path<NewsletterId>, Json(fields): Json<SegmentFields>) -> Made<Segment> {
    created(segments::create(&by, id, fields).await)
}

/// List a newsletter's segments
#[utoipa::path(get, path = "/newsletters/{id}/segments", params(Paging), responses((status = 200, body = Page<Segment>)))]
async fn list(By(by): By<Viewer>, Path(id): Path<NewsletterId>, Query(paging): Query<Paging>) -> Reply<Page<Segment>> {
    reply(segments::list(&by, id, &paging).await)
}

/// See a segment, and how many readers it has
#[utoipa::path(get, path = "/segments/{id}", responses((status = 200, body = Segment)))]
async fn get(By(by): By<Viewer>, Path(id): Path<SegmentId>) -> Reply<Segment> {
    reply(segments::get(&by, id).await)
}

/// Replace a segment
#[utoipa::path(put, path = "/segments/{id}", responses((status = 200, body = Segment)))]
async fn replace(By(by): By<Editor>, Path(id): Path<SegmentId>, Json(fields): Json<SegmentFields>) -> Reply<Segment> {
    reply(segments::replace(&by, id, fields).await)
}

/// Delete a segment
#[utoipa::path(delete, path = "/segments/{id}", responses((status = 204)))]
async fn delete(By(by): By<Editor>, Path(id): Path<SegmentId>) -> Result<StatusCode> {
    no_content(segments::delete(&by, id).await)
}
