//! Where a tracked message's links lead, and what a marketing message's unsubscribe link does.

use crate::app::App;
use crate::error::Result;
use crate::feedback::codes::Copy;
use crate::feedback::visits::{EventKind, Subscription, Visit};
use crate::ids::{DeliveryId, MessageId};
use crate::store::sql;
use crate::suppression::{Entry, Reason};
use crate::together::Together;

pub async fn target(app: &App, message: MessageId, link: i64) -> Result<String> {
    let target = sql!(
        app.store,
        "SELECT target FROM message_links WHERE message_id = {message} AND number = {link}",
        message,
        link
    );
    Ok(target.one::<(String,)>("link").await?.0)
}

pub async fn subscription(app: &App, delivery: DeliveryId) -> Result<Subscription> {
    sql!(
        app.store,
        "SELECT o.name, d.email, EXISTS (SELECT 1 FROM suppressions WHERE email_key = d.email_key
                                         AND organisation_id = o.id AND reason = 'unsubscribed') AS has_left
         FROM deliveries d JOIN lanes l ON l.id = d.lane_id JOIN organisations o ON o.id = l.organisation_id WHERE d.id = {delivery}",
        delivery,
    )
    .one("link")
    .await
}

/// Stops the organisation's marketing messages to this recipient, and nothing else.
pub async fn unsubscribe(app: &App, message: MessageId, delivery: DeliveryId) -> Result<()> {
    let tx = app.store.write().await?;
    let (address, organisation) = sql!(
        tx,
        "SELECT d.email, l.organisation_id FROM deliveries d JOIN lanes l ON l.id = d.lane_id WHERE d.id = {delivery}",
        delivery
    )
    .one("link")
    .await?;
    let entry = Entry {
        address,
        reason: Reason::Unsubscribed,
        binds: Some(organisation),
        evidence: None,
        evidence_of: organisation,
    };
    if entry.add(&tx, app.now()).await? {
        Visit::write(
            app,
            &tx,
            &[Visit { copy: Copy::Message(message, delivery), kind: EventKind::Unsubscribe, link: 0 }],
        )
        .await?;
    }
    tx.commit().await
}
