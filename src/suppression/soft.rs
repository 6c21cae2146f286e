//! Suppresses a mailbox that stays full or disabled: one that has bounced on five sends in a row, over
//! at least two weeks.
//!
//! The run is read from the sends as they were made, so the order in which their bounces arrive does
//! not matter.

use std::collections::HashMap;
use std::time::Duration;

use super::{Entry, add_all};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{DeliveryId, OrganisationId};
use crate::store::{Rows, Tx, When, sql};

const IN_A_ROW: usize = 5;
const AT_LEAST: Duration = Duration::from_secs(14 * 24 * 3600);

/// Notes that `delivery` bounced because of its mailbox, and adds `entry` if that makes a run.
pub async fn note(tx: &Tx, entry: &Entry, delivery: DeliveryId, now: Timestamp) -> Result<()> {
    let (key, scope) = (&entry.address.key(), entry.binds.unwrap_or(OrganisationId(0)));
    sql!(
        tx,
        "INSERT INTO soft_bounces SELECT {key}, {scope}, id, changed_at FROM deliveries WHERE id = {delivery} ON CONFLICT DO NOTHING",
        key,
        scope,
        delivery,
    )
    .run()
    .await?;
    let bounced = sql!(
        tx,
        "SELECT delivery_id, sent_at FROM soft_bounces WHERE email_key = {key} AND organisation_id = {scope}",
        key,
        scope
    );
    let bounced: HashMap<DeliveryId, Timestamp> = bounced.all().await?.into_iter().collect();
    if !is_enough(&Vec::from_iter(bounced.values().copied())) {
        return Ok(());
    }

    let sent = sql!(
        tx,
        "SELECT d.id, d.changed_at FROM deliveries d CROSS JOIN lanes o
         WHERE d.email_key = {key} AND d.message_id IS NOT NULL AND d.status = 'sent' AND d.changed_at >= {since}
           AND o.id = d.lane_id AND {in_scope}
         UNION ALL
         SELECT d.id, d.changed_at FROM newsletters o CROSS JOIN subscribers s CROSS JOIN issues i CROSS JOIN deliveries d
         WHERE {in_scope} AND s.newsletter_id = o.id AND s.email_key = {key} AND i.newsletter_id = o.id
           AND d.lane_id = i.lane_id AND d.subscriber_id = s.id AND d.status = 'sent' AND d.changed_at >= {since}",
        key,
        since = bounced.values().min(),
        in_scope = When("o.organisation_id = ?", entry.binds),
    );
    let got_through =
        sent.all::<(DeliveryId, Timestamp)>().await?.into_iter().filter(|(id, _)| !bounced.contains_key(id));
    let mut sends: Vec<_> =
        got_through.map(|(_, at)| (at, false)).chain(bounced.values().map(|at| (*at, true))).collect();
    sends.sort();
    if sends.split(|(_, has_bounced)| !has_bounced).any(|run| is_enough(&Vec::from_iter(run.iter().map(|send| send.0))))
    {
        add_all(tx, std::slice::from_ref(entry), now).await?;
        // Whoever lifts the entry gives the address a fresh start.
        sql!(tx, "DELETE FROM soft_bounces WHERE email_key = {key} AND organisation_id = {scope}", key, scope)
            .run()
            .await?;
    }
    Ok(())
}

fn is_enough(times: &[Timestamp]) -> bool {
    let span = times.iter().max().zip(times.iter().min()).map(|(last, first)| last.since(*first));
    times.len() >= IN_A_ROW && span >= Some(AT_LEAST)
}

/// Forgets that these deliveries to an erased address bounced.
pub async fn forget(tx: &Tx, email_key: &str, deliveries: &[DeliveryId]) -> Result<()> {
    sql!(
        tx,
        "DELETE FROM soft_bounces WHERE email_key = {email_key} AND delivery_id IN {ids}",
        email_key,
        ids = Rows::ids(deliveries)
    )
    .run()
    .await
    .map(drop)
}
