//! How an organisation stands: its first steps, what needs a person, its queue and its recent figures.

use std::time::Duration;

use super::recount::{Counted, Effort, recounted};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::feedback::unmatched;
use crate::ids::{AccountId, DomainId, IssueId, NewsletterId, OrganisationId, WebhookId};
use crate::mail::with_defaults;
use crate::newsletters::issues::{self, Issue, IssueStatus};
use crate::page::Paging;
use crate::queue::{QUEUED, Status};
use crate::stats::{self, Trend};
use crate::store::{Db, When, sql};
use crate::tenancy::accounts::{self, AccountView};
use crate::tenancy::domains::{self, Domain};
use crate::tenancy::{Level, Viewer};

const DAY: Duration = Duration::from_hours(24);
const WEEK: Duration = Duration::from_hours(7 * 24);
/// An organisation that has made this many messages has found its way.
const SETTLED_IN: i64 = 25;

#[derive(sqlx::FromRow)]
pub struct Checklist {
    pub account: Option<AccountId>,
    pub has_tested: bool,
    pub has_domain: bool,
    pub newsletter: Option<NewsletterId>,
    pub has_readers: bool,
    pub has_sent: bool,
}

/// `None` once it is all done, or the organisation is at work without it.
pub async fn checklist(by: &Viewer) -> Result<Option<Checklist>> {
    let steps = sql!(
        by.store,
        "SELECT (SELECT MIN(id) FROM accounts WHERE organisation_id = {id}) AS account,
                EXISTS (SELECT 1 FROM audit WHERE organisation_id = {id} AND action = 'account.test')
                    OR EXISTS (SELECT 1 FROM accounts WHERE shared AND organisation_id <> {id}) AS has_tested,
                EXISTS (SELECT 1 FROM domains WHERE organisation_id = {id} AND (granted OR verified)) AS has_domain,
                (SELECT MIN(id) FROM newsletters WHERE organisation_id = {id}) AS newsletter,
                EXISTS (SELECT 1 FROM newsletters n CROSS JOIN subscribers s
                        WHERE n.organisation_id = {id} AND s.newsletter_id = n.id) AS has_readers,
                EXISTS (SELECT 1 FROM lanes l CROSS JOIN deliveries d WHERE l.organisation_id = {id}
                        AND l.kind <> 'notice' AND d.lane_id = l.id AND d.status = 'sent') AS has_sent
         WHERE NOT EXISTS (SELECT 1 FROM lanes WHERE organisation_id = {id} AND kind = 'issue')
           AND {SETTLED_IN} > (SELECT COUNT(*) FROM (SELECT 1 FROM messages WHERE organisation_id = {id} LIMIT {SETTLED_IN}) AS few)",
        id = by.organisation,
        SETTLED_IN,
    );
    let is_open = |steps: &Checklist| !(steps.has_domain && steps.has_readers && steps.has_sent);
    Ok(steps.optional().await?.filter(is_open))
}

/// The issues that are sending, paused or scheduled.
pub async fn under_way(by: &Viewer) -> Result<Vec<Issue>> {
    let ids = sql!(
        by.store,
        "SELECT i.id FROM newsletters n CROSS JOIN issues i
         WHERE n.organisation_id = {organisation} AND i.newsletter_id = n.id AND i.status IN ('sending', 'paused', 'scheduled')
         ORDER BY i.id DESC LIMIT 10",
        organisation = by.organisation,
    );
    let mut running = Vec::new();
    for id in ids.column().await? {
        running.push(issues::get_uncounted(by, id).await?);
    }
    Ok(running)
}

/// Something that will not mend by itself.
pub enum Concern {
    NoAccount,
    PausedAccount {
        name: String,
        reason: String,
    },
    Issue {
        id: IssueId,
        subject: String,
        status: IssueStatus,
        reason: Option<String>,
        unconfirmed: i64,
    },
    /// What its provider says of it, or why its bounces cannot be read.
    Account {
        id: AccountId,
        name: String,
        warning: String,
    },
    /// It is a day old or more, and its key is not in DNS.
    Domain {
        id: DomainId,
        name: String,
    },
    Webhook {
        id: WebhookId,
        reason: String,
    },
    Unmatched,
    Messages {
        status: Status,
        count: i64,
    },
}

pub async fn concerns(by: &Viewer) -> Result<Counted<Vec<Concern>>> {
    recounted(by, Effort::Short, "concerns".into(), |by| async move {
        let mut all = troubled_accounts(&by).await?;
        all.extend(troubled_issues(&by).await?);
        all.extend(failed_messages(&by).await?);
        all.extend(troubled_feedback(&by).await?);
        Ok(all)
    })
    .await
}

async fn troubled_accounts(by: &Viewer) -> Result<Vec<Concern>> {
    let accounts = accounts::list(by, &Paging::default()).await?.data;
    let mut all =
        Vec::from_iter((accounts.is_empty() && own_depth(by).await?.queued > 0).then_some(Concern::NoAccount));
    for AccountView { id, name, reason, warning, bounce_mailbox_fault, .. } in accounts {
        let unread = bounce_mailbox_fault.map(|fault| format!("its bounce mailbox cannot be read: {fault}"));
        all.extend(reason.map(|reason| Concern::PausedAccount { name: name.clone(), reason }));
        all.extend(warning.or(unread).map(|warning| Concern::Account { id, name, warning }));
    }
    let is_overdue = |domain: &Domain| !domain.verified && !domain.granted && by.now().since(domain.created_at) > DAY;
    let domains = domains::list(by, by.organisation, &Paging::default()).await?.data.into_iter().filter(is_overdue);
    all.extend(domains.map(|Domain { id, name, .. }| Concern::Domain { id, name }));
    Ok(all)
}

async fn troubled_feedback(by: &Viewer) -> Result<Vec<Concern>> {
    let disabled = sql!(
        by.store,
        "SELECT id, reason FROM webhooks WHERE organisation_id = {organisation} AND reason IS NOT NULL",
        organisation = by.organisation
    );
    let disabled = disabled
        .all()
        .await?
        .into_iter()
        .filter(|_| by.level >= Level::Manage)
        .map(|(id, reason)| Concern::Webhook { id, reason });
    let kept = unmatched::list(by, &Paging::new(1, None)).await?.data.first().map(|_| Concern::Unmatched);
    Ok(disabled.chain(kept).collect())
}

async fn troubled_issues(by: &Viewer) -> Result<impl Iterator<Item = Concern>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM (
            SELECT i.id, i.subject, i.status, i.reason, (SELECT COUNT(*) FROM deliveries WHERE lane_id = i.lane_id
                       AND status = 'unconfirmed' AND i.closed_at > {since}) AS unconfirmed
            FROM newsletters n CROSS JOIN issues i
            WHERE n.organisation_id = {organisation} AND i.newsletter_id = n.id AND i.status <> 'cancelled') AS issue
         WHERE reason IS NOT NULL OR unconfirmed > 0 ORDER BY id DESC LIMIT 10",
        organisation = by.organisation,
        since = by.now() - WEEK,
    );
    Ok(rows.all::<(_, String, _, _, _)>().await?.into_iter().map(|(id, subject, status, reason, unconfirmed)| {
        Concern::Issue { id, subject: with_defaults(&subject), status, reason, unconfirmed }
    }))
}

/// Dead addresses are not among them: nobody can do anything about those.
async fn failed_messages(by: &Viewer) -> Result<impl Iterator<Item = Concern>> {
    let rows = sql!(
        by.store,
        "SELECT d.status, COUNT(DISTINCT d.message_id) FROM lanes l CROSS JOIN deliveries d
         WHERE l.organisation_id = {organisation} AND l.kind <> 'issue' AND d.lane_id = l.id
           AND d.status IN ('preparing-error', 'sending-error', 'unconfirmed') AND d.changed_at > {since}
           AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = d.message_id AND status = 'sent')
         GROUP BY 1 ORDER BY 1",
        organisation = by.organisation,
        since = by.now() - WEEK,
    );
    Ok(rows.all().await?.into_iter().map(|(status, count)| Concern::Messages { status, count }))
}

/// An organisation's recipients who have yet to be sent to.
#[derive(Clone, Copy, Default, sqlx::FromRow)]
pub struct Depth {
    pub(super) organisation: Option<OrganisationId>,
    /// Waiting only for their turn.
    pub queued: i64,
    /// Scheduled, or waiting for another attempt.
    pub later: i64,
    /// In a stopped issue, or in a message that has not been released.
    pub held: i64,
    /// Since when the first of the queued has waited.
    pub oldest: Option<Timestamp>,
}

pub(super) async fn depths(db: &Db, only: Option<OrganisationId>) -> Result<Vec<Depth>> {
    sql!(
        db,
        "WITH lane AS MATERIALIZED (
            SELECT l.organisation_id, l.open,
                   (SELECT COUNT(*) FROM deliveries WHERE lane_id = l.id AND status IN ('in-queue', 'sending')) AS queued,
                   (SELECT COUNT(*) FROM deliveries WHERE lane_id = l.id AND status = 'waiting-for-next-attempt') AS later,
                   (SELECT COUNT(*) FROM deliveries WHERE lane_id = l.id AND status = 'not-ready-to-queue') AS held,
                   COALESCE((SELECT resumed_at FROM issues WHERE lane_id = l.id),
                            (SELECT created_at FROM messages WHERE id = (SELECT message_id FROM deliveries
                                 WHERE lane_id = l.id AND status {QUEUED} ORDER BY status, id LIMIT 1))) AS since
            FROM lanes l WHERE {only})
         SELECT organisation_id AS organisation,
                CAST(SUM(CASE WHEN open THEN queued ELSE 0 END) AS BIGINT) AS queued,
                CAST(SUM(CASE WHEN open THEN later ELSE 0 END) AS BIGINT) AS later,
                CAST(SUM(CASE WHEN open THEN held ELSE held + queued + later END) AS BIGINT) AS held,
                MIN(CASE WHEN open AND queued > 0 THEN since END) AS oldest
         FROM lane GROUP BY 1",
 QUEUED,
        only = When("l.organisation_id = ?", only),
    )
    .all()
    .await
}

async fn own_depth(by: &Viewer) -> Result<Depth> {
    Ok(depths(&by.store, Some(by.organisation)).await?.pop().unwrap_or_default())
}

pub async fn depth(by: &Viewer) -> Result<Counted<Depth>> {
    recounted(by, Effort::Short, "depth".into(), |by| async move { own_depth(&by).await }).await
}

/// The figures of the last `count` steps of time, of which the last is not over yet.
pub async fn trend(by: &Viewer, count: u32, step: Duration) -> Result<Counted<Trend>> {
    recounted(by, Effort::Long, format!("trend of {count} by {step:?}"), move |by| async move {
        let now = by.now();
        let since =
            now - Duration::from_micros(now.micros().unsigned_abs() % step.as_micros() as u64) - step * (count - 1);
        stats::trend(&by, since, step).await
    })
    .await
}
