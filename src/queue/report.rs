//! What a lane's rows say. Every figure is counted from them, for as long as they are kept.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Status;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, DeliveryId, LaneId};
use crate::store::{Db, Past, Rows, sql};
use crate::transport::{Stage, Verdict, gist};

/// `total` is always the sum of the other five.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub total: i64,
    pub sent: i64,
    pub failed: i64,
    pub unconfirmed: i64,
    pub skipped: i64,
    pub waiting: i64,
}

/// What was stored of a lane's figures before its rows were pruned, if they have been. It is JSON with the `counts` in it.
pub async fn kept<T: DeserializeOwned>(db: &Db, lane: LaneId) -> Result<Option<T>> {
    let json = sql!(db, "SELECT final_report FROM lanes WHERE id = {lane}", lane).value::<Option<String>>().await?;
    json.map(|json| serde_json::from_str(&json)).transpose().map_err(Error::internal)
}

pub async fn counts(db: &Db, lane: LaneId) -> Result<Counts> {
    #[derive(Deserialize)]
    struct Kept {
        counts: Counts,
    }
    if let Some(Kept { counts }) = kept(db, lane).await? {
        return Ok(counts);
    }
    let rows = sql!(db, "SELECT status, COUNT(*) FROM deliveries WHERE lane_id = {lane} GROUP BY status", lane);
    let mut counts = Counts::default();
    for (status, count) in rows.all::<(Status, i64)>().await? {
        counts.total += count;
        *match status {
            Status::Sent => &mut counts.sent,
            Status::Unconfirmed => &mut counts.unconfirmed,
            _ if status.is_failure() => &mut counts.failed,
            _ if status.is_pending() => &mut counts.waiting,
            _ => &mut counts.skipped,
        } += count;
    }
    Ok(counts)
}

/// What is left to do in a lane.
#[derive(Debug, PartialEq, Eq, sqlx::FromRow)]
pub struct Remains {
    /// A hand-over is under way.
    pub sending: bool,
    /// Something is in the queue, or will be by itself.
    pub queued: bool,
    /// Something waits for its next attempt, whether or not one is scheduled.
    pub parked: bool,
}

pub async fn remains(db: &Db, lane: LaneId) -> Result<Remains> {
    sql!(
        db,
        "SELECT EXISTS (SELECT 1 FROM deliveries WHERE lane_id = {lane} AND status = 'sending') AS sending,
                EXISTS (SELECT 1 FROM deliveries WHERE lane_id = {lane} AND status = 'in-queue')
                OR EXISTS (SELECT 1 FROM deliveries WHERE lane_id = {lane} AND status = 'waiting-for-next-attempt'
                           AND COALESCE(due_at, 0) > 0) AS queued,
                EXISTS (SELECT 1 FROM deliveries WHERE lane_id = {lane} AND status = 'waiting-for-next-attempt') AS parked",
        lane,
    )
    .one("lane")
    .await
}

/// Why a lane's deliveries failed, most frequent first, with addresses and ids taken out.
pub async fn reasons(db: &Db, lane: LaneId) -> Result<Vec<(String, i64)>> {
    let mut reasons: HashMap<String, i64> = HashMap::new();
    for status in Status::FAILURES {
        let mut after = DeliveryId(0);
        loop {
            let notes: Vec<(DeliveryId, Option<String>)> = sql!(
                db,
                "SELECT id, note FROM deliveries WHERE lane_id = {lane} AND {next} ORDER BY status, id LIMIT 2000",
                lane,
                next = Past("status", status, after.0),
            )
            .all()
            .await?;
            let Some((last, _)) = notes.last() else { break };
            after = *last;
            notes.into_iter().for_each(|(_, note)| *reasons.entry(gist(&note.unwrap_or_default())).or_default() += 1);
        }
    }
    let mut reasons: Vec<_> = reasons.into_iter().collect();
    reasons.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(reasons)
}

/// One try at handing a delivery over.
#[derive(Debug, Clone, Serialize, sqlx::FromRow, ToSchema)]
pub struct Attempt {
    #[serde(skip)]
    pub delivery_id: DeliveryId,
    pub at: Timestamp,
    pub account_id: Option<AccountId>,
    pub stage: Stage,
    pub verdict: Verdict,
    pub duration_ms: f64,
    /// The provider's words, or ours if it had none.
    pub reply: String,
}

/// The attempts at each of these deliveries, oldest first.
pub async fn attempts(db: &Db, ids: impl IntoIterator<Item = DeliveryId>) -> Result<HashMap<DeliveryId, Vec<Attempt>>> {
    let rows = sql!(
        db,
        "SELECT a.delivery_id, a.started_at AS at, a.account_id, a.stage, a.verdict, a.reply,
                CAST(a.micros AS DOUBLE PRECISION) / 1000 AS duration_ms
         FROM {ids} AS r CROSS JOIN attempts a WHERE a.delivery_id = r.id ORDER BY a.version",
        ids = Rows::ids(ids),
    );
    let mut attempts: HashMap<_, Vec<_>> = HashMap::new();
    rows.all()
        .await?
        .into_iter()
        .for_each(|attempt: Attempt| attempts.entry(attempt.delivery_id).or_default().push(attempt));
    Ok(attempts)
}
