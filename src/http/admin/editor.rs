//! Writing an issue, and the last look before it goes.

use std::sync::Arc;

use axum::Json;
use axum::extract::Request;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::newsletters::below;
use super::prelude::*;
use super::preview::previewed;
use crate::http::extract::whole_body;
use crate::ids::{IssueId, NewsletterId, SubscriberId};
use crate::insight::recount::{Effort, recounted};
use crate::mail::Address;
use crate::newsletters::images::{self, Image};
use crate::newsletters::issues::drafts::{self, Standing, Typed};
use crate::newsletters::issues::{self, Issue};
use crate::newsletters::preflight::{self, Preflight};
use crate::newsletters::rehearsal::{self, AsReader, TestSend};
use crate::newsletters::schedule::SendAt;
use crate::newsletters::{Newsletter, send, subscribers};

pub fn routes() -> Router {
    Router::new()
        .route("/newsletters/{id}/issues", post(start))
        .route("/issues/{id}/draft", post(save))
        .route("/issues/{id}/preview", get(preview).post(preview_typed))
        .route("/issues/{id}/copy", post(copy))
        .route("/issues/{id}/delete", post(delete))
        .route("/issues/{id}/audience", post(choose_audience))
        .route("/issues/{id}/test", post(test))
        .route("/issues/{id}/send", get(review).post(send_now))
        .route("/issues/{id}/schedule", post(schedule))
        .route("/images", post(upload_image))
}

pub(super) async fn editor(page: Page, by: &Viewer, issue: Issue) -> Shown {
    let (page, _) = below(page, by, issue.newsletter_id, "").await?;
    let ((typed, standing), fields) =
        (drafts::open(by, issue.id).await?, subscribers::field_names(by, issue.newsletter_id).await?);
    let reader = first_reader(by, issue.id).await?;
    show!(page, "Write", "admin/issues/editor.html", issue: Issue, typed: Typed, standing: Standing, fields: Vec<String>, reader: Option<Address>)
}

async fn start(By(by): By<Editor>, Path(id): Path<NewsletterId>) -> Result<Done> {
    Ok(Done::default().to(format!("/admin/issues/{}", drafts::start(&by, id, None).await?)))
}

async fn save(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Json<Value>> {
    let Standing { revision, fault, .. } = drafts::save(&by, id, &form.read()?).await?;
    Ok(Json(json!({"revision": revision, "fault": fault})))
}

/// The reader whom the form names as `_as`. If that is blank, the merge fields get their defaults.
async fn chosen(by: &Viewer, id: IssueId, form: &Form) -> Result<Option<SubscriberId>> {
    let Some(email) = form.get("_as") else { return Ok(None) };
    let email = email.parse().map_err(|cause| Error::invalid("as", cause))?;
    Ok(rehearsal::stand_in(by, id, Some(email)).await?.map(|reader| reader.id))
}

async fn first_reader(by: &Viewer, id: IssueId) -> Result<Option<Address>> {
    Ok(rehearsal::stand_in(by, id, None).await?.map(|reader| reader.email))
}

async fn preview(By(by): By<Viewer>, Path(id): Path<IssueId>) -> Result<impl IntoResponse> {
    let subscriber_id = rehearsal::stand_in(&by, id, None).await?.map(|reader| reader.id);
    previewed(rehearsal::preview(&by, id, AsReader { subscriber_id }).await)
}

async fn preview_typed(By(by): By<Viewer>, Path(id): Path<IssueId>, form: Form) -> Result<impl IntoResponse> {
    let rendered = async {
        let reader = AsReader { subscriber_id: chosen(&by, id, &form).await? };
        rehearsal::preview_typed(&by, id, Some(&form.read()?), reader).await
    };
    previewed(rendered.await)
}

/// A new draft with what is in the form, or else with the issue's content.
async fn copy(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    let newsletter = issues::get_uncounted(&by, id).await?.newsletter_id;
    let typed = if form.get("revision").is_some() { form.read()? } else { drafts::open(&by, id).await?.0 };
    Ok(Done::say("This is a new draft.")
        .to(format!("/admin/issues/{}", drafts::start(&by, newsletter, Some(typed)).await?)))
}

async fn delete(By(by): By<Editor>, Path(id): Path<IssueId>) -> Result<Done> {
    Ok(Done::say("The draft is deleted.").to(format!("/admin/newsletters/{}", drafts::delete(&by, id).await?)))
}

async fn upload_image(By(by): By<Editor>, request: Request) -> Result<Json<Image>> {
    images::upload(&by, &whole_body(request, images::MAX_BYTES).await?).await.map(Json)
}

async fn review(page: Page, By(by): By<Viewer>, Path(id): Path<IssueId>) -> Result<axum::response::Response> {
    let issue = issues::get_uncounted(&by, id).await?;
    if !issue.status.is_unsent() {
        return Ok(axum::response::Redirect::to(&format!("/admin/issues/{id}")).into_response());
    }
    let (mut page, newsletter) = below(page, &by, issue.newsletter_id, "").await?;
    let (_, standing) = drafts::open(&by, id).await?;
    let key = format!("preflight of {id} at {} for {}", standing.revision, json!(issue.segments));
    let preflight =
        page.figures(recounted(&by, Effort::Long, key, move |by| async move { preflight::run(&by, id).await }).await?);
    let (segments, me) = (super::segments::choices(&by, newsletter.id).await?, by.actor.name.clone());
    let reader = first_reader(&by, id).await?;
    let zones = jiff::tz::db().available().map(|zone| (zone.to_string(), zone.as_str().replace('_', " "))).collect();
    let shown = show!(
        page,
        "Review and send",
        "admin/issues/review.html",
        issue: Issue,
        newsletter: Newsletter,
        standing: Standing,
        preflight: Option<Arc<Preflight>>,
        segments: Choices,
        zones: Choices,
        me: String,
        reader: Option<Address>,
    );
    Ok(shown?.into_response())
}

async fn choose_audience(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    issues::edit(&by, id, form.read()?).await.map(|_| Done::say("The audience is saved."))
}

async fn test(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    let test = TestSend { subscriber_id: chosen(&by, id, &form).await?, ..form.read()? };
    rehearsal::test_send(&by, id, test).await.map(|_| Done::say("A test copy is on its way."))
}

async fn send_now(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    press(&by, id, &form, SendAt::default()).await
}

async fn schedule(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    press(&by, id, &form, SendAt { at: Some(form.field("at")?), time_zone: form.field("time_zone")? }).await
}

async fn press(by: &Editor, id: IssueId, form: &Form, at: SendAt) -> Result<Done> {
    drafts::check_reviewed(by, id, form.field("revision")?).await?;
    Ok(match send::send(by, id, at).await?.status.is("scheduled") {
        true => Done::say("The issue is scheduled."),
        false => Done::say("The issue is on its way.").to(format!("/admin/issues/{id}")),
    })
}
