//! Opens, clicks and unsubscribes, as rows of the one event table.
//!
//! Repeats are counted in the event's row, so the table grows with readers and links and not with
//! visits. Any visit also proves that its copy arrived.

use serde::Serialize;

use super::codes::Copy;
use crate::app::App;
use crate::error::Result;
use crate::queue::rows;
use crate::store::{Rows, Tx, sql};
use crate::together::{self, Together};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Open,
    Click,
    Unsubscribe,
}

pub struct Visit {
    pub copy: Copy,
    pub kind: EventKind,
    /// The link's number, or 0 if it is no click.
    pub link: i64,
}

impl Visit {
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
            "INSERT INTO events (lane_id, kind, delivery_id, link, times, first_at)
             SELECT d.lane_id, r.kind, d.id, r.link, COUNT(*), {now} FROM {rows} AS r CROSS JOIN deliveries d
             WHERE d.id = COALESCE(r.delivery, (SELECT x.id FROM issues i JOIN deliveries x ON x.lane_id = i.lane_id
                                                WHERE i.id = r.issue AND x.subscriber_id = r.subscriber))
             GROUP BY d.lane_id, r.kind, d.id, r.link
             ON CONFLICT (lane_id, kind, delivery_id, link) DO UPDATE SET times = events.times + excluded.times
             RETURNING delivery_id",
            now = app.now(),
            rows = Rows::new("issue BIGINT, subscriber BIGINT, delivery BIGINT, kind TEXT, link BIGINT", rows),
        );
        rows::confirm(tx, visited.column().await?).await?;
        Ok(vec![(); visits.len()])
    }
}

/// What the unsubscribe page shows.
#[derive(sqlx::FromRow)]
pub struct Subscription {
    /// The newsletter, or the organisation whose marketing messages these are.
    pub name: String,
    pub email: String,
    pub has_left: bool,
}
