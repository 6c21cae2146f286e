//! Segments, counted while their conditions are typed.

use std::sync::Arc;

use axum::Json;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::newsletters::{below, tab};
use super::prelude::*;
use crate::ids::{NewsletterId, SegmentId};
use crate::insight::figures;
use crate::newsletters::segments::{self, Segment};
use crate::newsletters::{Newsletter, subscribers};
use crate::page::Paging;

/// Blank rows for conditions on fields, beyond those in use.
const SPARE_ROWS: usize = 2;

pub fn routes() -> Router {
    Router::new()
        .route("/newsletters/{id}/segments", get(list).post(create))
        .route("/newsletters/{id}/segments/new", get(new))
        .route("/newsletters/{id}/segments/count", post(count))
        .route("/segments/{id}", get(edit).post(replace))
        .route("/segments/{id}/delete", post(delete))
}

pub(super) async fn choices(by: &Viewer, id: NewsletterId) -> Result<Choices> {
    let segments = segments::list(by, id, &Paging::new(1000, None)).await?.data;
    Ok(segments.into_iter().map(|segment| (segment.id.to_string(), segment.name)).collect())
}

async fn list(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let (mut page, newsletter) = tab(page, &by, id).await?;
    let list = segments::list(&by, id, &page.paging()).await?;
    let sizes =
        try_join_all(list.data.iter().map(|segment| figures::readers(&by, id, segment.filter.0.clone()))).await?;
    let list = page.with_figures(list, sizes);
    show!(
        page,
        newsletter.name,
        "admin/segments/list.html",
        newsletter: Newsletter,
        segments: List<(Segment, Option<Arc<i64>>)> = list,
    )
}

async fn new(page: Page, By(by): By<Editor>, Path(id): Path<NewsletterId>) -> Shown {
    builder(page, &by, id, None).await
}

async fn edit(page: Page, By(by): By<Viewer>, Path(id): Path<SegmentId>) -> Shown {
    let segment = segments::get_uncounted(&by, id).await?;
    builder(page, &by, segment.newsletter_id, Some(segment)).await
}

async fn builder(page: Page, by: &Viewer, id: NewsletterId, segment: Option<Segment>) -> Shown {
    let (page, newsletter) = below(page, by, id, "/segments").await?;
    let tested = segment.iter().flat_map(|segment| &segment.filter.fields).map(|test| test.field.clone());
    let rows = tested.clone().count() + SPARE_ROWS;
    let mut names = subscribers::field_names(by, id).await?;
    names.extend(tested.chain(["email", "name", "locale"].map(String::from)));
    let fields = std::collections::BTreeSet::from_iter(names).into_iter().map(|name| (name.clone(), name)).collect();
    let (title, action) = match &segment {
        Some(segment) => (segment.name.clone(), format!("/admin/segments/{}", segment.id)),
        None => ("New segment".into(), format!("/admin/newsletters/{id}/segments")),
    };
    show!(
        page,
        title,
        "admin/segments/edit.html",
        newsletter: Newsletter,
        segment: Option<Segment>,
        action: String,
        fields: Choices,
        rows: usize,
    )
}

/// The form without its blank rows.
fn typed(form: &Form) -> Result<Value> {
    let mut segment = form.json()?;
    if let Some(Value::Array(rows)) = segment.pointer_mut("/filter/fields") {
        rows.retain(|row| !row["field"].is_null());
    }
    Ok(segment)
}

async fn count(By(by): By<Viewer>, Path(id): Path<NewsletterId>, form: Form) -> Result<Json<Value>> {
    let counted = async { segments::count(&by, id, &super::form::read(&typed(&form)?["filter"])?).await };
    Ok(Json(match counted.await {
        Err(Error::Invalid { .. }) => json!({"count": "–", "text": "A condition is not complete yet."}),
        count => count.map(|count| json!({"count": count.grouped(), "text": "active readers fit"}))?,
    }))
}

fn saved(segment: Segment) -> Done {
    Done::say("The segment is saved.").to(format!("/admin/newsletters/{}/segments", segment.newsletter_id))
}

async fn create(By(by): By<Editor>, Path(id): Path<NewsletterId>, form: Form) -> Result<Done> {
    segments::create(&by, id, super::form::read(&typed(&form)?)?).await.map(saved)
}

async fn replace(By(by): By<Editor>, Path(id): Path<SegmentId>, form: Form) -> Result<Done> {
    segments::replace(&by, id, super::form::read(&typed(&form)?)?).await.map(saved)
}

async fn delete(By(by): By<Editor>, Path(id): Path<SegmentId>) -> Result<Done> {
    let newsletter = segments::get_uncounted(&by, id).await?.newsletter_id;
    segments::delete(&by, id).await?;
    Ok(Done::say("The segment is deleted.").to(format!("/admin/newsletters/{newsletter}/segments")))
}
