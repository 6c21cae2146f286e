//! Single messages: the log, one message's story, and writing one by hand.

use std::sync::Arc;

use axum::response::IntoResponse;

use super::prelude::*;
use super::preview::previewed;
use crate::insight::recount::{Effort, recounted};
use crate::mail::template::Texts;
use crate::messages::log::{self, Message, MessageBody, MessageFilter, WholeMessage};
use crate::messages::{MessageFields, Source, actions, intake};
use crate::queue::Status;
use crate::tenancy::{Sender, members, organisations};

pub fn routes() -> Router {
    Router::new()
        .route("/messages", get(list).post(send))
        .route("/messages/new", get(compose))
        .route("/messages/{id}", get(one))
        .route("/messages/{id}/preview", get(preview))
        .route("/messages/{id}/cancel", post(cancel))
        .route("/messages/{id}/release", post(release))
        .route("/messages/{id}/retry", post(retry))
        .route("/messages/{id}/resend", post(send_again))
}

impl Message {
    pub(super) fn title(&self) -> &str {
        if self.record.subject.is_empty() {
            self.record.template.as_deref().unwrap_or("No subject")
        } else {
            &self.record.subject
        }
    }
}

async fn list(mut page: Page, By(by): By<Viewer>) -> Shown {
    let (filter, paging) = (page.filter::<MessageFilter>().unwrap_or_default(), page.paging());
    // A span of time that is long past has to be read back to.
    let found =
        recounted(&by, Effort::Short, page.url(), move |by| async move { log::search(&by, &filter, &paging).await });
    let messages = page.figures(found.await?);
    let statuses = Status::ALL.iter().map(|status| (status.word(), status.label())).collect();
    show!(page, "Messages", "admin/messages/list.html", messages: Option<Arc<List<Message>>>, statuses: Choices)
}

async fn one(mut page: Page, By(by): By<Viewer>, Path(id): Path<String>) -> Shown {
    let WholeMessage { message, body } = log::get(&by, &id).await?;
    let author = members::address(&by, message.record.from_member_id).await?.map(|email| email.to_string());
    let can_retry = message.recipients.iter().any(|to| !to.status.is_pending() && to.status != Status::Sent);
    let is_held = actions::is_held(&by, &message).await?;
    page.live = message.status.is_pending();
    let page = page.under("/admin/messages", "Messages");
    show!(page, message.title(), "admin/messages/one.html", message: Message, body: MessageBody, author: Option<String>, can_retry: bool, is_held: bool)
}

async fn preview(By(by): By<Viewer>, Path(id): Path<String>) -> Result<impl IntoResponse> {
    let WholeMessage { message, body } = log::get(&by, &id).await?;
    previewed(Ok(Texts {
        subject: message.record.subject,
        html: body.html_body.unwrap_or_default(),
        text: body.text_body,
    }))
}

async fn compose(page: Page, By(by): By<Editor>) -> Shown {
    let from = organisations::usual_sender(&by.store, by.organisation).await?.map(String::from);
    let (templates, accounts) =
        (super::templates::choices(&by).await?, super::newsletters::account_choices(&by).await?);
    let page = page.under("/admin/messages", "Messages");
    show!(page, "Write a message", "admin/messages/new.html", from: Option<String>, templates: Choices, accounts: Choices)
}

async fn send(By(by): By<Sender>, form: Form) -> Result<Done> {
    let fields: MessageFields = form.read()?;
    // The box is about the HTML, and a message without any is not to be refused for it.
    let fields = MessageFields { layout: fields.layout.filter(|_| fields.html_body.is_some()), ..fields };
    let receipt = intake::send(&by, Source::Admin, fields, None).await?;
    Ok(Done::say("The message is in the queue.").to(format!("/admin/messages/{}", receipt.external_id)))
}

async fn cancel(By(by): By<Sender>, Path(id): Path<String>) -> Result<Done> {
    actions::cancel(&by, &id).await.map(|_| Done::say("The message is cancelled."))
}

async fn release(By(by): By<Sender>, Path(id): Path<String>) -> Result<Done> {
    actions::release(&by, &id).await.map(|_| Done::say("The message is released."))
}

async fn retry(By(by): By<Sender>, Path(id): Path<String>) -> Result<Done> {
    actions::retry(&by, &id).await.map(|_| Done::say("It is in the queue again for those who are still owed it."))
}

async fn send_again(By(by): By<Sender>, Path(id): Path<String>) -> Result<Done> {
    let receipt = actions::send_again(&by, &id).await?;
    Ok(Done::say("This is the new copy.").to(format!("/admin/messages/{}", receipt.external_id)))
}
