//! Gets a claimed issue ready for the queue: renders it, freezes its list, and opens its lane.
//!
//! Each step stores its progress, so the job can be stopped anywhere and run again. The lane stays
//! closed until the last row is written: nothing is claimed or closed out on half a list.

use super::issues::{self, IssueRow, IssueStatus};
use super::segments::Audience;
use super::send::RetryGroup;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes;
use crate::ids::{IssueId, LaneId, NewsletterId, SubscriberId};
use crate::mail;
use crate::queue::rows::{self, CHUNK, Readers};
use crate::queue::{Lane, Status, probe_soon};
use crate::store::{Rows, Signal, Tx, sql};

pub async fn run(app: &App, id: IssueId) -> Result<()> {
    let Some(lane) = IssueRow::any(&app.store, id).await?.lane_id else { return Ok(()) };
    let rendered = store_rendition(app, id).await;
    while freeze_chunk(app, id, lane).await? {}
    loop {
        let tx = app.store.write().await?;
        if IssueRow::any(&tx, id).await?.status != IssueStatus::Sending {
            return Ok(());
        }
        match rendered {
            Err(error @ Error::Database(_)) => return Err(error),
            Err(error) => Lane::halt(&tx, lane, &format!("it cannot be rendered: {error}")).await?,
            Ok(()) if revive_chunk(app, &tx, id, lane).await? => {
                tx.commit().await?;
                continue;
            }
            Ok(()) => {
                sql!(tx, "UPDATE issues SET retrying = NULL WHERE id = {id}", id).run().await?;
                Lane::set_open(&tx, lane, true).await?;
                probe_soon(&tx, lane, app.now()).await?;
            }
        }
        return tx.commit().await;
    }
}

/// Queues again some of those who were put off, or whom a person chose to retry. Says whether there were any.
async fn revive_chunk(app: &App, tx: &Tx, id: IssueId, lane: LaneId) -> Result<bool> {
    let chosen: &[Status] = match sql!(tx, "SELECT retrying FROM issues WHERE id = {id}", id).value().await? {
        Some(RetryGroup::Failed) => &Status::FAILURES,
        Some(RetryGroup::Unconfirmed) => &[Status::Unconfirmed],
        None => &[],
    };
    for status in chosen.iter().chain([&Status::WaitingForNextAttempt]) {
        if rows::revive(tx, lane, *status, app.now()).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The rendition is stored, so every node and every later version sends the same bytes.
async fn store_rendition(app: &App, id: IssueId) -> Result<()> {
    if sql!(app.store, "SELECT rendition IS NOT NULL FROM issue_bodies WHERE issue_id = {id}", id).value().await? {
        return Ok(());
    }
    let links = IssueRow::any(&app.store, id).await?.tracked.then(|| codes::links(&app.settings));
    let mut rendition = mail::render(issues::load_source(&app.store, id).await?, links).await?;
    let targets = std::mem::take(&mut rendition.targets);
    let targets: Vec<_> =
        targets.iter().map(serde_json::to_string).collect::<Result<_, _>>().map_err(Error::internal)?;
    let json = serde_json::to_string(&rendition).map_err(Error::internal)?;

    let tx = app.store.write().await?;
    if sql!(tx, "UPDATE issue_bodies SET rendition = {json} WHERE issue_id = {id} AND rendition IS NULL", json, id)
        .run()
        .await?
        > 0
    {
        let links = Rows::new("number BIGINT, target TEXT", (1..).zip(targets));
        sql!(tx, "INSERT INTO links SELECT {id}, number, target FROM {links} AS r", id, links).run().await?;
    }
    tx.commit().await
}

/// Writes the deliveries of the next stretch of subscribers, and says whether there was one.
async fn freeze_chunk(app: &App, id: IssueId, lane: LaneId) -> Result<bool> {
    let tx = app.store.write().await?;
    let progress = sql!(
        tx,
        "SELECT newsletter_id, started_at, frozen_to, audience FROM issues WHERE id = {id} AND NOT frozen",
        id
    );
    let Some((newsletter, cut_off, after, audience)) =
        progress.optional::<(NewsletterId, Timestamp, SubscriberId, String)>().await?
    else {
        return Ok(false);
    };
    let up_to = sql!(
        tx,
        "SELECT MAX(id) FROM (SELECT id FROM subscribers WHERE newsletter_id = {newsletter} AND id > {after} ORDER BY id LIMIT {CHUNK}) AS chunk",
        newsletter,
        after,
        CHUNK,
    );
    let up_to: Option<SubscriberId> = up_to.value().await?;
    if let Some(up_to) = up_to {
        let audience: &Audience = &serde_json::from_str(&audience).map_err(Error::internal)?;
        let readers =
            Readers { newsletter, after, up_to, cut_off, audience, batch_size: app.settings.batch_size.into() };
        rows::add_readers(&tx, lane, readers, app.now()).await?;
        sql!(tx, "UPDATE issues SET frozen_to = {up_to} WHERE id = {id}", up_to, id).run().await?;
    } else {
        sql!(tx, "UPDATE issues SET frozen = TRUE WHERE id = {id}", id).run().await?;
        tx.signal(Signal::Settled);
    }
    tx.commit().await?;
    Ok(up_to.is_some())
}
