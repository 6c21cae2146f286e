//! What providers and mail servers have said of deliveries, to show it.

use std::collections::HashMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::{DeliveryId, LaneId};
use crate::store::{Db, Rows, sql};

#[derive(Debug, Clone, Serialize, sqlx::FromRow, ToSchema)]
pub struct Heard {
    #[serde(skip)]
    delivery_id: DeliveryId,
    pub kind: EventKind,
    /// When it reached this server.
    pub at: Timestamp,
    /// The receiving server's words, if it is bad news.
    pub reply: Option<String>,
}

/// Oldest first.
pub async fn of(db: &Db, ids: impl IntoIterator<Item = DeliveryId>) -> Result<HashMap<DeliveryId, Vec<Heard>>> {
    let rows = sql!(
        db,
        "SELECT e.delivery_id, e.kind, e.first_at AS at, e.words AS reply
         FROM {ids} AS r CROSS JOIN deliveries d CROSS JOIN {kinds} AS k CROSS JOIN events e
         WHERE d.id = r.id AND e.lane_id = d.lane_id AND e.kind = k.kind AND e.delivery_id = d.id ORDER BY e.first_at",
        ids = Rows::ids(ids),
        kinds = EventKind::table(EventKind::HEARD),
    );
    let mut heard: HashMap<_, Vec<_>> = HashMap::new();
    rows.all().await?.into_iter().for_each(|each: Heard| heard.entry(each.delivery_id).or_default().push(each));
    Ok(heard)
}

/// What became of the copies that the provider took. Each is counted once, under the worst that was
/// heard of it, since a bounce can follow a delivery. Complaints are counted beside that.
#[derive(Debug, Clone, Default, Serialize, serde::Deserialize, sqlx::FromRow, ToSchema)]
pub struct Fates {
    pub delivered: i64,
    pub hard_bounces: i64,
    pub soft_bounces: i64,
    /// The provider never tried them.
    pub withheld: i64,
    pub complaints: i64,
}

pub async fn fates(db: &Db, lane: LaneId) -> Result<Fates> {
    sql!(
        db,
        "WITH bad AS (
             SELECT delivery_id, MAX(CASE kind WHEN 'hard_bounce' THEN 3 WHEN 'withheld' THEN 1 ELSE 2 END) AS worst
             FROM events WHERE lane_id = {lane} AND kind IN ('hard_bounce', 'mailbox_bounce', 'soft_bounce', 'withheld')
             GROUP BY delivery_id)
         SELECT (SELECT COUNT(*) FROM events WHERE lane_id = {lane} AND kind = 'delivered') - COUNT(*) FILTER (WHERE EXISTS (
                    SELECT 1 FROM events WHERE lane_id = {lane} AND kind = 'delivered' AND delivery_id = bad.delivery_id)) AS delivered,
                COUNT(*) FILTER (WHERE worst = 3) AS hard_bounces, COUNT(*) FILTER (WHERE worst = 2) AS soft_bounces,
                COUNT(*) FILTER (WHERE worst = 1) AS withheld,
                (SELECT COUNT(*) FROM events WHERE lane_id = {lane} AND kind = 'complaint') AS complaints
         FROM bad",
        lane,
    )
    .one("row")
    .await
}
