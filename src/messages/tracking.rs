//! Where a tracked message's links lead, and what a marketing message's unsubscribe link does.

use crate::app::App;
use crate::error::Result;
use crate::events::EventKind;
use crate::feedback::codes::Copy;
use crate::feedback::visits::{Subscription, Visit};
use crate::ids::{DeliveryId, MessageId, OrganisationId, SubscriberId};
use crate::mail::Address;
use crate::store::{Db, Fragment, sql};
use crate::suppression::{self, Entry, Reason};
use crate::tenancy::organisations;
use crate::together::Together;

/// Each delivery's recipient, also where a marketing message has been pruned.
const RECIPIENTS: Fragment = Fragment(
    "(SELECT d.id, l.organisation_id, d.subscriber_id, d.email FROM deliveries d JOIN lanes l ON l.id = d.lane_id
      UNION ALL SELECT * FROM former_recipients) AS r",
);

async fn recipient(db: &Db, delivery: DeliveryId) -> Result<Option<(Address, OrganisationId)>> {
    sql!(
        db,
        "SELECT email, organisation_id FROM {RECIPIENTS} WHERE id = {delivery} AND email IS NOT NULL",
        RECIPIENTS,
        delivery
    )
    .optional()
    .await
}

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
    Ok(sql!(app.store, "SELECT subscriber_id FROM {RECIPIENTS} WHERE id = {delivery}", RECIPIENTS, delivery)
        .column()
        .await?
        .pop()
        .flatten())
}

/// `None` if the message has been erased.
pub async fn subscription(app: &App, delivery: DeliveryId) -> Result<Option<Subscription>> {
    let Some((email, organisation)) = recipient(&app.store, delivery).await? else { return Ok(None) };
    let has_left = sql!(
        app.store,
        "SELECT EXISTS (SELECT 1 FROM suppressions
                        WHERE email_key = {key} AND COALESCE(organisation_id, 0) = {organisation} AND reason = 'unsubscribed')",
        key = email.key(),
        organisation,
    );
    let (email, has_left) = (email.to_string(), has_left.value().await?);
    let branding = organisations::load(&app.store, organisation).await?.branding;
    Ok(Some(Subscription { branding, email, locale: None, has_left, name: None }))
}

/// Stops the organisation's marketing messages to this recipient, and nothing else.
pub async fn unsubscribe(app: &App, message: MessageId, delivery: DeliveryId) -> Result<()> {
    let tx = app.store.write().await?;
    let Some((address, organisation)) = recipient(&tx, delivery).await? else { return Ok(()) };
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
