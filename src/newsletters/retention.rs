//! Prunes what old issues and imports have left.
//!
//! An issue's report is stored before its first row goes, and is from then on what is shown. Its links
//! and its readers' unsubscribe codes need none of those rows.

use super::issues::IssueRow;
use super::report;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{ImportId, IssueId, LaneId};
use crate::queue::report::remains;
use crate::queue::rows;
use crate::store::sql;

const CHUNK: i64 = 500;

pub async fn drop_history(app: &App, before: Timestamp) -> Result<()> {
    let old = sql!(
        app.store,
        "SELECT id, lane_id FROM issues WHERE closed_at < {before} AND EXISTS (SELECT 1 FROM deliveries WHERE lane_id = issues.lane_id)",
        before,
    );
    for (id, lane) in old.all::<(IssueId, LaneId)>().await? {
        if keep_report(app, id, lane, before).await? {
            while drop_chunk(app, lane).await? {}
        }
    }
    Ok(())
}

/// Says whether the issue's rows may go. They may not while any reader is still waiting.
async fn keep_report(app: &App, id: IssueId, lane: LaneId, before: Timestamp) -> Result<bool> {
    let left = remains(&app.store, lane).await?;
    if left.sending || left.queued || left.parked {
        return Ok(false);
    }
    let report = report::build(&app.store, &IssueRow::any(&app.store, id).await?).await?;
    let tx = app.store.write().await?;
    // It may have been started again while it was being counted.
    let kept = sql!(
        tx,
        "UPDATE lanes SET final_report = COALESCE(final_report, {json})
         WHERE id = {lane} AND (SELECT closed_at FROM issues WHERE id = {id}) < {before}",
        json = serde_json::to_string(&report).map_err(Error::internal)?,
        lane,
        id,
        before,
    );
    let kept = kept.run().await? > 0;
    tx.commit().await.map(|()| kept)
}

async fn drop_chunk(app: &App, lane: LaneId) -> Result<bool> {
    let tx = app.store.write().await?;
    let ids = sql!(tx, "SELECT id FROM deliveries WHERE lane_id = {lane} LIMIT {CHUNK}", lane, CHUNK).column().await?;
    rows::remove(&tx, &ids).await?;
    tx.commit().await.map(|()| !ids.is_empty())
}

/// The rows that an import rejected hold addresses too.
pub async fn drop_rejections(app: &App, before: Timestamp) -> Result<()> {
    let old = sql!(
        app.store,
        "SELECT id FROM imports WHERE created_at < {before} AND EXISTS (SELECT 1 FROM import_rejections WHERE import_id = imports.id)",
        before,
    );
    for id in old.column::<ImportId>().await? {
        loop {
            let tx = app.store.write().await?;
            let deleted = sql!(
                tx,
                "DELETE FROM import_rejections WHERE import_id = {id}
                   AND number IN (SELECT number FROM import_rejections WHERE import_id = {id} LIMIT {CHUNK})",
                id,
                CHUNK,
            );
            if deleted.run().await? == 0 {
                break;
            }
            tx.commit().await?;
        }
    }
    Ok(())
}
