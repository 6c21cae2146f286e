//! Pauses a send that is harming its sender's name.
//!
//! Providers suspend an account at about these rates, and a bought or stale list reaches them within
//! its first few hundred readers. Only what happened since the send last started counts, so whoever
//! resumes it is not stopped again by the same bounces.

use super::issues::{IssueRow, IssueStatus};
use super::{Publication, send};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{IssueId, LaneId};
use crate::messages::notices::Notice;
use crate::queue::{HAS_QUEUED, SENT};
use crate::store::sql;
use crate::webhooks::{Topic, outbox};

const ENOUGH: i64 = 500;
/// More than one in this many is too many.
const BOUNCES: i64 = 10;
const COMPLAINTS: i64 = 200;

pub async fn pause_harmful(app: &App) -> Result<()> {
    // As a join, PostgreSQL would count complaints by going through all the readers.
    let running = sql!(
        app.store,
        "SELECT i.id, i.lane_id, i.resumed_at,
                (SELECT COUNT(*) FROM deliveries WHERE lane_id = i.lane_id AND status = 'undeliverable' AND changed_at >= i.resumed_at),
                (SELECT COUNT(*) FROM events e CROSS JOIN deliveries d
                 WHERE e.lane_id = i.lane_id AND e.kind = 'hard_bounce' AND d.id = e.delivery_id AND d.changed_at >= i.resumed_at),
                (SELECT COUNT(DISTINCT
                            (SELECT CASE WHEN status = 'sent' THEN id END FROM deliveries WHERE lane_id = i.lane_id AND subscriber_id =
                                (SELECT id FROM subscribers WHERE newsletter_id = i.newsletter_id AND email_key = x.email_key)))
                 FROM suppressions x WHERE x.reason = 'complaint' AND x.created_at >= i.resumed_at AND x.evidence_of = l.organisation_id)
         FROM issues i JOIN lanes l ON l.id = i.lane_id WHERE i.lane_id IS NOT NULL AND i.closed_at IS NULL AND l.open
           AND {HAS_QUEUED}",
        HAS_QUEUED,
    );
    for (id, lane, since, refused, returned, complaints) in
        running.all::<(IssueId, LaneId, Timestamp, i64, i64, i64)>().await?
    {
        let bounces = refused + returned;
        // With at least this many attempts the rates are fine, so there is no need to count further.
        let fine = (bounces * BOUNCES).max(complaints * COMPLAINTS);
        if fine <= ENOUGH {
            continue;
        }
        let sent = sql!(
            app.store,
            "SELECT COUNT(*) FROM (SELECT 1 FROM deliveries WHERE lane_id = {lane} AND status {SENT}
                                   AND changed_at >= {since} ORDER BY status DESC, id DESC LIMIT {fine}) AS recent",
            SENT,
            lane,
            since,
            fine,
        );
        let attempts = refused + sent.value::<i64>().await?;
        if (ENOUGH..fine).contains(&attempts) {
            let (count, what) =
                if bounces * BOUNCES > attempts { (bounces, "bounced") } else { (complaints, "complained") };
            pause(app, id, format!("it paused itself, because {count} of the last {attempts} recipients {what}"))
                .await?;
        }
    }
    Ok(())
}

async fn pause(app: &App, id: IssueId, reason: String) -> Result<()> {
    let issue = IssueRow::any(&app.store, id).await?;
    let data = serde_json::json!({"issue_id": id, "subject": issue.plain_subject(), "reason": reason});
    let sender = Publication::by_id(&app.store, issue.newsletter_id).await?.from.clone();
    let notice = Notice::new(app, issue.organisation_id, "issue_paused", data.clone(), Some(sender)).await?;
    let tx = app.store.write().await?;
    if IssueRow::any(&tx, id).await?.status == IssueStatus::Sending {
        send::stop(&tx, &issue, IssueStatus::Paused, Some(reason)).await?;
        notice.queue(app, &tx).await?;
        outbox::announce(&tx, issue.organisation_id, Topic::IssuePaused, &data, app.now()).await?;
    }
    tx.commit().await
}
