//! Outgoing webhooks, and the log of their calls.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, created, no_content, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::WebhookId;
use crate::page::{Page, Paging};
use crate::tenancy::Manager;
use crate::webhooks::calls::{self, Call, CallFilter, Replay, Replayed};
use crate::webhooks::{self, Webhook, WebhookFields};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create, list))
        .routes(routes!(get, edit, delete))
        .routes(routes!(list_calls))
        .routes(routes!(replay))
}

/// Add a webhook
///
/// The answer has its secret, which is not shown again.
#[utoipa::path(post, path = "/webhooks", responses((status = 201, body = Webhook)))]
async fn create(By(by): By<Manager>, Json(fields): Json<WebhookFields>) -> Made<Webhook> {
    created(webhooks::create(&by, fields).await)
}

/// List the webhooks
#[utoipa::path(get, path = "/webhooks", params(Paging), responses((status = 200, body = Page<Webhook>)))]
async fn list(By(by): By<Manager>, Query(paging): Query<Paging>) -> Reply<Page<Webhook>> {
    reply(webhooks::list(&by, &paging).await)
}

/// See a webhook
#[utoipa::path(get, path = "/webhooks/{id}", responses((status = 200, body = Webhook)))]
async fn get(By(by): By<Manager>, Path(id): Path<WebhookId>) -> Reply<Webhook> {
    reply(webhooks::get(&by, id).await)
}

/// Change, disable or enable a webhook
#[utoipa::path(patch, path = "/webhooks/{id}", responses((status = 200, body = Webhook)))]
async fn edit(By(by): By<Manager>, Path(id): Path<WebhookId>, Json(fields): Json<WebhookFields>) -> Reply<Webhook> {
    reply(webhooks::edit(&by, id, fields).await)
}

/// Delete a webhook with its log
#[utoipa::path(delete, path = "/webhooks/{id}", responses((status = 204)))]
async fn delete(By(by): By<Manager>, Path(id): Path<WebhookId>) -> Result<StatusCode> {
    no_content(webhooks::delete(&by, id).await)
}

/// List a webhook's calls with every attempt, newest first
#[utoipa::path(get, path = "/webhooks/{id}/calls", params(CallFilter, Paging), responses((status = 200, body = Page<Call>)))]
async fn list_calls(
    By(by): By<Manager>,
    Path(id): Path<WebhookId>,
    Query(filter): Query<CallFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Call>> {
    reply(calls::list(&by, id, filter, &paging).await)
}

/// Make a call again, or all that have failed
#[utoipa::path(post, path = "/webhooks/{id}/replay", responses((status = 202, body = Replayed)))]
async fn replay(By(by): By<Manager>, Path(id): Path<WebhookId>, Json(which): Json<Replay>) -> Made<Replayed> {
    accepted(calls::replay(&by, id, which).await)
}
