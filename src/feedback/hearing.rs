//! Stores news, and acts on it.
//!
//! A delivery has at most one event of each kind, and only the first has any effect. So the figures
//! and the suppressions come out the same in whatever order news arrives, and however often.

use std::collections::HashSet;

use serde_json::json;

use super::matching::{self, Target};
use super::news::{Batch, Finding, Way};
use super::unmatched;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::DeliveryId;
use crate::queue::{Status, rows};
use crate::store::{Rows, Signal, Tx, sql};
use crate::suppression::{self, Entry, Reason};
use crate::text::word;
use crate::together::Together;
use crate::webhooks::Topic;
use crate::webhooks::outbox::{self, About};

impl Together for Batch {
    type Output = ();

    async fn write(app: &App, tx: &Tx, batches: &[Self]) -> Result<Vec<()>> {
        let (now, mut all) = (app.now(), Vec::new());
        for batch in batches {
            if is_new(tx, batch, now).await? {
                all.extend(batch.news.iter().map(|news| (batch, news)));
            }
        }
        let targets = matching::targets(app, tx, &all).await?;
        let (mut matched, mut rest) = (Vec::new(), Vec::new());
        for ((batch, news), target) in all.into_iter().zip(&targets) {
            match target.as_ref().and_then(|target| Some((target, news.about(&target.email.key())?))) {
                Some(found) => matched.push(found),
                None => rest.push((batch.account, news)),
            }
        }
        unmatched::keep(tx, &rest, now).await?;
        if !matched.is_empty() {
            rows::confirm(tx, matched.iter().map(|(target, _)| target.id), now).await?;
            let events = store(tx, matched, now).await?;
            for (_, kind, _) in &events {
                app.meters.events.get_or_create(&[("kind", word(kind))]).inc();
            }
            act(tx, events, now).await?;
        }
        Ok(vec![(); batches.len()])
    }
}

async fn is_new(tx: &Tx, batch: &Batch, now: Timestamp) -> Result<bool> {
    let Way::Provider { token: Some(token) } = &batch.way else { return Ok(true) };
    let used = sql!(
        tx,
        "INSERT INTO used_tokens VALUES ({account}, {token}, {now}) ON CONFLICT DO NOTHING",
        account = batch.account,
        token,
        now
    );
    Ok(used.run().await? > 0)
}

type Event<'a> = (&'a Target, EventKind, Option<&'a str>);

/// Returns the events that were not there yet.
async fn store<'a>(tx: &Tx, matched: Vec<(&'a Target, &'a Finding)>, now: Timestamp) -> Result<Vec<Event<'a>>> {
    let event = |(target, finding): (&'a Target, &'a Finding)| {
        let words = Some(finding.words.as_str())
            .filter(|words| !words.is_empty() && finding.kind != Some(EventKind::Delivered));
        Some((target, finding.kind?, words))
    };
    let mut events: Vec<_> = matched.into_iter().filter_map(event).collect();
    let rows = events.iter().map(|(target, kind, words)| (target.lane_id, kind, target.id, words));
    let stored = sql!(
        tx,
        "INSERT INTO events (lane_id, kind, delivery_id, words, link, times, first_at, last_at)
         SELECT r.*, 0, 1, {now}, {now} FROM {rows} AS r WHERE TRUE ON CONFLICT DO NOTHING RETURNING delivery_id, kind",
        now,
        rows = Rows::new("lane_id BIGINT, kind TEXT, delivery_id BIGINT, words TEXT", rows),
    );
    let mut new: HashSet<(DeliveryId, EventKind)> = stored.all().await?.into_iter().collect();
    events.retain(|(target, kind, _)| new.remove(&(target.id, *kind)));
    Ok(events)
}

async fn act(tx: &Tx, events: Vec<Event<'_>>, now: Timestamp) -> Result<()> {
    let (mut entries, mut calls) = (Vec::new(), Vec::new());
    for (target, kind, words) in events {
        let entry = |reason| Entry::heard(&target.email, reason, target.organisation_id, target.trusted, words);
        match kind {
            EventKind::HardBounce => entries.push(entry(Reason::HardBounce)),
            EventKind::Complaint => entries.push(entry(Reason::Complaint)),
            EventKind::MailboxBounce => {
                suppression::soft::note(tx, &entry(Reason::SoftBounces), target.id, now).await?
            }
            _ => {}
        }
        // Bounces of two kinds are two calls.
        let occasion = EventKind::HEARD.iter().position(|heard| *heard == kind).unwrap_or(0) as i64;
        let data = json!({"kind": kind, "reply": words});
        calls.extend(Topic::of(kind).map(|topic| About {
            delivery: target.id,
            topic,
            occasion,
            status: None::<Status>,
            data,
        }));
    }
    if !entries.is_empty() {
        suppression::add_all(tx, &entries, now).await?;
        // The send that caused them may have to pause.
        tx.signal(Signal::Settled);
    }
    outbox::about_deliveries(tx, calls, now).await
}
