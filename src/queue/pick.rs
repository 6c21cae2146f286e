//! Takes a lease on the oldest deliveries of a lane.
//!
//! A lease only keeps other nodes off: the row stays `in-queue`, so losing a lease loses nothing.
//! Picking raises the row's version, which voids whatever an earlier holder might still write.

use std::sync::Arc;
use std::time::Duration;

use super::delivery::{PICKED, Picked};
use super::lanes::{Lane, LaneKind};
use super::ledger::store_outcomes;
use super::policy::Outcome;
use super::{QUEUED, Status};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{DeliveryId, LaneId, NodeId};
use crate::store::{Db, Fragment, Rows, Tx, sql};
use crate::suppression::{BARRED, Reason};

/// A living holder gives back what it has not used within a minute. This is the safety net.
const LEASE: Duration = Duration::from_secs(300);
const UNHELD: Fragment = Fragment("(d.holder IS NULL OR d.holder NOT IN (SELECT id FROM nodes))");

#[derive(sqlx::FromRow)]
struct Candidate {
    #[sqlx(flatten)]
    row: Picked,
    has_left: bool,
    barred: Option<Reason>,
}

pub struct Want {
    pub lane: Arc<Lane>,
    pub count: usize,
    /// Up to here the lane has been picked. PostgreSQL keeps sent rows in the queue's index until it
    /// vacuums, and to pass them all each time would make a long list slower as it goes.
    pub after: DeliveryId,
}

pub struct Pick {
    pub rows: Vec<Picked>,
    /// How far the lane has now been picked.
    pub reached: DeliveryId,
    /// Whether the lane may hold more.
    pub more: bool,
}

/// Leases the next deliveries. Those that may no longer be mailed are settled here, so they take no
/// rate slot and no connection.
pub async fn pick(tx: &Tx, want: &Want, holder: NodeId, now: Timestamp) -> Result<Pick> {
    let Want { ref lane, count, after } = *want;
    let (lane_id, stale) = (lane.id, now - LEASE);
    // The status is a range for the reason given at `QUEUED`.
    let candidates: Vec<Candidate> = sql!(
        tx,
        "SELECT {PICKED}, d.subscriber_id IS NOT NULL AND COALESCE(s.status, '') <> 'active' AS has_left, {BARRED} AS barred
         FROM deliveries d JOIN lanes l ON l.id = d.lane_id LEFT JOIN subscribers s ON s.id = d.subscriber_id
         WHERE d.lane_id = {lane_id} AND (d.status, d.id) > ('in-queue', {after}) AND d.status <= 'in-queue'
           AND ({UNHELD} OR d.changed_at < {stale})
         ORDER BY d.status, d.id LIMIT {count}",
        after,
        PICKED,
        BARRED,
        lane_id,
        UNHELD,
        stale,
        count = count as i64,
    )
    .all()
    .await?;
    let more = candidates.len() == count;
    let Some(last) = candidates.last().map(|candidate| candidate.row.id) else {
        return Ok(Pick { rows: Vec::new(), reached: after, more });
    };
    sql!(
        tx,
        "UPDATE deliveries AS d SET holder = {holder}, version = version + 1, changed_at = {now}
         FROM {ids} AS r WHERE d.id = r.id",
        holder,
        now,
        ids = Rows::ids(candidates.iter().map(|candidate| candidate.row.id)),
    )
    .run()
    .await?;

    let (mut rows, mut barred) = (Vec::with_capacity(candidates.len()), Vec::new());
    for Candidate { mut row, has_left, barred: reason } in candidates {
        row.version += 1;
        match reason {
            Some(reason) if lane.kind != LaneKind::Issue && reason.stops_all_mail() => {
                barred.push(Outcome::ended(&row, Status::Undeliverable, reason.explanation()));
            }
            Some(reason) => barred.push(Outcome::ended(&row, Status::Skipped, reason.explanation())),
            None if has_left => barred.push(Outcome::ended(&row, Status::Skipped, "the reader has left")),
            None => rows.push(row),
        }
    }
    store_outcomes(tx, &barred, now).await?;
    Ok(Pick { rows, reached: last, more })
}

/// Ends those of these leases that `holder` has without knowing it, because the answer to their commit was lost.
pub async fn give_up(tx: &Tx, ids: &[DeliveryId], holder: NodeId) -> Result<()> {
    if !ids.is_empty() {
        sql!(
            tx,
            "UPDATE deliveries SET holder = NULL WHERE id IN {ids} AND holder = {holder} AND status = 'in-queue'",
            ids = Rows::ids(ids),
            holder
        )
        .run()
        .await?;
    }
    Ok(())
}

/// The lane's next delivery, only to look at.
pub async fn peek(db: &Db, lane: LaneId) -> Result<Option<Picked>> {
    sql!(
        db,
        "SELECT {PICKED} FROM deliveries d LEFT JOIN subscribers s ON s.id = d.subscriber_id
         WHERE d.lane_id = {lane} AND d.status {QUEUED} ORDER BY d.status, d.id LIMIT 1",
        QUEUED,
        PICKED,
        lane,
    )
    .optional()
    .await
}
