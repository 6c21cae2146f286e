//! Issues: writing, sending and following them.

use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, created, reply};
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::{IssueId, NewsletterId};
use crate::newsletters::issues::{self, Issue, IssueFields, IssueSource};
use crate::newsletters::recipients::{self, IssueRecipient, RecipientFilter};
use crate::newsletters::send::{self, SendAt};
use crate::page::{Page, Paging};
use crate::tenancy::{Editor, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create, list))
        .routes(routes!(get, edit))
        .routes(routes!(source))
        .routes(routes!(start))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(cancel))
        .routes(routes!(list_recipients))
}

/// Write an issue
#[utoipa::path(post, path = "/newsletters/{id}/issues", responses((status = 201, body = Issue)))]
async fn create(By(by): By<Editor>, Path(id): Path<NewsletterId>, Json(fields): Json<IssueFields>) -> Made<Issue> {
    created(issues::create(&by, id, fields).await)
}

/// List a newsletter's issues, newest first
#[utoipa::path(get, path = "/newsletters/{id}/issues", params(Paging), responses((status = 200, body = Page<Issue>)))]
async fn list(By(by): By<Viewer>, Path(id): Path<NewsletterId>, Query(paging): Query<Paging>) -> Reply<Page<Issue>> {
    reply(issues::list(&by, id, &paging).await)
}

/// See how an issue stands
#[utoipa::path(get, path = "/issues/{id}", responses((status = 200, body = Issue)))]
async fn get(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Reply<Issue> {
    reply(issues::get(&by, id).await)
}

/// Change a draft or a scheduled issue
#[utoipa::path(patch, path = "/issues/{id}", responses((status = 200, body = Issue)))]
async fn edit(By(by): By<Editor>, Path(id): Path<IssueId>, Json(fields): Json<IssueFields>) -> Reply<Issue> {
    reply(issues::edit(&by, id, fields).await)
}

/// Read what was written
#[utoipa::path(get, path = "/issues/{id}/source", responses((status = 200, body = IssueSource)))]
async fn source(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Reply<IssueSource> {
    reply(issues::source(&by, id).await)
}

/// Send an issue, now or at a time
///
/// Of any number of calls one starts the send, and the rest get a 409.
#[utoipa::path(post, path = "/issues/{id}/send", request_body = Option<SendAt>, responses((status = 202, body = Issue)))]
async fn start(By(by): By<Editor>, Path(id): Path<IssueId>, Json(at): Json<Option<SendAt>>) -> Made<Issue> {
    accepted(send::send(&by, id, at.unwrap_or_default()).await)
}

/// Pause a send, or take back a schedule
#[utoipa::path(post, path = "/issues/{id}/pause", responses((status = 202, body = Issue)))]
async fn pause(By(by): By<Editor>, Path(id): Path<IssueId>) -> Made<Issue> {
    accepted(send::pause(&by, id).await)
}

/// Send to the readers who are still waiting
#[utoipa::path(post, path = "/issues/{id}/resume", responses((status = 202, body = Issue)))]
async fn resume(By(by): By<Editor>, Path(id): Path<IssueId>) -> Made<Issue> {
    accepted(send::resume(&by, id).await)
}

/// Withdraw every copy that has not left
#[utoipa::path(post, path = "/issues/{id}/cancel", responses((status = 202, body = Issue)))]
async fn cancel(By(by): By<Editor>, Path(id): Path<IssueId>) -> Made<Issue> {
    accepted(send::cancel(&by, id).await)
}

/// List an issue's readers, with every attempt
#[utoipa::path(get, path = "/issues/{id}/recipients", params(RecipientFilter, Paging), responses((status = 200, body = Page<IssueRecipient>)))]
async fn list_recipients(
    By(by): By<Viewer>,
    Path(id): Path<IssueId>,
    Query(filter): Query<RecipientFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<IssueRecipient>> {
    reply(recipients::list(&by, id, filter, &paging).await)
}
