//! The buttons on an issue: send, schedule, pause, resume and cancel.
//!
//! Each reads the issue and changes it in one transaction, and writers take turns. So of any number
//! of presses, and the scheduler, exactly one finds the issue unsent and gives it its lane. The slow
//! work that follows is a job, so a press is answered at once for any list.

use serde::Deserialize;
use utoipa::ToSchema;

use super::Newsletter;
use super::issues::{Issue, IssueRow, IssueStatus};
use super::reader::BUILT_IN_FIELDS;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{IssueId, LaneId};
use crate::jobs::Job;
use crate::queue::{Lane, LaneKind, LaneSpec};
use crate::store::{Tx, sql};
use crate::tenancy::Editor;

const PRIORITY: i64 = -10;

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendAt {
    /// When to send; now unless given.
    pub at: Option<Timestamp>,
}

pub async fn send(by: &Editor, id: IssueId, SendAt { at }: SendAt) -> Result<Issue> {
    let tx = by.store.write().await?;
    let issue = IssueRow::load(by, &tx, id).await?;
    if !issue.is_unsent() {
        return Err(Error::Conflict(format!("the issue is already {}", issue.status)));
    }
    let spec = check(by, &tx, &issue).await?;
    let action = match at {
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
            start(by, &tx, id, spec.lane(&tx).await?).await?;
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
    let reason = match check(app, &tx, &issue).await {
        Err(error @ Error::Database(_)) => return Err(error),
        Err(refusal) => format!("it could not be sent at {at}: {refusal}"),
        Ok(_) if app.now().since(at) > app.settings.schedule_grace => {
            format!("it was due at {at}, too long ago to send without asking; send it again if it should still go")
        }
        Ok(spec) => {
            start(app, &tx, id, spec.lane(&tx).await?).await?;
            return tx.commit().await;
        }
    };
    tracing::warn!(issue = %id, reason, "a scheduled issue is held");
    sql!(tx, "UPDATE issues SET status = 'draft', reason = {reason} WHERE id = {id}", reason, id).run().await?;
    tx.commit().await
}

/// Checks that the issue can go, and says by which route.
async fn check(app: &App, tx: &Tx, issue: &IssueRow) -> Result<LaneSpec> {
    let (id, newsletter) = (issue.id, issue.newsletter_id);
    let Newsletter { from, account_id: account, .. } =
        sql!(tx, "SELECT * FROM newsletters WHERE id = {newsletter}", newsletter).one("newsletter").await?;
    let spec = LaneSpec { organisation: issue.organisation_id, kind: LaneKind::Issue, account, priority: PRIORITY };
    spec.check(tx, &app.settings, &[&from.address], true).await?;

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

/// Marks the issue as sending through `lane`. Only its first start sets the cut-off of its list.
async fn start(app: &App, tx: &Tx, id: IssueId, lane: LaneId) -> Result<()> {
    sql!(
        tx,
        "UPDATE issues SET status = 'sending', reason = NULL, closed_at = NULL, lane_id = {lane},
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
        IssueStatus::Scheduled => stop(tx, issue, IssueStatus::Draft).await,
        IssueStatus::Sending | IssueStatus::Paused => stop(tx, issue, IssueStatus::Paused).await,
        status => Err(Error::Conflict(format!("the issue is {status}, so there is nothing to pause"))),
    })
    .await
}

/// Sends to the readers who are still waiting, from the newsletter's present sender and account.
pub async fn resume(by: &Editor, id: IssueId) -> Result<Issue> {
    press(by, id, "issue.resume", async |tx, issue| match (issue.status, issue.lane_id) {
        (IssueStatus::Paused | IssueStatus::Partial | IssueStatus::Failed, Some(lane)) => {
            Lane::reroute(tx, lane, check(by, tx, issue).await?.account).await?;
            Lane::set_open(tx, lane, false).await?;
            start(by, tx, id, lane).await
        }
        (IssueStatus::Sending, _) => Err(Error::Conflict("the issue is already sending".into())),
        (status, _) => {
            Err(Error::Conflict(format!("the issue is {status}; only a paused, partial or failed one can be resumed")))
        }
    })
    .await
}

/// Withdraws every copy that has not been claimed, for good.
pub async fn cancel(by: &Editor, id: IssueId) -> Result<Issue> {
    press(by, id, "issue.cancel", async |tx, issue| match issue.status {
        IssueStatus::Cancelled => Ok(()),
        IssueStatus::Sent => Err(Error::Conflict("the issue is already sent".into())),
        _ => stop(tx, issue, IssueStatus::Cancelled).await,
    })
    .await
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

async fn stop(tx: &Tx, issue: &IssueRow, status: IssueStatus) -> Result<()> {
    sql!(
        tx,
        "UPDATE issues SET status = {status}, reason = NULL, closed_at = NULL WHERE id = {id}",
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
