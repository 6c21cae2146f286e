//! Issues: writing, sending and following them.

use axum::http::header;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, created, reply};
use crate::error::Result;
use crate::http::extract::{By, Json, Path, Query};
use crate::ids::{IssueId, NewsletterId};
use crate::mail::template::Texts;
use crate::messages::intake::Receipt;
use crate::newsletters::archive;
use crate::newsletters::issues::{self, Issue, IssueFields, IssueSource};
use crate::newsletters::preflight::{self, Preflight};
use crate::newsletters::recipients::{self, IssueRecipient, RecipientFilter};
use crate::newsletters::rehearsal::{self, AsReader, TestSend};
use crate::newsletters::report::{self, Report};
use crate::newsletters::schedule::SendAt;
use crate::newsletters::send::{self, Retry};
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
        .routes(routes!(preview))
        .routes(routes!(test_send))
        .routes(routes!(check))
        .routes(routes!(retry))
        .routes(routes!(settle))
        .routes(routes!(read_report))
        .routes(routes!(card))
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

/// See an issue as a reader would
#[utoipa::path(get, path = "/issues/{id}/preview", params(AsReader), responses((status = 200, body = Texts)))]
async fn preview(By(by): By<Viewer>, Path(id): Path<IssueId>, Query(reader): Query<AsReader>) -> Reply<Texts> {
    reply(rehearsal::preview(&by, id, reader).await)
}

/// Mail a test copy
#[utoipa::path(post, path = "/issues/{id}/test", responses((status = 202, body = Receipt)))]
async fn test_send(By(by): By<Editor>, Path(id): Path<IssueId>, Json(test): Json<TestSend>) -> Made<Receipt> {
    accepted(rehearsal::test_send(&by, id, test).await)
}

/// See who would get it, when it would end, and what looks wrong
#[utoipa::path(get, path = "/issues/{id}/preflight", responses((status = 200, body = Preflight)))]
async fn check(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Reply<Preflight> {
    reply(preflight::run(&by, id).await)
}

/// Send again to the failed, or to the unconfirmed
#[utoipa::path(post, path = "/issues/{id}/retry", responses((status = 202, body = Issue)))]
async fn retry(By(by): By<Editor>, Path(id): Path<IssueId>, Json(retry): Json<Retry>) -> Made<Issue> {
    accepted(send::retry(&by, id, retry).await)
}

/// Count the unconfirmed as sent
#[utoipa::path(post, path = "/issues/{id}/settle", responses((status = 200, body = Issue)))]
async fn settle(By(by): By<Editor>, Path(id): Path<IssueId>) -> Reply<Issue> {
    reply(send::settle(&by, id).await)
}

/// See opens, clicks, links, unsubscribes and mailbox providers
#[utoipa::path(get, path = "/issues/{id}/report", responses((status = 200, body = Report)))]
async fn read_report(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Reply<Report> {
    reply(report::get(&by, id).await)
}

/// Get the social card
#[utoipa::path(get, path = "/issues/{id}/card.png", responses((status = 200, content_type = "image/png")))]
async fn card(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "image/png")], archive::own_card(&by, id).await?))
}
