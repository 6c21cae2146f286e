//! Prunes messages that have been finished for long: first their bodies, and if the operator wants, the rest.

use std::borrow::Cow;

use crate::app::App;
use crate::blobs;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{BlobId, MessageId};
use crate::queue::{IS_PENDING, rows};
use crate::store::{Fragment, Param, Params, Rows, Tx, sql};

/// A body may have megabytes, and a message fifty recipients.
const CHUNK: i64 = 100;

/// Whether the message `m` has been finished since before this time.
struct Finished(Timestamp);

impl Param<'_> for Finished {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let (before, is_pending) = (params.add(self.0), params.add(IS_PENDING));
        format!(
            "NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = m.id AND (changed_at >= {before} OR {is_pending}))"
        )
        .into()
    }
}

pub async fn drop_bodies(app: &App, before: Timestamp) -> Result<()> {
    let mut sweep = Sweep::new(app, "SELECT message_id AS id FROM message_bodies", before).await?;
    while let Some((tx, ids)) = sweep.next().await? {
        delete_bodies(&tx, &ids, app.now()).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// What is left is where its links lead, and whom a marketing message's unsubscribe link is for.
pub async fn drop_history(app: &App, before: Timestamp) -> Result<()> {
    let mut sweep = Sweep::new(app, "SELECT id FROM messages", before).await?;
    while let Some((tx, ids)) = sweep.next().await? {
        sql!(
            tx,
            "INSERT INTO former_recipients
             SELECT d.id, l.organisation_id, d.subscriber_id, CASE WHEN d.subscriber_id IS NULL THEN d.email END
             FROM {ids} AS r CROSS JOIN deliveries d CROSS JOIN lanes l
             WHERE d.message_id = r.id AND d.status IN ('sent', 'unconfirmed') AND l.id = d.lane_id AND l.kind = 'marketing'",
            ids = Rows::ids(&ids),
        )
        .run()
        .await?;
        delete_bodies(&tx, &ids, app.now()).await?;
        let deliveries = sql!(tx, "SELECT id FROM deliveries WHERE message_id IN {ids}", ids = Rows::ids(&ids));
        rows::remove(&tx, &deliveries.column().await?).await?;
        sql!(tx, "DELETE FROM messages WHERE id IN {ids}", ids = Rows::ids(&ids)).run().await?;
        tx.commit().await?;
    }
    Ok(())
}

pub(super) async fn delete_bodies(tx: &Tx, ids: &[MessageId], now: Timestamp) -> Result<()> {
    let blobs =
        sql!(tx, "DELETE FROM message_bodies WHERE message_id IN {ids} RETURNING blob_id", ids = Rows::ids(ids));
    for blob in blobs.column::<Option<BlobId>>().await?.into_iter().flatten() {
        blobs::discard(tx, blob, now).await?;
    }
    Ok(())
}

/// Goes through the old ones among some messages, in the order of their ids.
struct Sweep<'a> {
    app: &'a App,
    among: Fragment,
    before: Timestamp,
    after: MessageId,
    end: i64,
}

impl<'a> Sweep<'a> {
    async fn new(app: &'a App, among: &'static str, before: Timestamp) -> Result<Self> {
        let among = Fragment(among);
        let end = sql!(
            app.store,
            "SELECT a.id FROM ({among}) AS a CROSS JOIN messages m WHERE m.id = a.id AND m.created_at >= {before} ORDER BY a.id LIMIT 1",
            among,
            before,
        );
        Ok(Self { app, among, before, after: MessageId(0), end: end.column().await?.pop().unwrap_or(i64::MAX) })
    }

    /// The next that are finished, with the transaction in which that was last seen to be so.
    async fn next(&mut self) -> Result<Option<(Tx, Vec<MessageId>)>> {
        let Self { app, among, before, after, end } = *self;
        let found = sql!(
            app.store,
            "SELECT id FROM ({among}) AS m WHERE id > {after} AND id < {end} AND {finished} ORDER BY id LIMIT {CHUNK}",
            among,
            after,
            end,
            finished = Finished(before),
            CHUNK,
        );
        let found: Vec<MessageId> = found.column().await?;
        let Some(last) = found.last() else { return Ok(None) };
        self.after = *last;
        let tx = app.store.write().await?;
        let still =
            sql!(tx, "SELECT id FROM {ids} AS m WHERE {finished}", ids = Rows::ids(found), finished = Finished(before));
        let ids = still.column().await?;
        Ok(Some((tx, ids)))
    }
}
