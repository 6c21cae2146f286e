//! What readers do with their copies: open them, click in them, and leave.
//!
//! A link leads only to a target that was stored with its issue, so the redirector is not an open
//! one. Any of the three also proves that the copy arrived.

use serde::Serialize;

use super::codes::{Codes, Purpose};
use super::reader::Reader;
use super::subscribers::{SubscriberStatus, set_status};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{DeliveryId, LaneId};
use crate::mail::Stencil;
use crate::queue::rows;
use crate::store::{Tx, sql};

#[derive(Debug, Clone, Copy, Serialize, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
enum EventKind {
    Open,
    Click,
    Unsubscribe,
}

/// A visit that can be counted. A HEAD request is a scanner's, and is not.
pub struct Visit {
    codes: Codes,
    kind: EventKind,
    link: i64,
}

impl Visit {
    /// A reader must reach her link even while the database cannot be written, so a failure is only logged.
    pub async fn record(self, app: &App) {
        let recorded = async {
            let tx = app.store.write().await?;
            self.store(app, &tx).await?;
            tx.commit().await
        };
        if let Err(error) = recorded.await {
            tracing::error!(%error, "cannot record an open or a click");
        }
    }

    async fn store(&self, app: &App, tx: &Tx) -> Result<()> {
        let delivery = sql!(
            tx,
            "SELECT d.lane_id, d.id FROM issues i JOIN deliveries d ON d.lane_id = i.lane_id
             WHERE i.id = {issue} AND d.subscriber_id = {subscriber}",
            issue = self.codes.issue,
            subscriber = self.codes.subscriber,
        );
        let Some((lane, delivery)) = delivery.optional::<(LaneId, DeliveryId)>().await? else { return Ok(()) };
        sql!(
            tx,
            "INSERT INTO events (lane_id, kind, delivery_id, link, times, first_at) VALUES ({lane}, {kind}, {delivery}, {link}, 1, {now})
             ON CONFLICT (lane_id, kind, delivery_id, link) DO UPDATE SET times = events.times + 1",
            lane,
            kind = self.kind,
            delivery,
            link = self.link,
            now = app.now(),
        )
        .run()
        .await?;
        rows::confirm(tx, [delivery]).await
    }
}

pub fn open(app: &App, code: &str) -> Result<Visit> {
    Ok(Visit { codes: Codes::verify(&app.secrets, code, Purpose::Tracking)?, kind: EventKind::Open, link: 0 })
}

/// Where the link leads for this reader.
pub async fn click(app: &App, code: &str, link: i64) -> Result<(String, Visit)> {
    let codes = Codes::verify(&app.secrets, code, Purpose::Tracking)?;
    let (target, email, name, fields): (String, Option<String>, Option<String>, Option<String>) = sql!(
        app.store,
        "SELECT k.target, s.email, s.name, s.fields FROM links k LEFT JOIN subscribers s ON s.id = {subscriber}
         WHERE k.issue_id = {issue} AND k.number = {link}",
        subscriber = codes.subscriber,
        issue = codes.issue,
        link,
    )
    .one("link")
    .await?;
    let target: Stencil = serde_json::from_str(&target).map_err(Error::internal)?;
    let reader = Reader::new(email.as_deref().unwrap_or_default(), name.as_deref(), fields.as_deref(), &codes, "");
    Ok((target.fill(&reader), Visit { codes, kind: EventKind::Click, link }))
}

/// What the unsubscribe page shows.
#[derive(sqlx::FromRow)]
pub struct Subscription {
    pub newsletter: String,
    pub email: String,
    pub has_left: bool,
}

pub async fn subscription(app: &App, code: &str) -> Result<Subscription> {
    let codes = Codes::verify(&app.secrets, code, Purpose::Unsubscribe)?;
    sql!(
        app.store,
        "SELECT n.name AS newsletter, s.email, s.status = 'unsubscribed' AS has_left
         FROM subscribers s JOIN newsletters n ON n.id = s.newsletter_id WHERE s.id = {id}",
        id = codes.subscriber,
    )
    .one("link")
    .await
}

/// Acts at once, and counts once however often it is asked.
pub async fn unsubscribe(app: &App, code: &str) -> Result<Subscription> {
    let codes = Codes::verify(&app.secrets, code, Purpose::Unsubscribe)?;
    let tx = app.store.write().await?;
    if set_status(&tx, codes.subscriber, SubscriberStatus::Unsubscribed, app.now()).await? {
        Visit { codes, kind: EventKind::Unsubscribe, link: 0 }.store(app, &tx).await?;
    }
    tx.commit().await?;
    subscription(app, code).await
}
