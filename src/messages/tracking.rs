//! Where a tracked message's links lead, and what a marketing message's unsubscribe link does.

use crate::app::App;
use crate::error::Result;
use crate::events::EventKind;
use crate::feedback::codes::Copy;
use crate::feedback::visits::{Subscription, Visit};
use crate::ids::{DeliveryId, MessageId, SubscriberId};
use crate::store::sql;
use crate::suppression::{self, Entry, Reason};
use crate::tenancy::organisations;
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

/// The newsletter's reader whom this delivery is for, if it is part of a welcome series.
pub async fn subscriber(app: &App, delivery: DeliveryId) -> Result<Option<SubscriberId>> {
    Ok(sql!(app.store, "SELECT subscriber_id FROM deliveries WHERE id = {delivery}", delivery)
        .column()
        .await?
        .pop()
        .flatten())
}

/// `None` if the message has been erased.
pub async fn subscription(app: &App, delivery: DeliveryId) -> Result<Option<Subscription>> {
    let found = sql!(
        app.store,
        "SELECT l.organisation_id, d.email, EXISTS (SELECT 1 FROM suppressions WHERE email_key = d.email_key
                                                    AND organisation_id = l.organisation_id AND reason = 'unsubscribed')
         FROM deliveries d JOIN lanes l ON l.id = d.lane_id WHERE d.id = {delivery}",
        delivery,
    );
    let Some((organisation, email, has_left)) = found.optional().await? else { return Ok(None) };
    let branding = organisations::load(&app.store, organisation).await?.branding;
    Ok(Some(Subscription { branding, email, locale: None, has_left, name: None }))
}

/// Stops the organisation's marketing messages to this recipient, and nothing else.
pub async fn unsubscribe(app: &App, message: MessageId, delivery: DeliveryId) -> Result<()> {
    let tx = app.store.write().await?;
    let found = sql!(
        tx,
        "SELECT d.email, l.organisation_id FROM deliveries d JOIN lanes l ON l.id = d.lane_id WHERE d.id = {delivery}",
        delivery
    )
    .optional()
    .await?;
    let Some((address, organisation)) = found else { return Ok(()) };
    let entry = Entry {
        address,
        reason: Reason::Unsubscribed,
        binds: Some(organisation),
        evidence: None,
        evidence_of: organisation,
    };
    if suppression::add_all(&tx, &[entry], app.now()).await? > 0 {
        Visit::write(
            app,
            &tx,
            &[Visit { copy: Copy::Message(message, delivery), kind: EventKind::Unsubscribe, link: 0 }],
        )
        .await?;
    }
    tx.commit().await
}
