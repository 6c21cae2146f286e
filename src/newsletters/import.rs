//! Brings a file of readers into a newsletter.
//!
//! The upload is stored first, and a job then reads it twice: once to check that all of it can be
//! read, so that a broken file changes nothing, and once to merge it in chunks. Each chunk commits
//! with the counts, which are also how far it has come, so after a crash it goes on from there.
//! Memory does not grow with the file. An import sends no mail.

pub mod barred;
mod columns;
mod dates;
mod entry;
mod meanings;
mod merge;
mod plan;
pub mod rejections;
mod sources;
mod table;
pub mod trial;

use std::io::Write;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::Newsletter;
use crate::app::App;
use crate::blobs;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{BlobId, ImportId, NewsletterId};
use crate::jobs::Job;
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Db, Fragment, sql};
use crate::stored::Stored;
use crate::tenancy::{Editor, Viewer};
pub use columns::Column;
use merge::Merger;
pub use plan::ImportOptions;
use plan::Plan;

pub const MAX_BYTES: u64 = 1 << 30;
/// How long the file of a dry run is kept, to be tried with other options or imported.
const KEPT_FOR: Duration = Duration::from_secs(2 * 3600);
const NO_COUNTS: Fragment = Fragment("created = 0, updated = 0, duplicates = 0, rejected = 0, kept_out = 0");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum ImportStatus {
    Running,
    Done,
    Failed,
}

/// Every row is counted in one of `created`, `updated`, `duplicates` and `rejected`.
#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Import {
    pub id: ImportId,
    pub newsletter_id: NewsletterId,
    #[serde(skip)]
    blob_id: BlobId,
    #[serde(skip)]
    options: String,
    /// If so, the counts say what an import would do.
    pub dry_run: bool,
    pub status: ImportStatus,
    /// The rows in the file, once they have been counted.
    pub total: Option<i64>,
    pub created: i64,
    pub updated: i64,
    /// Rows that changed nothing: repeats within the file, and readers who were there already.
    pub duplicates: i64,
    pub rejected: i64,
    /// Readers whom the file has as active, but who had left and so stay out.
    pub kept_out: i64,
    /// Why the file could not be read. Nothing of it was imported.
    pub error: Option<String>,
    /// Those of its first table, once that has been read.
    #[sqlx(try_from = "String")]
    #[schema(value_type = Vec<Column>)]
    pub columns: Stored<Vec<Column>>,
    #[serde(skip)]
    kept_until: Timestamp,
    pub created_at: Timestamp,
}

impl Import {
    pub fn options(&self) -> Result<ImportOptions> {
        serde_json::from_str(&self.options).map_err(Error::internal)
    }

    /// Whether it is a dry run that has ended, and whose file is still there.
    pub fn can_run_again(&self, now: Timestamp) -> bool {
        now < self.kept_until
    }

    pub fn rows_done(&self) -> i64 {
        self.created + self.updated + self.duplicates + self.rejected
    }
}

pub async fn get(by: &Viewer, id: ImportId) -> Result<Import> {
    load(by, &by.store, id).await
}

/// Newest first.
pub async fn list(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<Import>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    let rows = sql!(
        by.store,
        "SELECT * FROM imports WHERE newsletter_id = {newsletter} AND id < {before} ORDER BY id DESC LIMIT {limit}",
        newsletter,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |import: &Import| import.id.0))
}

async fn load(by: &Viewer, db: &Db, id: ImportId) -> Result<Import> {
    sql!(
        db,
        "SELECT i.* FROM imports i JOIN newsletters n ON n.id = i.newsletter_id WHERE i.id = {id} AND n.organisation_id = {organisation}",
        id,
        organisation = by.organisation,
    )
    .one("import")
    .await
}

pub fn too_large() -> Error {
    Error::TooLarge("an import may have 1 GB".into())
}

/// Stores the file as it arrives, and starts its import.
pub async fn upload(
    by: &Editor,
    newsletter: NewsletterId,
    options: ImportOptions,
    file: impl Stream<Item = Result<impl AsRef<[u8]>>>,
) -> Result<Import> {
    Newsletter::load(by, &by.store, newsletter).await?;
    options.settle()?;
    let mut size = 0;
    let capped = file.map(|chunk| {
        size += chunk.as_ref().map_or(0, |chunk| chunk.as_ref().len() as u64);
        if size > MAX_BYTES { Err(too_large()) } else { chunk }
    });
    let blob = blobs::store_stream(by, capped).await?;

    let tx = by.store.write().await?;
    let import: Import = sql!(
        tx,
        "INSERT INTO imports (newsletter_id, blob_id, options, dry_run, status, created_at)
         VALUES ({newsletter}, {blob}, {json}, {dry_run}, 'running', {now}) RETURNING *",
        json = serde_json::to_string(&options).map_err(Error::internal)?,
        dry_run = options.dry_run == Some(true),
        newsletter,
        blob,
        now = by.now(),
    )
    .one("import")
    .await?;
    blobs::keep(&tx, blob).await?;
    Job::Import(import.id).schedule(&tx, by.now()).await?;
    by.commit(tx, "import.start", import.id).await?;
    Ok(import)
}

/// Runs the file of a dry run again with these options, as another dry run or for real.
pub async fn run_again(by: &Editor, id: ImportId, options: ImportOptions) -> Result<()> {
    options.settle()?;
    let tx = by.store.write().await?;
    let import = load(by, &tx, id).await?;
    if !import.can_run_again(by.now()) {
        return Err(Error::Conflict(
            "only a dry run of the last two hours can be run again; upload the file anew".into(),
        ));
    }
    sql!(
        tx,
        "UPDATE imports SET {NO_COUNTS}, options = {json}, dry_run = {dry_run}, status = 'running', total = NULL,
                            error = NULL, kept_until = 0
         WHERE id = {id}",
        NO_COUNTS,
        json = serde_json::to_string(&options).map_err(Error::internal)?,
        dry_run = options.dry_run == Some(true),
        id,
    )
    .run()
    .await?;
    sql!(tx, "DELETE FROM import_rejections WHERE import_id = {id}", id).run().await?;
    blobs::keep(&tx, import.blob_id).await?;
    Job::Import(id).schedule(&tx, by.now()).await?;
    by.commit(tx, "import.start", id).await
}

/// Takes an erased reader out of what the organisation's imports have kept of their files.
pub(super) async fn forget(by: &Editor, email: &Address) -> Result<()> {
    let imports = sql!(
        by.store,
        "SELECT i.* FROM newsletters n CROSS JOIN imports i WHERE n.organisation_id = {organisation} AND i.newsletter_id = n.id",
        organisation = by.organisation,
    );
    for Import { id, columns: Stored(mut columns), .. } in imports.all().await? {
        rejections::forget(by, id, email).await?;
        // Blank cells are left out of the samples, so it cannot be told which of the others are hers.
        if columns.iter().flat_map(|column| &column.samples).any(|cell| email.is_named_in(cell)) {
            columns.iter_mut().for_each(|column| column.samples.clear());
            let (tx, columns) = (by.store.write().await?, serde_json::json!(columns).to_string());
            sql!(tx, "UPDATE imports SET columns = {columns} WHERE id = {id}", columns, id).run().await?;
            tx.commit().await?;
        }
    }
    Ok(())
}

/// The import's job.
pub async fn run(app: &App, id: ImportId) -> Result<()> {
    // What a dry run has seen is only in memory, so after a crash it starts over.
    let tx = app.store.write().await?;
    let restart =
        sql!(tx, "UPDATE imports SET {NO_COUNTS} WHERE id = {id} AND dry_run AND status = 'running'", NO_COUNTS, id);
    if restart.run().await? > 0 {
        sql!(tx, "DELETE FROM import_rejections WHERE import_id = {id}", id).run().await?;
    }
    let import: Import = sql!(tx, "SELECT * FROM imports WHERE id = {id}", id).one("import").await?;
    tx.commit().await?;
    if import.status != ImportStatus::Running {
        return Ok(());
    }
    let (status, error) = match read_and_merge(app, &import).await {
        Err(Error::Malformed(cause)) => (ImportStatus::Failed, Some(cause)),
        other => other.map(|()| (ImportStatus::Done, None))?,
    };
    let tx = app.store.write().await?;
    let kept_until = if import.dry_run { app.now() + KEPT_FOR } else { Timestamp::default() };
    sql!(
        tx,
        "UPDATE imports SET status = {status}, error = {error}, kept_until = {kept_until} WHERE id = {id}",
        status,
        error,
        kept_until,
        id,
    )
    .run()
    .await?;
    blobs::discard(&tx, import.blob_id, kept_until.max(app.now())).await?;
    tx.commit().await
}

async fn read_and_merge(app: &App, import: &Import) -> Result<()> {
    let mut file = tempfile::tempfile().map_err(Error::internal)?;
    blobs::read(&app.store, import.blob_id, |part| file.write_all(part).map_err(Error::internal)).await?;
    let (chunks, mut read) = mpsc::channel(1);
    let options = import.options()?.settle()?;
    let (counted, total) = tokio::sync::oneshot::channel();
    let done = import.rows_done() as usize;
    let reader = tokio::task::spawn_blocking(move || -> Result<(), String> {
        let mut columns = Vec::new();
        let plan = Plan::make(file, options, &mut columns);
        let _ = counted.send((plan.as_ref().ok().map(|plan| plan.rows), columns));
        plan?.read(done, |chunk| chunks.blocking_send(chunk).is_ok())
    });
    if let Ok((total, columns)) = total.await {
        let (tx, columns) = (app.store.write().await?, serde_json::json!(columns).to_string());
        sql!(
            tx,
            "UPDATE imports SET total = {total}, columns = {columns} WHERE id = {id}",
            total,
            columns,
            id = import.id
        )
        .run()
        .await?;
        tx.commit().await?;
    }
    let mut merger = Merger::new(app, import);
    while let Some(chunk) = read.recv().await {
        merger.merge(chunk).await?;
    }
    reader.await.map_err(Error::internal)?.map_err(Error::Malformed)
}
