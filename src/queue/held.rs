//! Deliveries of `at_most_once` messages that wait for a person, because they may have gone already.
//!
//! They wait as any does that has no next attempt. Their own times are kept beside them.

use super::rows::{CHUNK, WAITING};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{DeliveryId, MessageId};
use crate::store::{Db, Fragment, Rows, Signal, Tx, When, sql};

/// Whether a delivery is as [`hold_all`] left it. One that has been rescheduled or cancelled is not.
const IS_HELD: Fragment = Fragment("status = 'waiting-for-next-attempt' AND deliveries.due_at IS NULL");

/// A delivery, and the time that it had.
type Hold = (DeliveryId, Option<Timestamp>);

/// Has an open, a click or a provider's event count as proof that a waiting delivery went.
pub async fn doubt_all(tx: &Tx) -> Result<()> {
    sql!(
        tx,
        "UPDATE deliveries SET doubts = 1 WHERE lane_id IN (SELECT id FROM lanes) AND {WAITING} AND doubts = 0",
        WAITING
    )
    .run()
    .await
    .map(drop)
}

/// Those of one message, or of all.
pub async fn count(db: &Db, message: Option<MessageId>) -> Result<i64> {
    sql!(
        db,
        "SELECT COUNT(*) FROM held h CROSS JOIN deliveries WHERE id = h.delivery_id AND {IS_HELD} AND {of_message}",
        IS_HELD,
        of_message = When("message_id = ?", message),
    )
    .value()
    .await
}

/// Lets those of one message go, each at its own time, and says whether there were any.
pub async fn release(tx: &Tx, message: MessageId, now: Timestamp) -> Result<bool> {
    Ok(settle(tx, &forget(tx, message).await?, true, now).await? > 0)
}

/// Holds every one that is waiting, and says how many that makes.
pub async fn hold_all(tx: &Tx, note: &str) -> Result<u64> {
    sql!(
        tx,
        "INSERT INTO held SELECT d.id, d.due_at FROM lanes l CROSS JOIN deliveries d
         WHERE l.kind <> 'issue' AND d.lane_id = l.id AND d.status IN ('in-queue', 'waiting-for-next-attempt') AND NOT d.repeatable
         ON CONFLICT DO NOTHING"
    )
    .run()
    .await?;
    sql!(
        tx,
        "UPDATE deliveries SET status = 'waiting-for-next-attempt', holder = NULL, due_at = NULL, note = {note}
         WHERE id IN (SELECT delivery_id FROM held) AND status IN ('in-queue', 'waiting-for-next-attempt')",
        note,
    )
    .run()
    .await
}

/// Lets a chunk of them go, or else cancels it, and says whether there was one.
pub async fn end(tx: &Tx, send: bool, now: Timestamp) -> Result<bool> {
    let chunk = sql!(
        tx,
        "DELETE FROM held WHERE delivery_id IN (SELECT delivery_id FROM held LIMIT {CHUNK}) RETURNING *",
        CHUNK
    );
    let chunk = chunk.all().await?;
    settle(tx, &chunk, send, now).await.map(|_| !chunk.is_empty())
}

/// Lets these go or cancels them, and says how many of them were still held.
async fn settle(tx: &Tx, holds: &[Hold], send: bool, now: Timestamp) -> Result<u64> {
    let rows = holds.iter().map(|(id, due_at)| (id, send.then(|| due_at.unwrap_or(now).micros())));
    tx.signal(Signal::Due);
    sql!(
        tx,
        "UPDATE deliveries SET due_at = r.at, note = NULL, changed_at = {now},
                               status = CASE WHEN r.at IS NULL THEN 'cancelled' ELSE status END
         FROM {rows} AS r WHERE deliveries.id = r.id AND {IS_HELD}",
        now,
        rows = Rows::new("id BIGINT, at BIGINT", rows),
        IS_HELD,
    )
    .run()
    .await
}

/// For a message that a person has decided on by itself.
pub(super) async fn forget(tx: &Tx, message: MessageId) -> Result<Vec<Hold>> {
    sql!(
        tx,
        "DELETE FROM held WHERE delivery_id IN (SELECT id FROM deliveries WHERE message_id = {message}) RETURNING *",
        message
    )
    .all()
    .await
}
