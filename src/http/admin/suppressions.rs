//! Addresses that are not mailed, and the bounces that could not be matched to anyone.

use std::sync::Arc;

use axum::Json;
use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};

use super::prelude::*;
use crate::feedback::unmatched::{self, Unmatched};
use crate::http::answers::csv_file;
use crate::http::extract::whole_body;
use crate::ids::{SuppressionId, UnmatchedId};
use crate::insight::recount::{self, Effort, recounted};
use crate::newsletters::import::barred::{self, Barred, BarredOptions};
use crate::suppression::{self, Suppression, SuppressionFilter};

pub fn routes() -> Router {
    Router::new()
        .route("/suppressions", get(list).post(add))
        .route("/suppressions.csv", get(export))
        .route("/suppressions/import", post(import))
        .route("/suppressions/{id}/lift", post(lift))
        .route("/bounces", get(list_unmatched))
        .route("/bounces/{id}/dismiss", post(dismiss))
}

async fn list(mut page: Page, By(by): By<Viewer>) -> Shown {
    let (filter, paging) = (page.filter::<SuppressionFilter>().unwrap_or_default(), page.paging());
    // An organisation's few entries may lie among a great many of others'.
    let found =
        recounted(
            &by,
            Effort::Short,
            page.url(),
            move |by| async move { suppression::list(&by, &filter, &paging).await },
        )
        .await?;
    let entries = page.figures(found);
    show!(page, "Suppressions", "admin/sending/suppressions.html", entries: Option<Arc<List<Suppression>>>)
}

async fn add(By(by): By<Editor>, form: Form) -> Result<Done> {
    suppression::add(&by, form.read()?).await.map(|entry| Done::say(format!("{} is suppressed.", entry.email)))
}

async fn export(page: Page, By(by): By<Viewer>) -> Result<Response> {
    Ok(csv_file("suppressions.csv", suppression::export(&by, page.query.read()?)))
}

async fn import(By(by): By<Editor>, request: Request) -> Result<Json<Value>> {
    let file = whole_body(request, barred::MAX_BYTES).await?;
    let Barred { created, duplicates, rejected, rejections } =
        barred::import(&by, BarredOptions::default(), file).await?;
    recount::note_change(&by, by.organisation);
    let first = rejections.first().map_or_default(|first| format!(", such as {first}"));
    Ok(Json(json!({"said": format!("Added {created}, knew {duplicates} already, and rejected {rejected}{first}.")})))
}

async fn lift(By(by): By<Editor>, Path(id): Path<SuppressionId>) -> Result<Done> {
    suppression::lift(&by, id).await.map(|()| Done::say("The suppression is lifted."))
}

async fn list_unmatched(page: Page, By(by): By<Viewer>) -> Shown {
    let bounces = unmatched::list(&by, &page.paging_by(20)).await?;
    show!(page, "Unmatched bounces", "admin/sending/bounces.html", bounces: List<Unmatched>)
}

async fn dismiss(By(by): By<Editor>, Path(id): Path<UnmatchedId>) -> Result<Done> {
    unmatched::dismiss(&by, id).await.map(|()| Done::say("It is dismissed."))
}
