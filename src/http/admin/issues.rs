//! An issue once Send has been pressed: how far it has come, its report, and its readers group by group.

use std::sync::Arc;

use super::chart::Bar;
use super::newsletters::below;
use super::prelude::*;
use crate::clock::Timestamp;
use crate::ids::IssueId;
use crate::insight::figures::{self, Progress};
use crate::insight::recount::{Effort, recounted};
use crate::newsletters::issues::{self, Issue};
use crate::newsletters::recipients::IssueRecipient;
use crate::newsletters::report::Report;
use crate::newsletters::send;
use crate::queue::report::Counts;

/// How many reasons for failure are named one by one.
const REASONS: usize = 8;

pub fn routes() -> Router {
    Router::new()
        .route("/issues/{id}", get(one))
        .route("/issues/{id}/readers", get(readers))
        .route("/issues/{id}/pause", post(pause))
        .route("/issues/{id}/resume", post(resume))
        .route("/issues/{id}/cancel", post(cancel))
        .route("/issues/{id}/retry", post(retry))
        .route("/issues/{id}/settle", post(settle))
}

/// One of the parts that an issue's list falls into.
struct Group {
    /// As the filter on recipients knows it.
    key: &'static str,
    name: &'static str,
    tone: &'static str,
    meaning: &'static str,
    count: i64,
}

fn groups(issue: &Issue, counts: Counts) -> [Group; 5] {
    let group = |key, name, tone, count, meaning| Group { key, name, tone, meaning, count };
    let waiting = match issue.closed_at {
        None => group("waiting", "Waiting", "none", counts.waiting, "Their turn has not come yet."),
        Some(_) => {
            group("waiting", "Never attempted", "none", counts.waiting, "The send ended before their turn came.")
        }
    };
    [
        group("sent", "Sent", "good", counts.sent, "The provider took their copy."),
        group("failed", "Failed", "bad", counts.failed, "Their copy was refused, or could not be made."),
        group(
            "unconfirmed",
            "Unconfirmed",
            "warn",
            counts.unconfirmed,
            "The send was interrupted as their copy was handed over. It may or may not have arrived.",
        ),
        group(
            "skipped",
            "Skipped",
            "quiet",
            counts.skipped,
            "They left or were suppressed meanwhile, or the send was cancelled.",
        ),
        waiting,
    ]
}

fn other_reasons(progress: &Progress) -> i64 {
    progress.reasons.iter().skip(REASONS).map(|(_, count)| count).sum()
}

fn bar(groups: &[Group; 5]) -> Bar {
    Bar::new(groups.iter().map(|group| (group.tone, group.count)))
}

async fn one(page: Page, By(by): By<Viewer>, Path(id): Path<IssueId>) -> Shown {
    let issue = issues::get_uncounted(&by, id).await?;
    if issue.status.is_unsent() {
        return super::editor::editor(page, &by, issue).await;
    }
    let (mut page, _) = below(page, &by, issue.newsletter_id, "").await?;
    let (progress, report) = tokio::try_join!(figures::progress(&by, &issue), figures::report(&by, &issue))?;
    let (progress, report) = (page.figures(progress), page.figures(report));
    page.live |= issue.closed_at.is_none() && issue.started_at.is_some();
    let finishes_at = match &progress {
        Some(progress) => figures::finishing_time(&by, &issue, progress).await?,
        None => None,
    };
    let groups = groups(&issue, progress.as_ref().map_or_default(|progress| progress.counts));
    show!(
        page,
        issue.subject.plain(),
        "admin/issues/report.html",
        issue: Issue,
        progress: Option<Arc<Progress>>,
        report: Option<Arc<Report>>,
        finishes_at: Option<Timestamp>,
        groups: [Group; 5],
    )
}

async fn readers(page: Page, By(by): By<Viewer>, Path(id): Path<IssueId>) -> Shown {
    let issue = issues::get_uncounted(&by, id).await?;
    let mut page = page.under(format!("/admin/issues/{id}"), issue.subject.plain());
    let (filter, reason, paging) = (page.query.read()?, page.query.get("reason").map(String::from), page.paging());
    let found = recounted(&by, Effort::Short, page.url(), move |by| async move {
        figures::recipients(&by, id, filter, reason, &paging).await
    });
    let (found, progress) = tokio::try_join!(found, figures::progress(&by, &issue))?;
    let (readers, progress) = (page.figures(found), page.figures(progress).unwrap_or_default());
    let (groups, is_pruned) = (groups(&issue, progress.counts), progress.is_pruned);
    let group = groups.iter().position(|group| Some(group.key) == page.query.get("status"));
    show!(
        page,
        "Readers of this issue",
        "admin/issues/readers.html",
        issue: Issue,
        readers: Option<Arc<List<IssueRecipient>>>,
        groups: [Group; 5],
        group: Option<usize>,
        is_pruned: bool,
    )
}

async fn pause(By(by): By<Editor>, Path(id): Path<IssueId>) -> Result<Done> {
    let is_draft = send::pause(&by, id).await?.status.is("draft");
    Ok(Done::say(if is_draft { "The issue is a draft again." } else { "The send is paused." }))
}

async fn resume(By(by): By<Editor>, Path(id): Path<IssueId>) -> Result<Done> {
    send::resume(&by, id).await.map(|_| Done::say("The send goes on."))
}

async fn cancel(By(by): By<Editor>, Path(id): Path<IssueId>) -> Result<Done> {
    send::cancel(&by, id).await.map(|_| Done::say("The send is cancelled."))
}

async fn retry(By(by): By<Editor>, Path(id): Path<IssueId>, form: Form) -> Result<Done> {
    send::retry(&by, id, form.read()?).await?;
    Ok(Done::say("They are being tried again.").to(format!("/admin/issues/{id}")))
}

async fn settle(By(by): By<Editor>, Path(id): Path<IssueId>) -> Result<Done> {
    send::settle(&by, id).await.map(|_| Done::say("They now count as sent."))
}
