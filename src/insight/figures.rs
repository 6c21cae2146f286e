//! The figures of newsletters and issues, each at once and however long its list is.

use std::time::Duration;

use serde::de::IgnoredAny;

use super::recount::{Counted, Effort, recounted};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{IssueId, LaneId, NewsletterId};
use crate::newsletters::issues::{Issue, IssueStatus};
use crate::newsletters::recipients::{self, IssueRecipient, RecipientFilter};
use crate::newsletters::report::{self, Report};
use crate::newsletters::segments::{self, Filter};
use crate::page::{Page, Paging};
use crate::queue::report::Counts;
use crate::queue::{self, LaneKind, LaneSpec, SENT};
use crate::store::sql;
use crate::tenancy::Viewer;
use crate::transport::gist;

/// How many of the latest copies a send's speed is taken from.
const SAMPLE: i64 = 1000;

pub async fn readers(by: &Viewer, id: NewsletterId, filter: Filter) -> Result<Counted<i64>> {
    let key = format!("readers of {id} with {}", serde_json::json!(filter));
    recounted(by, Effort::Short, key, move |by| async move { segments::count(&by, id, &filter).await }).await
}

pub async fn active_readers(by: &Viewer, id: NewsletterId) -> Result<Counted<i64>> {
    readers(by, id, Filter::default()).await
}

/// Figures from the middle of a run must not be shown as its end.
fn key(what: &str, issue: &Issue) -> String {
    format!("{what} of {} when closed at {:?}", issue.id, issue.closed_at)
}

pub async fn report(by: &Viewer, issue: &Issue) -> Result<Counted<Report>> {
    let id = issue.id;
    match issue.started_at {
        Some(_) => {
            recounted(by, Effort::Long, key("report", issue), move |by| async move { report::get(&by, id).await }).await
        }
        None => Ok(Counted::NOTHING),
    }
}

#[derive(Default)]
pub struct Progress {
    /// All zero until the list is frozen.
    pub counts: Counts,
    pub is_frozen: bool,
    /// Only its totals are left, and no reader's row.
    pub is_pruned: bool,
    /// Why copies failed, the most frequent first.
    pub reasons: Vec<(String, i64)>,
    /// Copies a second, lately.
    speed: Option<f64>,
}

pub async fn progress(by: &Viewer, issue: &Issue) -> Result<Counted<Progress>> {
    let id = issue.id;
    recounted(by, Effort::Short, key("progress", issue), move |by| async move {
        let frozen = sql!(by.store, "SELECT lane_id, resumed_at FROM issues WHERE id = {id} AND frozen", id);
        let Some((lane, since)) = frozen.optional::<(LaneId, Timestamp)>().await? else {
            return Ok(Progress::default());
        };
        let lately = sql!(
            by.store,
            "SELECT COUNT(*), MIN(changed_at) FROM (SELECT changed_at FROM deliveries
                WHERE lane_id = {lane} AND status {SENT} ORDER BY status DESC, id DESC LIMIT {SAMPLE}) AS latest
             WHERE changed_at >= {since}",
            lane,
            SENT,
            SAMPLE,
            since,
        );
        let (count, first): (i64, Option<Timestamp>) = lately.one("row").await?;
        let speed = first.filter(|_| count >= 10).map(|first| count as f64 / by.now().since(first).as_secs_f64());
        let (counts, reasons) =
            (queue::report::counts(&by.store, lane).await?, queue::report::reasons(&by.store, lane).await?);
        let is_pruned = queue::report::kept::<IgnoredAny>(&by.store, lane).await?.is_some();
        Ok(Progress { counts, is_frozen: true, is_pruned, reasons, speed })
    })
    .await
}

/// When a running send will end: at its account's rate and quota, or at its real speed if that is lower.
pub async fn finishing_time(by: &Viewer, issue: &Issue, progress: &Progress) -> Result<Option<Timestamp>> {
    if issue.status != IssueStatus::Sending || issue.reason.is_some() || !progress.is_frozen {
        return Ok(None);
    }
    let lane = sql!(
        by.store,
        "SELECT l.account_id, l.priority FROM issues i JOIN lanes l ON l.id = i.lane_id WHERE i.id = {id}",
        id = issue.id
    );
    let ((account, priority), waiting) = (lane.one("issue").await?, progress.counts.waiting);
    let route = LaneSpec { organisation: by.organisation, kind: LaneKind::Issue, account, priority };
    let seen = progress.speed.and_then(|speed| Duration::try_from_secs_f64(waiting as f64 / speed).ok());
    Ok(route.time_for(by, waiting).await?.max(seen).map(|left| by.now() + left))
}

/// An issue's readers who fit `filter`, or those who failed for one of [`Progress::reasons`].
pub async fn recipients(
    by: &Viewer,
    id: IssueId,
    filter: RecipientFilter,
    reason: Option<String>,
    paging: &Paging,
) -> Result<Page<IssueRecipient>> {
    let Some(reason) = reason else { return recipients::list(by, id, filter, paging).await };
    let (mut found, mut next, wanted) = (Vec::new(), Some(paging.after()), paging.fetch()?);
    while let Some(after) = next.filter(|_| (found.len() as i64) < wanted) {
        let failed = RecipientFilter { status: "failed".to_string().try_into().ok(), ..Default::default() };
        let page = recipients::list(by, id, failed, &Paging::new(100, Some(after))).await?;
        found.extend(page.data.into_iter().filter(|reader| gist(reader.note.as_deref().unwrap_or_default()) == reason));
        next = page.next.and_then(|cursor| cursor.parse().ok());
    }
    Ok(Page { data: found, next: next.map(|after| after.to_string()) })
}
