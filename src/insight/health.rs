//! The whole server as its operator sees it: every organisation's queue, and how each host answers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::overview::{Depth, depths};
use super::recount::{Counted, Effort, recounted};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, OrganisationId};
use crate::queue::{self, PoolState};
use crate::store::{Db, sql};
use crate::tenancy::Operator;
use crate::transport::Verdict;

/// How the attempts at the last day's mail were answered.
#[derive(Clone, Copy, Default)]
pub struct Answers {
    pub attempts: i64,
    pub accepted: i64,
    /// Refused for good.
    pub rejected: i64,
    /// Put off, slowed down or left without an answer.
    pub deferred: i64,
}

impl Answers {
    fn add(&mut self, verdict: Verdict, count: i64) {
        self.attempts += count;
        *match verdict {
            Verdict::Accepted => &mut self.accepted,
            Verdict::DeadAddress | Verdict::Refused | Verdict::SenderFault | Verdict::AccountFault => {
                &mut self.rejected
            }
            _ => &mut self.deferred,
        } += count;
    }
}

#[derive(sqlx::FromRow)]
pub struct Standing {
    pub id: OrganisationId,
    pub name: String,
    pub suspended: bool,
    pub paused_accounts: i64,
    #[sqlx(skip)]
    pub depth: Depth,
    #[sqlx(skip)]
    pub answers: Answers,
}

pub struct Health {
    /// The most troubled first, and then the busiest.
    pub organisations: Vec<Standing>,
    pub hosts: BTreeMap<String, Answers>,
}

pub async fn across(by: &Operator) -> Result<Counted<Health>> {
    recounted(by, Effort::Long, "health".into(), |by| async move {
        count(&by.store, by.now() - Duration::from_hours(24)).await
    })
    .await
}

/// An account, and this node's connections to it.
#[derive(sqlx::FromRow)]
pub struct Pool {
    pub id: AccountId,
    pub name: String,
    pub organisation: String,
    pub host: String,
    pub max_connections: i64,
    /// Why it is paused.
    pub reason: Option<String>,
    /// `None` while it has nothing to send.
    #[sqlx(skip)]
    pub state: Option<PoolState>,
}

/// The paused first, and then those at work.
pub async fn pools(by: &Operator) -> Result<Vec<Pool>> {
    let accounts = sql!(
        by.store,
        "SELECT a.*, o.name AS organisation FROM accounts a JOIN organisations o ON o.id = a.organisation_id"
    );
    let mut states: BTreeMap<_, _> = queue::pools(by).into_iter().map(|state| (state.account_id, state)).collect();
    let mut pools: Vec<_> =
        accounts.all().await?.into_iter().map(|pool: Pool| Pool { state: states.remove(&pool.id), ..pool }).collect();
    pools.sort_by_key(|pool| (pool.reason.is_none(), pool.state.is_none(), pool.id));
    Ok(pools)
}

async fn count(db: &Db, since: Timestamp) -> Result<Health> {
    let standings = sql!(
        db,
        "SELECT id, name, suspended,
                (SELECT COUNT(*) FROM accounts WHERE organisation_id = o.id AND pause IS NOT NULL) AS paused_accounts
         FROM organisations o",
    );
    let mut standings: BTreeMap<_, _> =
        standings.all().await?.into_iter().map(|row: Standing| (Some(row.id), row)).collect();
    for depth in depths(db, None).await? {
        standings.entry(depth.organisation).and_modify(|standing| standing.depth = depth);
    }
    let answers = sql!(
        db,
        "SELECT g.organisation_id, (SELECT host FROM accounts WHERE id = g.account_id), g.verdict, g.count FROM (
            SELECT d.organisation_id, t.account_id, t.verdict, COUNT(*) AS count FROM (
                SELECT m.organisation_id, d.id FROM messages m CROSS JOIN deliveries d
                WHERE m.id > COALESCE((SELECT id FROM messages WHERE created_at < {since} ORDER BY id DESC LIMIT 1), 0)
                  AND d.message_id = m.id
                UNION ALL
                SELECT l.organisation_id, d.id FROM issues i CROSS JOIN lanes l CROSS JOIN deliveries d
                WHERE COALESCE(i.closed_at, {since}) >= {since} AND l.id = i.lane_id AND d.lane_id = l.id
            ) AS d CROSS JOIN attempts t
            WHERE t.delivery_id = d.id AND t.started_at >= {since} AND t.stage <> 'compose' GROUP BY 1, 2, 3) AS g",
        since,
    );
    let mut hosts: BTreeMap<String, Answers> = BTreeMap::new();
    for (organisation, host, verdict, count) in answers.all::<(_, Option<String>, _, _)>().await? {
        standings.entry(Some(organisation)).and_modify(|standing| standing.answers.add(verdict, count));
        host.into_iter().for_each(|host| hosts.entry(host).or_default().add(verdict, count));
    }
    let mut organisations: Vec<_> = standings.into_values().collect();
    organisations.sort_by_key(|row| std::cmp::Reverse((row.paused_accounts, row.depth.queued, row.answers.attempts)));
    Ok(Health { organisations, hosts })
}
