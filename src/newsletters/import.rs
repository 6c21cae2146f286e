//! Brings a file of readers into a newsletter.
//!
//! The upload is stored first, and a job then reads it twice: once to check that all of it can be
//! read, so that a broken file changes nothing, and once to merge it in chunks. Each chunk commits
//! with the counts, which are also how far it has come, so after a crash it goes on from there.
//! Memory does not grow with the file. An import sends no mail.

mod columns;
mod merge;
mod table;

use std::io::{Seek, Write};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::Newsletter;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{ImportId, NewsletterId};
use crate::jobs::Job;
use crate::page::{Page, Paging};
use crate::store::sql;
use crate::tenancy::{Editor, Viewer};
use columns::Line;

pub const MAX_BYTES: u64 = 1 << 30;
const MAX_ROWS: i64 = 10_000_000;
const PART: usize = 512 * 1024;
/// An upload that has been silent for this long was cut off by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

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
    pub created_at: Timestamp,
}

impl Import {
    fn rows_done(&self) -> i64 {
        self.created + self.updated + self.duplicates + self.rejected
    }
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Rejection {
    pub line: i64,
    pub reason: String,
}

pub async fn get(by: &Viewer, id: ImportId) -> Result<Import> {
    sql!(
        by.store,
        "SELECT i.* FROM imports i JOIN newsletters n ON n.id = i.newsletter_id WHERE i.id = {id} AND n.organisation_id = {organisation}",
        id,
        organisation = by.organisation,
    )
    .one("import")
    .await
}

pub async fn rejections(by: &Viewer, id: ImportId, paging: &Paging) -> Result<Page<Rejection>> {
    get(by, id).await?;
    let rows = sql!(
        by.store,
        "SELECT * FROM import_rejections WHERE import_id = {id} AND number > {after} ORDER BY number LIMIT {limit}",
        id,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    #[derive(sqlx::FromRow)]
    struct Numbered {
        number: i64,
        #[sqlx(flatten)]
        rejection: Rejection,
    }
    Ok(paging.page(rows.all().await?, |row: &Numbered| row.number).map(|row| row.rejection))
}

pub fn too_large() -> Error {
    Error::TooLarge("an import may have 1 GB".into())
}

/// Stores the file as it arrives, and starts its import.
pub async fn upload(
    by: &Editor,
    newsletter: NewsletterId,
    file: impl Stream<Item = Result<impl AsRef<[u8]>>>,
) -> Result<Import> {
    let tx = by.store.write().await?;
    Newsletter::load(by, &tx, newsletter).await?;
    let id = sql!(
        tx,
        "INSERT INTO imports (newsletter_id, status, created_at) VALUES ({newsletter}, 'running', {now}) RETURNING id",
        newsletter,
        now = by.now()
    );
    let id = id.value().await?;
    Job::Import(id).schedule(&tx, by.now() + ABANDONED_AFTER).await?;
    tx.commit().await?;

    if let Err(error) = store_parts(by, id, file).await {
        finish(by, id, Some(error.to_string())).await?;
        return Err(error);
    }
    let tx = by.store.write().await?;
    sql!(tx, "UPDATE imports SET uploaded = TRUE WHERE id = {id}", id).run().await?;
    Job::Import(id).schedule(&tx, by.now()).await?;
    by.commit(tx, "import.start", id).await?;
    get(by, id).await
}

async fn store_parts(app: &App, id: ImportId, file: impl Stream<Item = Result<impl AsRef<[u8]>>>) -> Result<()> {
    let mut file = std::pin::pin!(file);
    let (mut part, mut offset) = (Vec::new(), 0);
    loop {
        let chunk = file.next().await.transpose()?;
        part.extend_from_slice(chunk.as_ref().map_or(&[], AsRef::as_ref));
        if offset + part.len() as i64 > MAX_BYTES as i64 {
            return Err(too_large());
        }
        if part.len() >= PART || chunk.is_none() {
            let tx = app.store.write().await?;
            sql!(tx, "INSERT INTO import_parts VALUES ({id}, {offset}, {part})", id, offset, part = &part)
                .run()
                .await?;
            Job::Import(id).schedule(&tx, app.now() + ABANDONED_AFTER).await?;
            tx.commit().await?;
            offset += std::mem::take(&mut part).len() as i64;
        }
        if chunk.is_none() {
            return Ok(());
        }
    }
}

/// The import's job.
pub async fn run(app: &App, id: ImportId) -> Result<()> {
    let import: Import = sql!(app.store, "SELECT * FROM imports WHERE id = {id}", id).one("import").await?;
    let mut error = import.error.clone();
    if import.status == ImportStatus::Running {
        error = if sql!(app.store, "SELECT uploaded FROM imports WHERE id = {id}", id).value().await? {
            match read_and_merge(app, &import).await {
                Err(Error::Malformed(cause)) => Some(cause),
                other => other.map(|()| None)?,
            }
        } else {
            Some("the upload was cut off".into())
        };
    }
    finish(app, id, error).await
}

async fn read_and_merge(app: &App, import: &Import) -> Result<()> {
    let file = fetch(app, import.id).await?;
    let (chunks, mut read) = mpsc::channel::<Vec<Line>>(1);
    let (counted, total) = tokio::sync::oneshot::channel();
    let done = import.rows_done() as usize;
    let reader = tokio::task::spawn_blocking(move || -> Result<(), String> {
        let _ = counted.send(count_rows(&file)?);
        let mut lines = columns::read(table::rows(&file)?)?.skip(done);
        loop {
            let chunk = merge::next_chunk(&mut lines)?;
            if chunk.is_empty() || chunks.blocking_send(chunk).is_err() {
                return Ok(());
            }
        }
    });
    if let Ok(total) = total.await {
        let tx = app.store.write().await?;
        sql!(tx, "UPDATE imports SET total = {total} WHERE id = {id}", total, id = import.id).run().await?;
        tx.commit().await?;
    }
    let mut done = import.rows_done();
    while let Some(chunk) = read.recv().await {
        done = merge::merge(app, import, done, chunk).await?;
    }
    reader.await.map_err(Error::internal)?.map_err(Error::Malformed)
}

fn count_rows(file: &std::fs::File) -> Result<i64, String> {
    let (_, mut rows) = columns::Columns::find(table::rows(file)?)?;
    rows.try_fold(0, |count, row| match row {
        Ok(_) if count == MAX_ROWS => Err("an import may have 10 million rows".into()),
        row => row.map(|_| count + 1),
    })
}

/// The upload, in a temporary file.
async fn fetch(app: &App, id: ImportId) -> Result<std::fs::File> {
    let mut file = tempfile::tempfile().map_err(Error::internal)?;
    loop {
        let offset = file.stream_position().map_err(Error::internal)? as i64;
        let part =
            sql!(app.store, "SELECT bytes FROM import_parts WHERE import_id = {id} AND start = {offset}", id, offset);
        match part.column::<Vec<u8>>().await?.pop().filter(|bytes| !bytes.is_empty()) {
            Some(bytes) => file.write_all(&bytes).map_err(Error::internal)?,
            None => return Ok(file),
        }
    }
}

/// Ends the import, and deletes its file a few parts at a time.
async fn finish(app: &App, id: ImportId, error: Option<String>) -> Result<()> {
    let status = if error.is_some() { ImportStatus::Failed } else { ImportStatus::Done };
    loop {
        let tx = app.store.write().await?;
        sql!(tx, "UPDATE imports SET status = {status}, error = {error} WHERE id = {id}", status, error = &error, id)
            .run()
            .await?;
        let deleted = sql!(
            tx,
            "DELETE FROM import_parts WHERE import_id = {id} AND start IN (SELECT start FROM import_parts WHERE import_id = {id} LIMIT 8)",
            id,
        );
        let deleted = deleted.run().await?;
        tx.commit().await?;
        if deleted == 0 {
            return Ok(());
        }
    }
}
