//! A newsletter's readers: finding, adding, changing, exporting and erasing them.

use std::sync::Arc;

use axum::Json;
use axum::response::Response;

use super::newsletters::{below, tab};
use super::prelude::*;
use crate::http::answers::csv_file;
use crate::ids::{NewsletterId, SubscriberId};
use crate::insight::figures;
use crate::insight::recount::{Effort, recounted};
use crate::newsletters::Newsletter;
use crate::newsletters::privacy::{self, ReaderData};
use crate::newsletters::subscribers::many::{self, BulkChange, SubscriberFilter};
use crate::newsletters::subscribers::{self, Subscriber};

pub fn routes() -> Router {
    Router::new()
        .route("/newsletters/{id}/readers", get(list).post(add))
        .route("/newsletters/{id}/readers/change", post(change))
        .route("/newsletters/{id}/readers.csv", get(export))
        .route("/readers/{id}", get(one).post(edit))
        .route("/readers/{id}/status", post(edit))
        .route("/readers/{id}/data.json", get(data))
        .route("/readers/{id}/erase", post(erase))
}

async fn list(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let (mut page, newsletter) = tab(page, &by, id).await?;
    let (filter, paging) = (page.filter::<SubscriberFilter>().unwrap_or_default(), page.paging());
    // A search that few readers fit has to read the whole list.
    let found =
        recounted(&by, Effort::Short, page.url(), move |by| async move { many::list(&by, id, filter, &paging).await });
    let (found, active) = tokio::try_join!(found, figures::active_readers(&by, id))?;
    let (readers, active, segments) =
        (page.figures(found), page.figures(active), super::segments::choices(&by, id).await?);
    show!(
        page,
        newsletter.name,
        "admin/readers/list.html",
        newsletter: Newsletter,
        readers: Option<Arc<List<Subscriber>>>,
        active: Option<Arc<i64>>,
        segments: Choices,
    )
}

async fn add(By(by): By<Editor>, Path(id): Path<NewsletterId>, form: Form) -> Result<Done> {
    let reader = subscribers::add(&by, id, form.read()?).await?;
    Ok(Done::say(format!("{} is on the list.", reader.email)))
}

/// Changes every reader that the list's filter finds.
async fn change(By(by): By<Editor>, Path(id): Path<NewsletterId>, form: Form) -> Result<Done> {
    let filter = Some(Form::parse(form.get("_filter").unwrap_or_default().as_bytes()).read()?);
    let change = BulkChange { filter, ..form.read()? };
    Ok(Done::say(format!("The change is made to {}.", many::change(&by, id, change).await?.matched.of("reader"))))
}

async fn export(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Result<Response> {
    Ok(csv_file("readers.csv", many::export(&by, id, page.query.read()?).await?))
}

async fn one(page: Page, By(by): By<Viewer>, Path(id): Path<SubscriberId>) -> Shown {
    let data = privacy::export(&by, id).await?;
    let fields = subscribers::field_names(&by, data.subscriber.newsletter_id).await?;
    let (page, _) = below(page, &by, data.subscriber.newsletter_id, "/readers").await?;
    show!(page, data.subscriber.email, "admin/readers/one.html", data: ReaderData, fields: Vec<String>)
}

async fn edit(By(by): By<Editor>, Path(id): Path<SubscriberId>, form: Form) -> Result<Done> {
    let edit = form.changes(&subscribers::get(&by, id).await?)?;
    subscribers::edit(&by, id, super::form::read(&edit)?)
        .await
        .map(|reader| Done::say(format!("{} is saved.", reader.email)))
}

async fn data(By(by): By<Viewer>, Path(id): Path<SubscriberId>) -> Result<Json<ReaderData>> {
    privacy::export(&by, id).await.map(Json)
}

async fn erase(By(by): By<Editor>, Path(id): Path<SubscriberId>) -> Result<Done> {
    let newsletter = subscribers::get(&by, id).await?.newsletter_id;
    privacy::erase(&by, id).await?;
    Ok(Done::say("The reader is erased.").to(format!("/admin/newsletters/{newsletter}/readers")))
}
