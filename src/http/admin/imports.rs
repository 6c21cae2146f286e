//! Importing a file: it is uploaded once, tried as a dry run until its columns are right, and then imported.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};

use super::chart::Bar;
use super::newsletters::{below, tab};
use super::prelude::*;
use crate::http::answers::csv_file;
use crate::http::extract;
use crate::ids::{ImportId, NewsletterId};
use crate::newsletters::Newsletter;
use crate::newsletters::import::rejections::{self, Rejection};
use crate::newsletters::import::{self, Import, ImportOptions};

pub fn routes() -> Router {
    Router::new()
        .route("/newsletters/{id}/imports", get(list).post(upload))
        .route("/imports/{id}", get(one).post(run_again))
        .route("/imports/{id}/rejected.csv", get(rejected))
}

async fn list(page: Page, By(by): By<Viewer>, Path(id): Path<NewsletterId>) -> Shown {
    let (page, newsletter) = tab(page, &by, id).await?;
    let imports = import::list(&by, id, &page.paging()).await?;
    show!(page, newsletter.name, "admin/imports/list.html", newsletter: Newsletter, imports: List<Import>)
}

async fn upload(By(by): By<Editor>, Path(id): Path<NewsletterId>, request: Request) -> Result<Json<Value>> {
    let dry_run = ImportOptions { dry_run: Some(true), ..ImportOptions::default() };
    let import = import::upload(&by, id, dry_run, extract::import_file(request)?).await?;
    Ok(Json(json!({"url": format!("/admin/imports/{}", import.id)})))
}

async fn one(page: Page, By(by): By<Viewer>, Path(id): Path<ImportId>) -> Shown {
    let import = import::get(&by, id).await?;
    let (mut page, _) = below(page, &by, import.newsletter_id, "/imports").await?;
    page.live = import.status.is("running");
    let (options, rejections) = (import.options()?, rejections::list(&by, id, &page.paging_by(20)).await?);
    let mapping = serde_json::from_str(options.columns.as_deref().unwrap_or("{}")).map_err(Error::internal)?;
    let unread = import.total.map_or(1, |total| total - import.rows_done());
    let bar = Bar::new([
        ("good", import.created),
        ("busy", import.updated),
        ("quiet", import.duplicates),
        ("bad", import.rejected),
        ("none", unread),
    ]);
    let (title, can_run_again) =
        (if import.dry_run { "Check the import" } else { "Import" }, import.can_run_again(by.now()));
    show!(
        page,
        title,
        "admin/imports/one.html",
        import: Import,
        options: ImportOptions,
        mapping: BTreeMap<String, String>,
        rejections: List<Rejection>,
        bar: Bar,
        can_run_again: bool,
    )
}

async fn run_again(By(by): By<Editor>, Path(id): Path<ImportId>, form: Form) -> Result<Done> {
    let columns = import::get(&by, id).await?.columns.0.into_iter().enumerate();
    let chosen = columns.filter_map(|(at, column)| Some((column.label, form.get(&format!("_column{at}"))?)));
    let columns = Some(json!(chosen.collect::<BTreeMap<_, _>>()).to_string());
    import::run_again(&by, id, ImportOptions { columns, ..form.read()? }).await.map(|()| Done::default())
}

async fn rejected(By(by): By<Viewer>, Path(id): Path<ImportId>) -> Result<Response> {
    Ok(csv_file("rejected.csv", rejections::file(&by, id).await?))
}
