//! Daily quotas: an account's, and an organisation's share of an account that is not its own.
//!
//! A day is the last 24 hours, counted in steps of ten minutes and rounded against us. Use is
//! counted with the claim, so nodes cannot overshoot together. The last 5% of an account's quota is
//! kept for transactional mail.

use super::lanes::{Lane, LaneKind};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::OrganisationId;
use crate::store::{Db, Rows, Tx, sql};

const STEP_SECONDS: i64 = 600;
const STEPS_A_DAY: i64 = 24 * 3600 / STEP_SECONDS;
/// Under this id is the use by all organisations together.
const EVERYONE: OrganisationId = OrganisationId(0);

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
    for (limit, organisation) in [(share(lane), EVERYONE), (lane.daily_cap, lane.organisation_id)] {
        let Some(limit) = limit else { continue };
        let used = sql!(
            db,
            "SELECT CAST(COALESCE(SUM(used), 0) AS BIGINT) FROM quota_use
             WHERE account_id = {account} AND organisation_id = {organisation} AND step >= {first}",
            account = lane.account_id,
            organisation,
            first = now.seconds() / STEP_SECONDS - STEPS_A_DAY,
        );
        left = left.min(limit - used.value::<i64>().await?);
    }
    Ok(left.try_into().unwrap_or(0))
}

pub async fn count(tx: &Tx, lane: &Lane, used: i64, now: Timestamp) -> Result<()> {
    sql!(
        tx,
        "INSERT INTO quota_use (account_id, organisation_id, step, used)
         SELECT {account}, id, {step}, {used} FROM {organisations} AS r WHERE TRUE
         ON CONFLICT (account_id, organisation_id, step) DO UPDATE SET used = quota_use.used + excluded.used",
        account = lane.account_id,
        step = now.seconds() / STEP_SECONDS,
        used,
        organisations = Rows::ids([EVERYONE, lane.organisation_id]),
    )
    .run()
    .await
    .map(drop)
}
