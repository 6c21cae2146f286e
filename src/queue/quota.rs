//! Daily quotas: an account's, and an organisation's share of an account that is not its own.
//!
//! Use is counted with the claim, so nodes cannot overshoot together. The last 5% of an account's quota
//! is kept for transactional mail.

use super::lanes::{Lane, LaneKind};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::store::{Db, Tx};
use crate::tenancy::accounts::usage::{self, EVERYONE};

pub fn applies(lane: &Lane) -> bool {
    lane.daily_quota.is_some() || lane.daily_cap.is_some()
}

/// The part of its account's quota that a lane may use.
fn share(lane: &Lane) -> Option<i64> {
    let urgent = matches!(lane.kind, LaneKind::Transactional | LaneKind::Notice);
    lane.daily_quota.map(|quota| if urgent { quota } else { quota - quota / 20 })
}

/// How many whole days `count` deliveries would wait for the quota, and how many would go on the last.
pub async fn days_for(db: &Db, lane: &Lane, count: i64, now: Timestamp) -> Result<(i64, i64)> {
    let beyond_today = count.saturating_sub(left(db, lane, now).await?.try_into().unwrap_or(i64::MAX));
    Ok(match share(lane).into_iter().chain(lane.daily_cap).min().map(|daily| daily.max(1)) {
        Some(daily) if beyond_today > 0 => ((beyond_today - 1) / daily + 1, (beyond_today - 1) % daily + 1),
        _ => (0, count),
    })
}

/// How many more deliveries the lane may hand over now.
pub async fn left(db: &Db, lane: &Lane, now: Timestamp) -> Result<usize> {
    let mut left = i64::MAX;
    let ours = share(lane).map(|share| share - lane.used_elsewhere);
    for (limit, organisation) in [(ours, EVERYONE), (lane.daily_cap, lane.organisation_id)] {
        if let Some(limit) = limit {
            left = left.min(limit.saturating_sub(usage::of_day(db, lane.account_id, organisation, now).await?));
        }
    }
    Ok(left.try_into().unwrap_or(0))
}

pub async fn count(tx: &Tx, lane: &Lane, used: i64, now: Timestamp) -> Result<()> {
    usage::add(tx, lane.account_id, lane.organisation_id, used, now).await
}
