//! Large contents, stored in parts so that no transaction is long.
//!
//! A blob is written before the small commit that refers to it, and that commit calls [`keep`].
//! Until then a job stands ready to delete it, so a crash in between leaves nothing behind.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::BlobId;
use crate::jobs::Job;
use crate::store::{Db, Tx, sql};

const PART: usize = 128 * 1024;
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub async fn store(app: &App, bytes: &[u8]) -> Result<BlobId> {
    store_stream(app, stream::iter(bytes.chunks(PART).map(Ok))).await
}

pub async fn store_stream(app: &App, chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>) -> Result<BlobId> {
    let mut chunks = std::pin::pin!(chunks);
    let (mut known, mut start, mut part) = (None, 0, Vec::new());
    loop {
        let chunk = chunks.next().await.transpose()?;
        part.extend_from_slice(chunk.as_ref().map_or(&[], AsRef::as_ref));
        if part.len() < PART && chunk.is_some() {
            continue;
        }
        let tx = app.store.write().await?;
        let id = match known {
            Some(id) => id,
            None => {
                sql!(tx, "INSERT INTO blobs (created_at) VALUES ({now}) RETURNING id", now = app.now()).value().await?
            }
        };
        sql!(tx, "INSERT INTO blob_parts VALUES ({id}, {start}, {part})", id, start, part = &part).run().await?;
        Job::DropBlob(id).schedule(&tx, app.now() + ABANDONED_AFTER).await?;
        tx.commit().await?;
        if chunk.is_none() {
            return Ok(id);
        }
        (known, start) = (Some(id), start + std::mem::take(&mut part).len() as i64);
    }
}

pub async fn keep(tx: &Tx, id: BlobId) -> Result<()> {
    Job::DropBlob(id).cancel(tx).await
}

pub async fn discard(tx: &Tx, id: BlobId, now: Timestamp) -> Result<()> {
    Job::DropBlob(id).schedule(tx, now).await
}

/// Hands the blob to `take`, a part at a time.
pub async fn read(db: &Db, id: BlobId, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut start = 0;
    loop {
        let part = sql!(db, "SELECT bytes FROM blob_parts WHERE blob_id = {id} AND start = {start}", id, start);
        let Some(bytes) = part.column::<Vec<u8>>().await?.pop().filter(|bytes| !bytes.is_empty()) else {
            return Ok(());
        };
        start += bytes.len() as i64;
        take(&bytes)?;
    }
}

pub async fn read_all(db: &Db, id: BlobId) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    let append = |part: &[u8]| {
        all.extend_from_slice(part);
        Ok(())
    };
    read(db, id, append).await?;
    Ok(all)
}

/// The job that deletes a blob.
pub async fn delete(app: &App, id: BlobId) -> Result<()> {
    loop {
        let tx = app.store.write().await?;
        let parts = sql!(
            tx,
            "DELETE FROM blob_parts WHERE blob_id = {id} AND start IN (SELECT start FROM blob_parts WHERE blob_id = {id} LIMIT 32)",
            id
        );
        if parts.run().await? == 0 {
            sql!(tx, "DELETE FROM blobs WHERE id = {id}", id).run().await?;
            return tx.commit().await;
        }
        tx.commit().await?;
    }
}
