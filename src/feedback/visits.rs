//! Opens, clicks and unsubscribes, as rows of the one event table.
//!
//! Repeats are counted in the event's row, so the table grows with readers and links and not with
//! visits. Any visit also proves that its copy arrived.

use std::borrow::Cow;

use serde_json::json;

use super::codes::Copy;
use crate::app::App;
use crate::error::Result;
use crate::events::EventKind;
use crate::ids::DeliveryId;
use crate::mail::{Branding, Locale};
use crate::queue::{Status, rows};
use crate::store::{Fragment, Param, Params, Rows, Tx, sql};
use crate::together::{self, Together};
use crate::webhooks::Topic;
use crate::webhooks::outbox::{self, About};

pub struct Visit {
    pub copy: Copy,
    pub kind: EventKind,
    /// The link's number, or 0 if it is no click.
    pub link: i64,
}

/// Whether the open or click `e` was a person's. A scanner that poses as a browser still gives itself
/// away by following three links within two seconds; a later visit to one of them is the reader's.
pub const BY_A_PERSON: Fragment = Fragment(
    "(e.kind = 'open' OR e.kind = 'click' AND (e.last_at > e.first_at + 10000000 OR 3 > (
        SELECT COUNT(*) FROM events near WHERE near.lane_id = e.lane_id AND near.kind = 'click'
        AND near.delivery_id = e.delivery_id AND ABS(near.first_at - e.first_at) < 2000000)))",
);

/// Whether a person opened delivery `d`. A click counts as an open too, since many clients load no images.
pub const OPENED: Visited = Visited("'open', 'click'");
pub const CLICKED: Visited = Visited("'click'");

#[derive(Clone, Copy)]
pub struct Visited(&'static str);

impl Param<'_> for Visited {
    fn add_to(self, _: &mut Params<'_>) -> Cow<'static, str> {
        let rows = format!("events e WHERE e.lane_id = d.lane_id AND e.kind IN ({}) AND e.delivery_id = d.id", self.0);
        format!("EXISTS (SELECT 1 FROM {rows} AND {})", BY_A_PERSON.0).into()
    }
}

/// Gmail's image proxy is not among these: it fetches when a person opens the mail.
fn is_machine(agent: &str) -> bool {
    const NAMES: [&str; 9] =
        ["bot/", "bot;", "crawler", "spider", "scanner", "proofpoint", "mimecast", "barracuda", "safelinks"];
    let lower = agent.to_ascii_lowercase();
    // The bare agent is Apple's, which loads every image on arrival. The long ending is Gmail's prefetch.
    matches!(agent, "" | "Mozilla/5.0")
        || agent.ends_with("Edge/12.246 Mozilla/5.0")
        || NAMES.iter().any(|name| lower.contains(name))
}

impl Visit {
    pub fn open(copy: Copy, agent: &str) -> Self {
        Self { copy, kind: if is_machine(agent) { EventKind::MachineOpen } else { EventKind::Open }, link: 0 }
    }

    pub fn click(copy: Copy, link: i64, agent: &str) -> Self {
        Self { copy, kind: if is_machine(agent) { EventKind::MachineClick } else { EventKind::Click }, link }
    }

    /// A reader must reach her link even while the database cannot be written, so a failure is only logged.
    pub async fn record(self, app: &App) {
        if let Err(error) = together::write(app, self).await {
            tracing::error!(%error, "cannot record an open or a click");
        }
    }
}

impl Together for Visit {
    type Output = ();

    async fn write(app: &App, tx: &Tx, visits: &[Self]) -> Result<Vec<()>> {
        let rows = visits.iter().map(|visit| match visit.copy {
            Copy::Issue(issue, subscriber) => (Some(issue), Some(subscriber), None, visit.kind, visit.link),
            Copy::Message(_, delivery) => (None, None, Some(delivery), visit.kind, visit.link),
        });
        let visited = sql!(
            tx,
            "INSERT INTO events (lane_id, kind, delivery_id, link, times, first_at, last_at)
             SELECT d.lane_id, r.kind, d.id, r.link, COUNT(*), {now}, {now} FROM {rows} AS r CROSS JOIN deliveries d
             WHERE d.id = COALESCE(r.delivery, (SELECT x.id FROM issues i JOIN deliveries x ON x.lane_id = i.lane_id
                                                WHERE i.id = r.issue AND x.subscriber_id = r.subscriber))
             GROUP BY d.lane_id, r.kind, d.id, r.link
             ON CONFLICT (lane_id, kind, delivery_id, link) DO UPDATE SET times = events.times + excluded.times, last_at = {now}
             RETURNING delivery_id, kind, link",
            now = app.now(),
            rows = Rows::new("issue BIGINT, subscriber BIGINT, delivery BIGINT, kind TEXT, link BIGINT", rows),
        );
        let visited: Vec<(DeliveryId, EventKind, i64)> = visited.all().await?;
        rows::confirm(tx, visited.iter().map(|(delivery, ..)| *delivery), app.now()).await?;
        let call = |(delivery, kind, occasion)| {
            Some(About { delivery, topic: Topic::of(kind)?, occasion, status: None::<Status>, data: json!({}) })
        };
        outbox::about_deliveries(tx, visited.into_iter().filter_map(call).collect(), app.now()).await?;
        Ok(vec![(); visits.len()])
    }
}

/// What the unsubscribe page shows.
pub struct Subscription {
    /// Of the newsletter, or of the organisation whose marketing messages these are.
    pub branding: Branding,
    pub email: String,
    pub locale: Option<Locale>,
    pub has_left: bool,
    /// A newsletter's reader has a name that she can change, if only a blank one.
    pub name: Option<String>,
}
