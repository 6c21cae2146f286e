//! Makes each reader's copy of an issue, from its stored rendition, which is kept encoded while it is in use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::reader::Reader;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes::{Codes, Copy, Purpose};
use crate::ids::{IssueId, LaneId, SubscriberId};
use crate::mail::{Body, Letter, Mailbox, Rendition, Stencil};
use crate::queue::{Lane, Picked};
use crate::store::sql;
use crate::tenancy::domains;
use crate::transport::Outgoing;

/// Since its last use. Loading one again is a single read.
const KEPT_FOR: Duration = Duration::from_secs(60);
/// Beyond this many bytes, the editions that were used longest ago make room.
const ROOM: usize = 32 * 1024 * 1024;

struct Edition {
    issue: IssueId,
    from: Mailbox,
    subject: Stencil,
    text: Body,
    html: Body,
}

/// A lane, which time it was opened, and whether its account is borrowed: the sender, and whether it
/// may be used, can change with those.
type Key = (LaneId, i64, bool);
type Slot = (Timestamp, Arc<OnceCell<Edition>>);

pub struct Editions {
    app: App,
    base: String,
    cache: Mutex<HashMap<Key, Slot>>,
}

impl Editions {
    pub fn new(app: App) -> Self {
        Self { base: app.settings.public_base(), app, cache: Mutex::default() }
    }

    pub async fn compose(&self, lane: &Lane, delivery: &Picked, subscriber: SubscriberId) -> Result<Outgoing> {
        let cell = self.cell((lane.id, lane.openings, lane.borrowed));
        let edition = cell.get_or_try_init(|| self.load(lane)).await?;

        let codes = Codes::new(&self.app.secrets, Copy::Issue(edition.issue, subscriber));
        let (email, name) = (&delivery.email, delivery.name.as_deref());
        let reader = Reader::new(email.as_str(), name, delivery.fields.as_deref(), &codes, &self.base);
        let to = [Mailbox { name: delivery.name.clone(), address: email.clone() }];
        let (subject, id) = (edition.subject.fill(&reader), codes.code(Purpose::MessageId));
        let letter = Letter {
            unsubscribe_url: Some(&reader.unsubscribe_url),
            text: Some(&edition.text),
            html: Some(&edition.html),
            ..Letter::new(&edition.from, &to, &subject, self.app.now(), &id)
        };
        Ok(Outgoing::new(edition.from.address.clone(), email.clone(), letter.compose(&reader)))
    }

    fn cell(&self, key: Key) -> Arc<OnceCell<Edition>> {
        let (now, mut cache) = (self.app.now(), self.cache.lock());
        if let Some((used_at, cell)) = cache.get_mut(&key) {
            *used_at = now;
            return cell.clone();
        }
        let mut newest_first: Vec<_> =
            cache.drain().filter(|(_, (used_at, _))| now.since(*used_at) < KEPT_FOR).collect();
        newest_first.sort_by_key(|(_, (used_at, _))| std::cmp::Reverse(*used_at));
        let mut size = 0;
        cache.extend(newest_first.into_iter().take_while(|(_, (_, cell))| {
            size += cell.get().map_or(0, |edition| edition.text.size() + edition.html.size());
            size <= ROOM
        }));
        cache.entry(key).or_insert((now, Arc::default())).1.clone()
    }

    async fn load(&self, lane: &Lane) -> Result<Edition> {
        let (issue, sender, json): (IssueId, String, String) = sql!(
            self.app.store,
            "SELECT i.id, i.sender, b.rendition FROM issues i JOIN issue_bodies b ON b.issue_id = i.id WHERE i.lane_id = {lane}",
            lane = lane.id,
        )
        .one("issue")
        .await?;
        let Rendition { subject, html, text, .. } = serde_json::from_str(&json).map_err(Error::internal)?;
        let from: Mailbox = sender.parse().map_err(|cause| Error::invalid("from", cause))?;
        if lane.borrowed {
            domains::check_senders(&self.app.store, lane.organisation_id, &[&from.address]).await?;
        }
        Ok(Edition { issue, from, subject, text: text.into(), html: html.into() })
    }
}
