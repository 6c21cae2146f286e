//! Puts deliveries in the queue, and changes those that are not being handed over.
//!
//! Each change here clears the row's holder. A node that has it on lease then finds its claim
//! refused, and whatever it reports but an acceptance is ignored.

use std::ops::Range;

use serde_json::json;

use super::policy::Outcome;
use super::{Status, held};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::{DeliveryId, LaneId, MessageId, NewsletterId, SubscriberId};
use crate::mail::Address;
use crate::store::{Db, Fragment, Param, Rows, Signal, Tx, When, sql};
use crate::suppression::BARRED;
use crate::webhooks::outbox::{self, About};
use crate::webhooks::{Topic, calls};

/// How many rows one transaction may change, so that no other writer waits for long.
pub const CHUNK: i64 = 4000;
/// Spelled exactly as in the index on `expires_at`, or that is not used.
pub(super) const WAITING: Fragment =
    Fragment("status IN ('in-queue', 'not-ready-to-queue', 'waiting-for-next-attempt')");

/// A stretch of a newsletter's subscribers, for an issue's lane.
pub struct Readers<A> {
    pub newsletter: NewsletterId,
    pub after: SubscriberId,
    pub up_to: SubscriberId,
    /// Whoever became active later is left out. Whoever left or was suppressed later is in, to be skipped.
    pub cut_off: Timestamp,
    /// A further condition on the subscriber `d`.
    pub audience: A,
    pub batch_size: i64,
}

/// Adds a delivery for each of those readers who may be mailed.
pub async fn add_readers<'q>(tx: &Tx, lane: LaneId, readers: Readers<impl Param<'q>>, now: Timestamp) -> Result<()> {
    let Readers { newsletter, after, up_to, cut_off, audience, batch_size } = readers;
    let added = sql!(
        tx,
        "INSERT INTO deliveries (lane_id, subscriber_id, email, email_key, status, repeatable, changed_at)
         SELECT l.id, d.id, d.email, d.email_key, 'in-queue', FALSE, {now}
         FROM lanes l CROSS JOIN subscribers d
         WHERE l.id = {lane} AND d.newsletter_id = {newsletter} AND d.id > {after} AND d.id <= {up_to}
           AND CASE WHEN d.status_since <= {cut_off} THEN d.status = 'active' ELSE d.was_active END AND {audience}
           AND ({BARRED} IS NULL OR {cut_off} < (SELECT MIN(created_at) FROM suppressions WHERE email_key = d.email_key))
         ORDER BY d.id ON CONFLICT DO NOTHING",
        now,
        lane,
        newsletter,
        after,
        up_to,
        cut_off,
        audience,
        BARRED,
    );
    added.run().await?;
    sql!(
        tx,
        "UPDATE lanes SET batch_size = {batch_size}, first_id = (SELECT MIN(id) FROM deliveries WHERE lane_id = {lane} AND status = 'in-queue')
         WHERE id = {lane} AND first_id IS NULL",
        batch_size,
        lane,
    )
    .run()
    .await
    .map(drop)
}

/// One recipient of a message.
pub struct Recipient<'a> {
    pub lane: LaneId,
    pub message: MessageId,
    pub subscriber: Option<SubscriberId>,
    pub address: &'a Address,
    /// Whether it is sent again after a hand-over in doubt.
    pub repeatable: bool,
    pub start: Start<'a>,
    pub expires_at: Option<Timestamp>,
}

/// How a message's deliveries begin.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Now,
    At(Timestamp),
    /// Not until it is released.
    Held,
    /// It cannot be built, for this reason.
    Broken(&'a str),
}

impl<'a> Start<'a> {
    /// The status, the due time and the note.
    fn columns(self) -> (Status, Option<Timestamp>, Option<&'a str>) {
        match self {
            Self::Now => (Status::InQueue, None, None),
            Self::At(due_at) => (Status::WaitingForNextAttempt, Some(due_at), None),
            Self::Held => (Status::NotReadyToQueue, None, None),
            Self::Broken(cause) => (Status::PreparingError, None, Some(cause)),
        }
    }
}

pub async fn add_recipients(tx: &Tx, recipients: &[Recipient<'_>], now: Timestamp) -> Result<()> {
    let rows = Rows::new(
        "lane_id BIGINT, message_id BIGINT, subscriber_id BIGINT, email TEXT, email_key TEXT, repeatable BOOLEAN, status TEXT, \
         due_at BIGINT, note TEXT, expires_at BIGINT",
        recipients.iter().map(|r| {
            let (status, due_at, note) = r.start.columns();
            let (due_at, expires_at) = (due_at.map(Timestamp::micros), r.expires_at.map(Timestamp::micros));
            (
                r.lane,
                r.message,
                r.subscriber,
                r.address,
                r.address.key(),
                r.repeatable,
                status,
                due_at,
                note,
                expires_at,
            )
        }),
    );
    sql!(
        tx,
        "INSERT INTO deliveries (lane_id, message_id, subscriber_id, email, email_key, repeatable, status, due_at, note, expires_at, changed_at)
         SELECT r.*, {now} FROM {rows} AS r",
        now,
        rows,
    )
    .run()
    .await?;
    for recipient in recipients {
        if matches!(recipient.start, Start::Now) {
            tx.signal(Signal::Lane(recipient.lane));
        }
        if matches!(recipient.start, Start::At(_)) || recipient.expires_at.is_some() {
            tx.signal(Signal::Due);
        }
        if let Start::Broken(cause) = recipient.start {
            announce_broken(tx, recipient, cause, now).await?;
        }
    }
    Ok(())
}

/// It never reaches the ledger, which tells webhooks of every other failure.
async fn announce_broken(tx: &Tx, recipient: &Recipient<'_>, cause: &str, now: Timestamp) -> Result<()> {
    let rows = sql!(
        tx,
        "SELECT id, version FROM deliveries WHERE message_id = {message} AND email_key = {key}",
        message = recipient.message,
        key = recipient.address.key(),
    );
    let calls = rows
        .all()
        .await?
        .into_iter()
        .filter_map(|(id, version)| ending(id, version, Status::PreparingError, Some(cause)));
    outbox::about_deliveries(tx, calls.collect(), now).await
}

/// Takes out deliveries, with all that is known of them.
pub async fn remove(tx: &Tx, ids: &[DeliveryId]) -> Result<()> {
    let calls = sql!(tx, "SELECT id FROM webhook_calls WHERE delivery_id IN {ids}", ids = Rows::ids(ids));
    calls::delete(tx, &calls.column().await?).await?;
    sql!(tx, "DELETE FROM attempts WHERE delivery_id IN {ids}", ids = Rows::ids(ids)).run().await?;
    sql!(tx, "DELETE FROM provider_ids WHERE delivery_id IN {ids}", ids = Rows::ids(ids)).run().await?;
    sql!(tx, "DELETE FROM events WHERE {events}", events = events_of(ids)).run().await?;
    sql!(tx, "DELETE FROM deliveries WHERE id IN {ids}", ids = Rows::ids(ids)).run().await.map(drop)
}

pub async fn remove_message(tx: &Tx, message: MessageId) -> Result<()> {
    remove(tx, &sql!(tx, "SELECT id FROM deliveries WHERE message_id = {message}", message).column().await?).await
}

/// A condition on `events`.
fn events_of(ids: &[DeliveryId]) -> When<Rows> {
    let keys = ids.iter().flat_map(|id| EventKind::all().map(move |kind| (id, kind)));
    When(
        "(lane_id, kind, delivery_id) IN (SELECT d.lane_id, r.kind, d.id FROM ? AS r CROSS JOIN deliveries d WHERE d.id = r.id)",
        Some(Rows::new("id BIGINT, kind TEXT", keys)),
    )
}

/// Takes the address out of these deliveries and out of others' words about them. Those still waiting are skipped.
pub async fn make_nameless(tx: &Tx, ids: &[DeliveryId], now: Timestamp) -> Result<()> {
    sql!(tx, "UPDATE attempts SET reply = '' WHERE delivery_id IN {ids}", ids = Rows::ids(ids)).run().await?;
    sql!(tx, "UPDATE events SET words = NULL WHERE {events}", events = events_of(ids)).run().await?;
    sql!(tx, "UPDATE webhook_calls SET data = '{{}}' WHERE delivery_id IN {ids}", ids = Rows::ids(ids)).run().await?;
    sql!(
        tx,
        "UPDATE deliveries SET email = 'erased@erased.invalid', email_key = '', note = NULL WHERE id IN {ids}",
        ids = Rows::ids(ids)
    )
    .run()
    .await?;
    sql!(
        tx,
        "UPDATE deliveries AS d SET status = 'skipped', holder = NULL, due_at = NULL, changed_at = {now}
         FROM {ids} AS r WHERE d.id = r.id AND {WAITING}",
        now,
        ids = Rows::ids(ids),
        WAITING,
    )
    .run()
    .await
    .map(drop)
}

/// Cancels a message's waiting deliveries, and says whether there were any.
pub async fn cancel_message(tx: &Tx, message: MessageId, now: Timestamp) -> Result<bool> {
    held::forget(tx, message).await?;
    let cancelled = sql!(
        tx,
        "UPDATE deliveries SET status = 'cancelled', holder = NULL, due_at = NULL, changed_at = {now}
         WHERE message_id = {message} AND {WAITING}",
        now,
        message,
        WAITING,
    );
    Ok(cancelled.run().await? > 0)
}

/// Gives a message's waiting deliveries new times, and says whether there were any.
pub async fn reschedule(tx: &Tx, message: MessageId, due_at: Timestamp, expires_at: Option<Timestamp>) -> Result<bool> {
    held::forget(tx, message).await?;
    tx.signal(Signal::Due);
    let moved = sql!(
        tx,
        "UPDATE deliveries SET status = 'waiting-for-next-attempt', holder = NULL, due_at = {due_at}, expires_at = {expires_at}
         WHERE message_id = {message} AND status IN ('in-queue', 'waiting-for-next-attempt')",
        due_at,
        expires_at,
        message,
    );
    Ok(moved.run().await? > 0)
}

/// Queues again a message's deliveries that ended without being sent, and says whether there were any.
pub async fn retry_message(tx: &Tx, message: MessageId, now: Timestamp) -> Result<bool> {
    let lanes = sql!(
        tx,
        "UPDATE deliveries SET status = 'in-queue', failed_attempts = 0, throttles = 0, doubts = 0, suspect = FALSE,
                               expires_at = CASE WHEN expires_at > {now} THEN expires_at END, changed_at = {now}
         WHERE message_id = {message} AND status NOT IN ('sent', 'sending') AND NOT {WAITING} RETURNING lane_id",
        now,
        message,
        WAITING,
    );
    let lanes = lanes.column().await?;
    lanes.iter().for_each(|lane| tx.signal(Signal::Lane(*lane)));
    Ok(!lanes.is_empty())
}

/// Cancels a chunk of a lane's waiting deliveries, and says whether there were any.
pub async fn cancel_lane(tx: &Tx, lane: LaneId, now: Timestamp) -> Result<bool> {
    let cancelled = sql!(
        tx,
        "UPDATE deliveries SET status = 'cancelled', holder = NULL, due_at = NULL, changed_at = {now}
         WHERE id IN (SELECT id FROM deliveries WHERE lane_id = {lane} AND {WAITING} LIMIT {CHUNK})",
        now,
        lane,
        WAITING,
        CHUNK,
    );
    Ok(cancelled.run().await? > 0)
}

/// Puts a chunk of a lane's deliveries that have `status` back in the queue with all their attempts,
/// and says whether there were any. A failure whose address is suppressed stays a failure.
pub async fn revive(tx: &Tx, lane: LaneId, status: Status, now: Timestamp) -> Result<bool> {
    let revived = sql!(
        tx,
        "UPDATE deliveries SET status = 'in-queue', due_at = NULL, failed_attempts = 0, throttles = 0, suspect = FALSE,
                               changed_at = {now}
         WHERE id IN (SELECT d.id FROM lanes l CROSS JOIN deliveries d WHERE l.id = {lane} AND d.lane_id = {lane} AND d.status = {status}
                        AND NOT ({failed} AND {BARRED} IS NOT NULL) LIMIT {CHUNK})",
        failed = status.is_failure(),
        BARRED,
        now,
        lane,
        status,
        CHUNK,
    );
    Ok(revived.run().await? > 0)
}

/// Counts a chunk of a lane's unconfirmed deliveries as sent, on a person's word, and says whether there were any.
pub async fn confirm_lane(tx: &Tx, lane: LaneId, now: Timestamp) -> Result<bool> {
    let ids = sql!(
        tx,
        "SELECT id FROM deliveries WHERE lane_id = {lane} AND status = 'unconfirmed' LIMIT {CHUNK}",
        lane,
        CHUNK
    )
    .column()
    .await?;
    confirm(tx, ids.iter().copied(), now).await.map(|()| !ids.is_empty())
}

/// Takes an open, a click or a provider's event as proof that these deliveries went.
pub async fn confirm(tx: &Tx, ids: impl IntoIterator<Item = DeliveryId>, now: Timestamp) -> Result<()> {
    // Proof can come before the answer to the dot, or instead of it. It also spares a repeat that is waiting.
    let confirmed = sql!(
        tx,
        "UPDATE deliveries SET status = 'sent', holder = NULL, due_at = NULL, note = NULL
         WHERE id IN {ids} AND (status IN ('unconfirmed', 'sending') OR doubts > 0 AND {WAITING}) RETURNING id, message_id",
        ids = Rows::ids(ids),
        WAITING,
    );
    let confirmed: Vec<(DeliveryId, Option<MessageId>)> = confirmed.all().await?;
    if !confirmed.is_empty() {
        tx.signal(Signal::Settled);
    }
    let calls = confirmed.into_iter().filter_map(|(id, message)| message.and(ending(id, 0, Status::Sent, None)));
    outbox::about_deliveries(tx, calls.collect(), now).await
}

/// What webhooks are told of a delivery that has come to this status, if anything. It can fail again
/// after a retry, but is sent only once.
pub(super) fn ending(delivery: DeliveryId, version: i64, status: Status, note: Option<&str>) -> Option<About<Status>> {
    let (topic, occasion, data) = match status {
        _ if status.is_pending() => return None,
        Status::Sent => (Topic::Sent, 0, json!({})),
        _ => (Topic::Failed, version, json!({"status": status, "reply": note})),
    };
    Some(About { delivery, topic, occasion, status: Some(status), data })
}

/// Makes the deliveries of a batch that are still in the queue wait as `like` does.
pub(super) async fn park(tx: &Tx, batch: &Range<DeliveryId>, like: &Outcome) -> Result<()> {
    sql!(
        tx,
        "UPDATE deliveries SET status = 'waiting-for-next-attempt', holder = NULL, due_at = {due_at},
                               throttles = {throttles}, note = {note}
         WHERE lane_id = {lane} AND status = 'in-queue' AND id >= {start} AND id < {end}",
        due_at = like.due_at,
        throttles = like.throttles,
        note = &like.note,
        lane = like.lane,
        start = batch.start,
        end = batch.end,
    )
    .run()
    .await
    .map(drop)
}

/// When the next delivery falls due or expires.
pub(super) async fn next_due(db: &Db) -> Result<Option<Timestamp>> {
    let (due, expiry): (Option<Timestamp>, Option<Timestamp>) = sql!(
        db,
        "SELECT (SELECT MIN(due_at) FROM deliveries WHERE due_at IS NOT NULL),
                (SELECT MIN(expires_at) FROM deliveries WHERE expires_at IS NOT NULL AND {WAITING})",
        WAITING,
    )
    .one("row")
    .await?;
    Ok(due.into_iter().chain(expiry).min())
}

/// Ends a chunk of the deliveries that have expired, and queues a chunk of those that are due.
pub(super) async fn advance(tx: &Tx, now: Timestamp) -> Result<()> {
    let expired = sql!(
        tx,
        "UPDATE deliveries SET status = 'expired', holder = NULL, due_at = NULL, changed_at = {now}
         WHERE id IN (SELECT id FROM deliveries WHERE expires_at IS NOT NULL AND {WAITING} AND expires_at <= {now} LIMIT {CHUNK})
         RETURNING id, version", now, WAITING, CHUNK, );
    let calls = expired.all().await?.into_iter().filter_map(|(id, version)| ending(id, version, Status::Expired, None));
    outbox::about_deliveries(tx, calls.collect(), now).await?;
    let lanes = sql!(
        tx,
        "UPDATE deliveries SET status = 'in-queue', due_at = NULL
         WHERE id IN (SELECT id FROM deliveries WHERE due_at <= {now} ORDER BY due_at LIMIT {CHUNK}) RETURNING lane_id",
        now,
        CHUNK,
    );
    lanes.column().await?.into_iter().for_each(|lane| tx.signal(Signal::Lane(lane)));
    Ok(())
}
