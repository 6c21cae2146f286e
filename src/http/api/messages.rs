//! Messages, events, and the figures that they add up to.

use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Made, Reply, Routes, accepted, reply};
use crate::http::extract::{By, Keyed, Path, Query};
use crate::messages::intake::{self, Receipt};
use crate::messages::log::{self, Message, MessageFilter, WholeMessage};
use crate::messages::rules::{self, Event};
use crate::messages::{MessageFields, Source, actions};
use crate::page::{Page, Paging};
use crate::stats::{self, Span, Stats};
use crate::tenancy::{Sender, Tenant, Viewer};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(send, search))
        .routes(routes!(send_batch))
        .routes(routes!(get, edit))
        .routes(routes!(release))
        .routes(routes!(cancel))
        .routes(routes!(retry))
        .routes(routes!(send_again))
        .routes(routes!(fire))
        .routes(routes!(figures))
}

#[derive(Serialize, ToSchema)]
struct Receipts {
    data: Vec<Receipt>,
}

#[derive(utoipa::IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the header that `Keyed` reads")]
struct Idempotent {
    /// For 24 hours, the same call with this key gets the first answer and sends nothing.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 256)]
    key: Option<String>,
}

/// Send a message
///
/// The answer comes once it is on disk.
#[utoipa::path(post, path = "/messages", params(Idempotent), request_body = MessageFields, responses((status = 202, body = Receipt)))]
async fn send(By(by): By<Sender>, Keyed(fields, key): Keyed<MessageFields>) -> Made<Receipt> {
    accepted(intake::send(&by, Source::Api, fields, key).await)
}

/// Send up to 500 messages, all or none
#[utoipa::path(post, path = "/messages/batch", params(Idempotent), request_body = Vec<MessageFields>, responses((status = 202, body = Receipts)))]
async fn send_batch(By(by): By<Sender>, Keyed(batch, key): Keyed<Vec<MessageFields>>) -> Made<Receipts> {
    accepted(intake::send_batch(&by, batch, key).await.map(|data| Receipts { data }))
}

/// Search messages, newest first
#[utoipa::path(get, path = "/messages", params(MessageFilter, Paging), responses((status = 200, body = Page<Message>)))]
async fn search(
    By(by): By<Viewer>,
    Query(filter): Query<MessageFilter>,
    Query(paging): Query<Paging>,
) -> Reply<Page<Message>> {
    reply(log::search(&by, &filter, &paging).await)
}

/// See a message, with every attempt
#[utoipa::path(get, path = "/messages/{external_id}", responses((status = 200, body = WholeMessage)))]
async fn get(By(by): By<Tenant>, Path(external_id): Path<String>) -> Reply<WholeMessage> {
    reply(log::get(&by, &external_id).await)
}

/// Edit a held or broken message, or reschedule a waiting one
#[utoipa::path(patch, path = "/messages/{external_id}", request_body = MessageFields, responses((status = 200, body = Message)))]
async fn edit(
    By(by): By<Sender>,
    Path(external_id): Path<String>,
    Keyed(changes, _): Keyed<MessageFields>,
) -> Reply<Message> {
    reply(actions::edit(&by, &external_id, changes).await)
}

/// Let a message that was made with `ready: false` go
#[utoipa::path(post, path = "/messages/{external_id}/release", responses((status = 200, body = Message)))]
async fn release(By(by): By<Sender>, Path(external_id): Path<String>) -> Reply<Message> {
    reply(actions::release(&by, &external_id).await)
}

/// Withdraw a waiting message
#[utoipa::path(post, path = "/messages/{external_id}/cancel", responses((status = 200, body = Message)))]
async fn cancel(By(by): By<Sender>, Path(external_id): Path<String>) -> Reply<Message> {
    reply(actions::cancel(&by, &external_id).await)
}

/// Try again for the recipients who did not get it
///
/// A message that could not be built is rendered anew, from its template as it is now.
#[utoipa::path(post, path = "/messages/{external_id}/retry", responses((status = 200, body = Message)))]
async fn retry(By(by): By<Sender>, Path(external_id): Path<String>) -> Reply<Message> {
    reply(actions::retry(&by, &external_id).await)
}

/// Send a finished message again, as a new one
#[utoipa::path(post, path = "/messages/{external_id}/resend", responses((status = 202, body = Receipt)))]
async fn send_again(By(by): By<Sender>, Path(external_id): Path<String>) -> Made<Receipt> {
    accepted(actions::send_again(&by, &external_id).await)
}

/// Report an event, for the rules to turn into mail
#[utoipa::path(post, path = "/events", params(Idempotent), request_body = Event, responses((status = 202, body = Receipts)))]
async fn fire(By(by): By<Sender>, Keyed(event, key): Keyed<Event>) -> Made<Receipts> {
    accepted(rules::fire(&by, event, key).await.map(|data| Receipts { data }))
}

/// See throughput, bounce rate, open rate and retries
#[utoipa::path(get, path = "/stats", params(Span), responses((status = 200, body = Stats)))]
async fn figures(By(by): By<Viewer>, Query(span): Query<Span>) -> Reply<Stats> {
    reply(stats::get(&by, span).await)
}
