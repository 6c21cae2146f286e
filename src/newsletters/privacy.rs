//! All that is kept about one reader, and her erasure.
//!
//! Erasure leaves her deliveries as nameless rows, so that reports still add up, and a keyed hash of
//! her address, so that an old file cannot bring her back.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::consent::{self, Consent};
use super::subscribers::{self, Subscriber};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::feedback::unmatched;
use crate::feedback::visits::BY_A_PERSON;
use crate::ids::{IssueId, NewsletterId, SubscriberId};
use crate::messages::actions;
use crate::queue::{Status, rows};
use crate::store::{Db, Fragment, Rows, Tx, sql};
use crate::suppression::soft;
use crate::tenancy::{Editor, Viewer, audit};

#[derive(Serialize, ToSchema)]
pub struct ReaderData {
    #[serde(flatten)]
    pub subscriber: Subscriber,
    pub consents: Vec<Consent>,
    pub issues: Vec<IssueSent>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct IssueSent {
    pub issue_id: IssueId,
    pub subject: String,
    pub status: Status,
    pub opened_at: Option<Timestamp>,
    pub clicked_at: Option<Timestamp>,
}

const ORGANISATION: Fragment = Fragment("SELECT organisation_id FROM newsletters WHERE id");

pub async fn export(by: &Viewer, id: SubscriberId) -> Result<ReaderData> {
    let subscriber = subscribers::get(by, id).await?;
    let issues = sql!(
        by.store,
        "SELECT i.id AS issue_id, i.subject, d.status,
                (SELECT MIN(first_at) FROM events e WHERE e.lane_id = d.lane_id AND e.kind IN ('open', 'click')
                   AND e.delivery_id = d.id AND {BY_A_PERSON}) AS opened_at,
                (SELECT MIN(first_at) FROM events e WHERE e.lane_id = d.lane_id AND e.kind = 'click'
                   AND e.delivery_id = d.id AND {BY_A_PERSON}) AS clicked_at
         FROM issues i CROSS JOIN deliveries d
         WHERE i.newsletter_id = {newsletter} AND d.lane_id = i.lane_id AND d.subscriber_id = {id} ORDER BY i.id",
        BY_A_PERSON,
        newsletter = subscriber.newsletter_id,
        id,
    );
    Ok(ReaderData { consents: consent::history(&by.store, id).await?, issues: issues.all().await?, subscriber })
}

fn hash(app: &App, key: &str) -> String {
    hex::encode(&app.secrets.sign(format!("erased {key}").as_bytes()).as_ref()[..16])
}

/// Erases the person from every newsletter of the organisation, with the mail that those sent her.
pub async fn erase(by: &Editor, id: SubscriberId) -> Result<()> {
    let email = subscribers::get(by, id).await?.email;
    // These have to be searched, which takes too long for a transaction. They come first, so that a failure can be repeated.
    super::import::forget(by, &email).await?;
    unmatched::forget(by, &email).await?;
    audit::forget(by, &email).await?;

    let (key, organisation) = (email.key(), by.organisation);
    let tx = by.store.write().await?;
    let subscriptions = sql!(
        tx,
        "SELECT n.id, s.id FROM newsletters n CROSS JOIN subscribers s
         WHERE n.organisation_id = {organisation} AND s.newsletter_id = n.id AND s.email_key = {key}",
        organisation,
        key = &key,
    );
    for (newsletter, id) in subscriptions.all::<(NewsletterId, SubscriberId)>().await? {
        let deliveries = sql!(
            tx,
            "SELECT d.id FROM issues i CROSS JOIN deliveries d WHERE i.newsletter_id = {newsletter} AND d.lane_id = i.lane_id AND d.subscriber_id = {id}",
            newsletter,
            id,
        );
        let deliveries = deliveries.column().await?;
        rows::make_nameless(&tx, &deliveries, by.now()).await?;
        soft::forget(&tx, &key, &deliveries).await?;
        sql!(tx, "DELETE FROM consents WHERE subscriber_id = {id}", id).run().await?;
        sql!(tx, "DELETE FROM signups WHERE subscriber_id = {id}", id).run().await?;
        sql!(tx, "DELETE FROM subscribers WHERE id = {id}", id).run().await?;
    }
    let messages = sql!(
        tx,
        "SELECT m.id FROM deliveries d CROSS JOIN messages m
         WHERE d.email_key = {key} AND d.message_id IS NOT NULL AND m.id = d.message_id AND m.organisation_id = {organisation} AND m.tag IN ({confirm}, {welcome})",
        key = &key,
        organisation,
        confirm = super::signup::CONFIRMATION_TAG,
        welcome = super::signup::CONFIRMED_EVENT,
    );
    for message in messages.column().await? {
        actions::delete(&tx, message, by.now()).await?;
    }
    sql!(
        tx,
        "INSERT INTO erasures VALUES ({organisation}, {hash}) ON CONFLICT DO NOTHING",
        organisation,
        hash = hash(by, &key)
    )
    .run()
    .await?;
    by.commit(tx, "subscriber.erase", id).await
}

/// Those of `keys` whom the newsletter's organisation has erased.
pub(super) async fn erased_among(
    app: &App,
    db: &Db,
    newsletter: NewsletterId,
    keys: &[&str],
) -> Result<HashSet<String>> {
    let any = sql!(
        db,
        "SELECT EXISTS (SELECT 1 FROM erasures WHERE organisation_id = ({ORGANISATION} = {newsletter}))",
        ORGANISATION,
        newsletter
    );
    if !any.value::<bool>().await? {
        return Ok(HashSet::new());
    }
    let hashes: HashMap<_, _> = keys.iter().map(|key| (hash(app, key), key)).collect();
    let erased = sql!(
        db,
        "SELECT e.hash FROM {hashes} AS r CROSS JOIN erasures e WHERE e.organisation_id = ({ORGANISATION} = {newsletter}) AND e.hash = r.hash",
        hashes = Rows::new("hash TEXT", hashes.keys().map(|hash| (hash,))),
        ORGANISATION,
        newsletter,
    );
    Ok(erased.column::<String>().await?.iter().filter_map(|hash| hashes.get(hash)).map(|key| key.to_string()).collect())
}

/// Her own confirmed sign-up is a new consent.
pub(super) async fn forget_erasure(app: &App, tx: &Tx, newsletter: NewsletterId, key: &str) -> Result<()> {
    sql!(
        tx,
        "DELETE FROM erasures WHERE organisation_id = ({ORGANISATION} = {newsletter}) AND hash = {hash}",
        ORGANISATION,
        newsletter,
        hash = hash(app, key)
    )
    .run()
    .await
    .map(drop)
}
