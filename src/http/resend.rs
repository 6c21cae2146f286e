//! Resend's e-mail API under `/resend`, so that its SDKs work with another base URL.
//!
//! This only translates: an email is a message, and its id is the message's `external_id`.

mod email;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json as Reply, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{By, Json, Keyed, Path, Query};
use super::problem::Problem;
use crate::app::App;
use crate::error::{Error, Result};
use crate::events::EventKind;
use crate::messages::intake::{self, Call};
use crate::messages::log::{self, Message, MessageFilter, WholeMessage};
use crate::messages::{MessageFields, Source, actions};
use crate::page::Paging;
use crate::queue::Status;
use crate::tenancy::{Sender, Tenant, Viewer};
use email::{Email, scheduled_time};

const MAX_BATCH: usize = 100;

pub fn router() -> Router<App> {
    Router::new()
        .route("/emails", post(send).get(list))
        .route("/emails/batch", post(send_batch))
        .route("/emails/{id}", get(show).patch(reschedule))
        .route("/emails/{id}/cancel", post(cancel))
        .fallback(async || Error::NotFound("endpoint; of Resend's API only /emails is served"))
        .method_not_allowed_fallback(super::problem::wrong_method)
        .layer(axum::middleware::map_response(in_resends_words))
}

/// Rewrites a problem as the flat error that Resend's SDKs tell apart by status and name.
async fn in_resends_words(headers: HeaderMap, mut response: Response) -> Response {
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let (status, name) = match (problem.status, problem.field.as_deref()) {
        (401, _) if headers.contains_key("authorization") => (403, "invalid_api_key"),
        (401, _) => (401, "missing_api_key"),
        (422, Some("Idempotency-Key")) => (400, "invalid_idempotency_key"),
        (422, _) if problem.detail.ends_with("is missing") => (422, "missing_required_field"),
        (404, _) => (404, "not_found"),
        (405, _) => (405, "method_not_allowed"),
        (409, _) if problem.detail.contains("Idempotency-Key") => (409, "invalid_idempotent_request"),
        (status @ 500.., _) => (status, "application_error"),
        (409, _) => (422, "validation_error"),
        (status, _) => (status, "validation_error"),
    };
    let message = problem.detail.replace("html_body", "html").replace("text_body", "text");
    let code = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    (code, Reply(json!({"statusCode": status, "name": name, "message": message}))).into_response()
}

async fn send(By(by): By<Sender>, Keyed(email, key): Keyed<Email>) -> Result<Reply<Value>> {
    let receipt = intake::send(&by, Source::Api, email.into_fields(&by).await?, key).await?;
    Ok(Reply(json!({"id": receipt.external_id})))
}

async fn send_batch(
    By(by): By<Sender>,
    headers: HeaderMap,
    Keyed(batch, key): Keyed<Vec<Value>>,
) -> Result<Reply<Value>> {
    if !(1..=MAX_BATCH).contains(&batch.len()) {
        return Err(Error::invalid("body", format!("a batch has 1 to {MAX_BATCH} emails")));
    }
    let permissive = headers.get("x-batch-validation").is_some_and(|mode| mode == "permissive");
    let (mut call, mut errors) = (Call::new(&by, Source::Api, key), Vec::new());
    for (index, email) in batch.into_iter().enumerate() {
        let added = async {
            let email: Email = super::extract::parse_json(email.to_string().as_bytes())?;
            call.add(email.into_fields(&by).await?, None).await
        };
        match added.await {
            Err(error @ (Error::Invalid { .. } | Error::Forbidden(_))) if permissive => {
                errors.push(json!({"index": index, "message": error.to_string()}))
            }
            other => other.map_err(|error| error.within(format!("[{index}]")))?,
        }
    }
    let data: Vec<_> = call.commit().await?.into_iter().map(|receipt| json!({"id": receipt.external_id})).collect();
    Ok(Reply(if permissive { json!({"data": data, "errors": errors}) } else { json!({"data": data}) }))
}

fn describe(app: &App, message: &Message) -> Value {
    let record = &message.record;
    let heard = |kinds: &[EventKind]| {
        message.recipients.iter().flat_map(|to| &to.events).any(|event| kinds.contains(&event.kind))
    };
    let last_event = match message.status {
        Status::Sent if heard(&[EventKind::Complaint]) => "complained",
        Status::Sent if heard(&[EventKind::HardBounce, EventKind::MailboxBounce, EventKind::SoftBounce]) => "bounced",
        Status::Sent if heard(&[EventKind::Withheld]) => "suppressed",
        Status::Sent if message.recipients.iter().any(|recipient| recipient.clicked) => "clicked",
        Status::Sent if message.recipients.iter().any(|recipient| recipient.opened) => "opened",
        Status::Sent if heard(&[EventKind::Delivered]) => "delivered",
        Status::Sent if heard(&[EventKind::Delayed]) => "delivery_delayed",
        Status::Sent => "sent",
        Status::InQueue if record.send_earliest_at.is_some_and(|at| at > app.now()) => "scheduled",
        Status::InQueue | Status::NotReadyToQueue | Status::Sending => "queued",
        Status::WaitingForNextAttempt => "delivery_delayed",
        Status::Undeliverable if message.failed_attempts_count > 0 => "bounced",
        Status::Undeliverable | Status::Skipped => "suppressed",
        Status::Cancelled => "canceled",
        Status::PreparingError | Status::SendingError | Status::Unconfirmed | Status::Expired => "failed",
    };
    let or_null = |list: &[_]| (!list.is_empty()).then(|| json!(list));
    json!({
        "id": message.external_id,
        "message_id": format!("<{}@{}>", message.external_id, record.from.address.domain()),
        "from": record.from,
        "to": record.to,
        "cc": or_null(&record.cc),
        "bcc": or_null(&record.bcc),
        "reply_to": or_null(&record.reply_to),
        "subject": record.subject,
        "created_at": message.datetime_inserted,
        "scheduled_at": record.send_earliest_at,
        "last_event": last_event,
    })
}

async fn show(By(by): By<Tenant>, Path(id): Path<String>) -> Result<Reply<Value>> {
    let WholeMessage { message, body } = log::get(&by, &id).await?;
    let mut email = describe(&by, &message);
    email["object"] = json!("email");
    email["html"] = json!(body.html_body);
    email["text"] = json!(body.text_body);
    email["tags"] = body.metadata.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    Ok(Reply(email))
}

#[derive(Deserialize)]
struct ListQuery {
    limit: Option<i64>,
    after: Option<String>,
    before: Option<String>,
}

async fn list(By(by): By<Viewer>, Query(query): Query<ListQuery>) -> Result<Reply<Value>> {
    let limit = Some(query.limit.unwrap_or(20)).filter(|limit| (1..=100).contains(limit));
    let limit = limit.ok_or(Error::invalid("limit", "must be between 1 and 100"))?;
    let page = match (query.after, query.before) {
        (Some(_), Some(_)) => return Err(Error::invalid("before", "give either after or before")),
        (None, Some(before)) => log::newer_than(&by, &before, limit).await?,
        (after, None) => {
            let mut cursor = None;
            if let Some(after) = after {
                cursor = Some(log::load(&by, &by.store, &after).await?.id.0);
            }
            log::search(&by, &MessageFilter::default(), &Paging::new(limit, cursor)).await?
        }
    };
    let data: Vec<_> = page.data.iter().map(|message| describe(&by, message)).collect();
    Ok(Reply(json!({"object": "list", "has_more": page.next.is_some(), "data": data})))
}

#[derive(Deserialize)]
struct Schedule {
    scheduled_at: String,
}

async fn reschedule(
    By(by): By<Sender>,
    Path(id): Path<String>,
    Json(schedule): Json<Schedule>,
) -> Result<Reply<Value>> {
    let send_earliest_at = Some(scheduled_time(&schedule.scheduled_at, by.now())?);
    actions::edit(&by, &id, MessageFields { send_earliest_at, ..MessageFields::default() }).await?;
    Ok(Reply(json!({"object": "email", "id": id})))
}

async fn cancel(By(by): By<Sender>, Path(id): Path<String>) -> Result<Reply<Value>> {
    actions::cancel(&by, &id).await?;
    Ok(Reply(json!({"object": "email", "id": id})))
}
