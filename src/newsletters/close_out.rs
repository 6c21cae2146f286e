//! Ends each run of an issue, once, when its rows say that it is over.
//!
//! Nothing tells this loop that an issue has finished; it looks. So a close-out cannot be lost in a
//! crash, or wait for a count that a reader who left has made impossible. The summary is queued in
//! the transaction that closes, so there is exactly one.

use std::time::Duration;

use super::issues::{IssueRow, IssueStatus};
use super::{guard, summary};
use crate::app::App;
use crate::error::Result;
use crate::ids::{IssueId, LaneId};
use crate::jobs::Job;
use crate::queue::{HAS_QUEUED, Lane, report, rows};
use crate::store::{Db, sql};

const POLL: Duration = Duration::from_secs(2);
/// During a send there is a signal for every commit.
const REST: Duration = Duration::from_millis(20);

pub async fn run(app: App) {
    loop {
        let began = std::time::Instant::now();
        if let Err(error) = close_finished(&app).await.and(guard::pause_harmful(&app).await) {
            tracing::error!(%error, "cannot close finished issues");
        }
        // With a thousand issues running, looking must still take only a small part of the time.
        tokio::time::sleep(REST.max(began.elapsed() * 10).min(POLL)).await;
        let _ = tokio::time::timeout(POLL, app.store.signals.settled.rung()).await;
    }
}

async fn close_finished(app: &App) -> Result<()> {
    let running = sql!(
        app.store,
        "SELECT i.id, i.lane_id FROM issues i JOIN lanes l ON l.id = i.lane_id
         WHERE i.lane_id IS NOT NULL AND i.closed_at IS NULL AND i.frozen AND i.status <> 'paused'
           AND NOT (l.open AND {HAS_QUEUED})",
        HAS_QUEUED,
    );
    for (id, lane) in running.all().await? {
        if let Some(ending) = ending(&app.store, id, lane).await? {
            close(app, id, lane, ending).await?;
        }
    }
    Ok(())
}

#[derive(PartialEq)]
pub(super) struct Ending {
    pub status: IssueStatus,
    pub reason: Option<String>,
}

/// How the issue's run has ended, if it has.
async fn ending(db: &Db, id: IssueId, lane: LaneId) -> Result<Option<Ending>> {
    let issue = IssueRow::any(db, id).await?;
    let (open, fault): (bool, Option<String>) =
        sql!(db, "SELECT open, fault FROM lanes WHERE id = {lane}", lane).one("lane").await?;
    let remains = report::remains(db, lane).await?;
    let (status, reason) = match issue.status {
        _ if remains.sending || issue.closed_at.is_some() => return Ok(None),
        IssueStatus::Cancelled => (IssueStatus::Cancelled, None),
        IssueStatus::Sending if fault.is_some() => (IssueStatus::Failed, fault),
        IssueStatus::Sending if open && !remains.queued && remains.parked => {
            (IssueStatus::Partial, Some("the provider kept asking to slow down".into()))
        }
        IssueStatus::Sending if open && !remains.queued => (IssueStatus::Sent, None),
        _ => return Ok(None),
    };
    Ok(Some(Ending { status, reason }))
}

async fn close(app: &App, id: IssueId, lane: LaneId, ending: Ending) -> Result<()> {
    let mut cancelling = ending.status == IssueStatus::Cancelled;
    while cancelling {
        let tx = app.store.write().await?;
        cancelling = rows::cancel_lane(&tx, lane, app.now()).await?;
        tx.commit().await?;
    }
    // Counting a million rows takes too long for a transaction, and none of them can change now.
    let summary = summary::notice(app, id, lane, &ending).await?;

    let tx = app.store.write().await?;
    if self::ending(&tx, id, lane).await?.as_ref() != Some(&ending) {
        return Ok(());
    }
    let Ending { status, reason } = ending;
    sql!(
        tx,
        "UPDATE issues SET status = {status}, reason = {reason}, closed_at = {now} WHERE id = {id}",
        status,
        reason,
        now = app.now(),
        id
    )
    .run()
    .await?;
    Lane::set_open(&tx, lane, false).await?;
    summary.queue(app, &tx).await?;
    Job::Report(id).schedule(&tx, app.now() + app.settings.report_delay).await?;
    tx.commit().await?;
    tracing::info!(issue = %id, %status, "an issue has closed");
    Ok(())
}
