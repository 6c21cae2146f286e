//! The buttons on an issue: send, schedule, pause, resume and cancel.
//!
//! Each reads the issue and changes it in one transaction, and writers take turns. So of any number
//! of presses, and the scheduler, exactly one finds the issue unsent and gives it its lane. The slow
//! work that follows is a job, so a press is answered at once for any list.

use serde::Deserialize;
use utoipa::ToSchema;

use super::Publication;
use super::issues::{Issue, IssueRow, IssueStatus, drafts};
use super::reader::BUILT_IN_FIELDS;
use super::schedule::SendAt;
use super::segments::Audience;
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{IssueId, LaneId};
use crate::jobs::Job;
use crate::queue::{Lane, LaneKind, LaneSpec, report, rows};
use crate::store::{Db, Tx, sql};
use crate::tenancy::Editor;

const PRIORITY: i64 = -10;

#[derive(Clone, Copy, PartialEq, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum RetryGroup {
    /// Except those whose address is suppressed.
    Failed,
    /// Some of them may get a second copy.
    Unconfirmed,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    pub readers: RetryGroup,
}

pub async fn send(by: &Editor, id: IssueId, at: SendAt) -> Result<Issue> {
    let tx = by.store.write().await?;
    let issue = IssueRow::load(by, &tx, id).await?;
    if !issue.is_unsent() {
        return Err(Error::Conflict(format!("the issue is already {}", issue.status)));
    }
    let (spec, audience) = check_first(by, &tx, &issue).await?;
    let action = match at.resolve()? {
        Some(at) if by.now().since(at) > by.settings.schedule_grace => {
            return Err(Error::invalid("at", "is in the past"));
        }
        Some(at) if at > by.now() => {
            sql!(
                tx,
                "UPDATE issues SET status = 'scheduled', reason = NULL, scheduled_at = {at} WHERE id = {id}",
                at,
                id
            )
            .run()
            .await?;
            Job::StartScheduled(id).schedule(&tx, at).await?;
            "issue.schedule"
        }
        _ => {
            start_first(by, &tx, id, spec, &audience).await?;
            "issue.send"
        }
    };
    // A pause, a resumption and a cancellation count the rows; a first press has none to count.
    let issue = IssueRow::any(&tx, id).await?.view_uncounted();
    by.commit(tx, action, id).await?;
    Ok(issue)
}

/// The scheduler's press. An issue that cannot go, or is long overdue, is held as a draft for a person.
pub async fn start_scheduled(app: &App, id: IssueId) -> Result<()> {
    let tx = app.store.write().await?;
    let issue = IssueRow::any(&tx, id).await?;
    let due = issue.scheduled_at.filter(|at| issue.status == IssueStatus::Scheduled && *at <= app.now());
    let Some(at) = due else { return Ok(()) };
    let reason = match check_first(app, &tx, &issue).await {
        Err(error @ Error::Database(_)) => return Err(error),
        Err(refusal) => format!("it could not be sent at {at}: {refusal}"),
        Ok(_) if app.now().since(at) > app.settings.schedule_grace => {
            format!("it was due at {at}, too long ago to send without asking; send it again if it should still go")
        }
        Ok((spec, audience)) => {
            start_first(app, &tx, id, spec, &audience).await?;
            return tx.commit().await;
        }
    };
    tracing::warn!(issue = %id, reason, "a scheduled issue is held");
    sql!(tx, "UPDATE issues SET status = 'draft', reason = {reason} WHERE id = {id}", reason, id).run().await?;
    tx.commit().await
}

pub(super) fn route(publication: &Publication) -> LaneSpec {
    LaneSpec {
        organisation: publication.organisation_id,
        kind: LaneKind::Issue,
        account: publication.account_id,
        priority: PRIORITY,
    }
}

/// Checks that the issue can go, and says by which route.
pub(super) async fn check(app: &App, tx: &Db, issue: &IssueRow) -> Result<LaneSpec> {
    let (id, newsletter) = (issue.id, issue.newsletter_id);
    let publication = Publication::by_id(tx, newsletter).await?;
    let spec = route(&publication);
    spec.check(tx, &app.settings, &[&publication.from.address], true).await?;
    let required: String =
        sql!(tx, "SELECT required_fields FROM issue_bodies WHERE issue_id = {id}", id).value().await?;
    let known: Vec<String> =
        sql!(tx, "SELECT name FROM newsletter_fields WHERE newsletter_id = {newsletter}", newsletter).column().await?;
    let is_known = |name: &str| BUILT_IN_FIELDS.contains(&name) || known.iter().any(|known| known == name);
    match required.split_whitespace().find(|name| !is_known(name)) {
        None => Ok(spec),
        Some(name) => Err(Error::invalid(
            "content",
            format!("no reader has the field `{name}`; correct the tag, or write {{{{ {name} | default(\"…\") }}}}"),
        )),
    }
}

/// As [`check`] for an issue that has never started, and also says to whom it would go.
async fn check_first(app: &App, tx: &Tx, issue: &IssueRow) -> Result<(LaneSpec, Audience)> {
    drafts::check_finished(tx, issue.id).await?;
    Ok((check(app, tx, issue).await?, issue.audience(tx, app.now()).await?))
}

/// Gives the issue its lane, and fixes its list and its tracking for good.
async fn start_first(app: &App, tx: &Tx, id: IssueId, spec: LaneSpec, audience: &Audience) -> Result<()> {
    sql!(
        tx,
        "UPDATE issues SET audience = {audience}, tracked = (SELECT tracking FROM newsletters WHERE id = newsletter_id) WHERE id = {id}",
        audience = serde_json::json!(audience).to_string(),
        id,
    )
    .run()
    .await?;
    start(app, tx, id, spec.lane(tx).await?).await
}

/// Marks the issue as sending through `lane`.
async fn start(app: &App, tx: &Tx, id: IssueId, lane: LaneId) -> Result<()> {
    sql!(
        tx,
        "UPDATE issues SET status = 'sending', reason = NULL, closed_at = NULL, lane_id = {lane}, resumed_at = {now},
                started_at = COALESCE(started_at, {now}), sender = (SELECT sender FROM newsletters WHERE id = newsletter_id)
         WHERE id = {id}",
        lane,
        now = app.now(),
        id,
    )
    .run()
    .await?;
    Job::Launch(id).schedule(tx, app.now()).await
}

/// Stops a send; copies that are already claimed still go. A scheduled issue becomes a draft again.
pub async fn pause(by: &Editor, id: IssueId) -> Result<Issue> {
    press(by, id, "issue.pause", async |tx, issue| match issue.status {
        IssueStatus::Scheduled => stop(tx, issue, IssueStatus::Draft, None).await,
        IssueStatus::Sending | IssueStatus::Paused => stop(tx, issue, IssueStatus::Paused, None).await,
        status => Err(Error::Conflict(format!("the issue is {status}, so there is nothing to pause"))),
    })
    .await
}

/// Sends to the readers who are still waiting, from the newsletter's present sender and account.
pub async fn resume(by: &Editor, id: IssueId) -> Result<Issue> {
    press(by, id, "issue.resume", async |tx, issue| match (issue.status, issue.lane_id) {
        (IssueStatus::Paused | IssueStatus::Partial | IssueStatus::Failed, Some(lane)) => {
            restart(by, tx, issue, lane).await
        }
        (IssueStatus::Sending, _) => Err(Error::Conflict("the issue is already sending".into())),
        (status, _) => {
            Err(Error::Conflict(format!("the issue is {status}; only a paused, partial or failed one can be resumed")))
        }
    })
    .await
}

async fn restart(app: &App, tx: &Tx, issue: &IssueRow, lane: LaneId) -> Result<()> {
    if report::kept::<serde::de::IgnoredAny>(tx, lane).await?.is_some() {
        return Err(Error::Conflict("the issue's list of readers is no longer kept".into()));
    }
    Lane::reroute(tx, lane, check(app, tx, issue).await?.account).await?;
    Lane::set_open(tx, lane, false).await?;
    start(app, tx, issue.id, lane).await
}

fn closed_lane(issue: &IssueRow) -> Result<LaneId> {
    let closed = matches!(issue.status, IssueStatus::Sent | IssueStatus::Partial | IssueStatus::Failed);
    issue
        .lane_id
        .filter(|_| closed)
        .ok_or(Error::Conflict(format!("the issue is {}; wait until its send has ended", issue.status)))
}

/// Sends again to the failed or the unconfirmed, and to any who are still waiting.
pub async fn retry(by: &Editor, id: IssueId, Retry { readers }: Retry) -> Result<Issue> {
    let action = if readers == RetryGroup::Failed { "issue.retry_failed" } else { "issue.retry_unconfirmed" };
    press(by, id, action, async |tx, issue| {
        sql!(tx, "UPDATE issues SET retrying = {readers} WHERE id = {id}", readers, id).run().await?;
        restart(by, tx, issue, closed_lane(issue)?).await
    })
    .await
}

/// Counts the unconfirmed as sent, for someone who has seen them in the provider's log.
pub async fn settle(by: &Editor, id: IssueId) -> Result<Issue> {
    loop {
        let tx = by.store.write().await?;
        let issue = IssueRow::load(by, &tx, id).await?;
        if !rows::confirm_lane(&tx, closed_lane(&issue)?, by.now()).await? {
            by.commit(tx, "issue.settle_unconfirmed", id).await?;
            return issue.view(by).await;
        }
        tx.commit().await?;
    }
}

/// Withdraws every copy that has not been claimed, for good.
pub async fn cancel(by: &Editor, id: IssueId) -> Result<Issue> {
    press(by, id, "issue.cancel", async |tx, issue| match issue.status {
        IssueStatus::Cancelled => Ok(()),
        IssueStatus::Sent => Err(Error::Conflict("the issue is already sent".into())),
        _ => stop(tx, issue, IssueStatus::Cancelled, None).await,
    })
    .await
}

/// Stops every issue that is under way, and says how many those are. One that had stopped already keeps
/// its status and its reason, but gets the `doubt` too: whoever resumes it has to know.
pub async fn hold_all(tx: &Tx, doubt: &str) -> Result<usize> {
    let ids = sql!(tx, "SELECT id FROM issues WHERE status IN ('scheduled', 'sending', 'paused')").column().await?;
    for id in &ids {
        let issue = IssueRow::any(tx, *id).await?;
        let status = if issue.is_unsent() { IssueStatus::Draft } else { IssueStatus::Paused };
        let earlier = issue.reason.as_ref().map_or_default(|reason| format!("{reason}; "));
        stop(tx, &issue, status, Some(format!("{earlier}held, because {doubt}"))).await?;
    }
    let since = format!("; later {doubt}");
    sql!(tx, "UPDATE issues SET reason = reason || {since} WHERE status IN ('partial', 'failed')", since).run().await?;
    Ok(ids.len())
}

async fn press(
    by: &Editor,
    id: IssueId,
    action: &str,
    change: impl AsyncFnOnce(&Tx, &IssueRow) -> Result<()>,
) -> Result<Issue> {
    let tx = by.store.write().await?;
    change(&tx, &IssueRow::load(by, &tx, id).await?).await?;
    let after = IssueRow::any(&tx, id).await?;
    by.commit(tx, action, id).await?;
    after.view(by).await
}

pub(super) async fn stop(tx: &Tx, issue: &IssueRow, status: IssueStatus, reason: Option<String>) -> Result<()> {
    sql!(
        tx,
        "UPDATE issues SET status = {status}, reason = {reason}, closed_at = NULL WHERE id = {id}",
        reason,
        status,
        id = issue.id
    )
    .run()
    .await?;
    match issue.lane_id {
        Some(lane) => Lane::set_open(tx, lane, false).await,
        None => Ok(()),
    }
}
