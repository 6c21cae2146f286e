//! Signing up, with double opt-in.
//!
//! Anyone can type anyone's address into the form. So its answer is the same whoever is subscribed,
//! the mail holds nothing that the visitor typed, confirmations are capped for each address and each
//! client, and nothing is believed until the link's button is pressed.

use std::time::Duration;

use serde_json::json;

use super::consent::{self, Via};
use super::reader::given_and_family_name;
use super::subscribers::{self, SubscriberStatus};
use super::{Publication, privacy};
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{NewsletterId, SubscriberId};
use crate::mail::{Address, Locale};
use crate::messages::notices::Notice;
use crate::messages::rules::{self, Event};
use crate::messages::{Mailboxes, MessageFields};
use crate::secrets::{sha256, token};
use crate::store::sql;
use crate::templates::Kind;

pub const CONFIRMED_EVENT: &str = "subscriber.confirmed";
pub const CONFIRMATION_TAG: &str = "subscriber.signed_up";

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);
pub const LINK_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const PER_ADDRESS_A_DAY: i64 = 3;
const PER_CLIENT_AN_HOUR: i64 = 20;

pub struct SignUp {
    pub email: Address,
    pub name: Option<String>,
    pub locale: Locale,
    /// The visitor's network address.
    pub client: String,
}

/// Mails a link to confirm with, unless she is subscribed or has had enough of those. Only a client
/// that has asked too often is told so, as a conflict.
pub async fn request(
    app: &App,
    publication: &Publication,
    SignUp { email, name, locale, client }: SignUp,
) -> Result<()> {
    let (newsletter, name) =
        (publication.id, subscribers::clean_name(name.as_deref()).map_err(|cause| Error::invalid("name", cause))?);
    let secret = token::<20>()?;
    let data = json!({"newsletter": publication.branding.name, "url": format!("{}/confirm/{secret}", app.settings.public_base())});
    let fields = MessageFields {
        to: Some(Mailboxes(vec![email.clone().into()])),
        template: "confirm_subscription".to_string().try_into().ok(),
        data: data.as_object().cloned(),
        locale: Some(locale.clone()),
        tag: CONFIRMATION_TAG.to_string().try_into().ok(),
        ..publication.message()
    };
    // Made whether or not it will go, so that the time taken tells nothing either.
    let mail = Notice::for_reader(app, publication.organisation_id, vec![fields], None).await?;

    let (tx, now) = (app.store.write().await?, app.now());
    let recent = sql!(
        tx,
        "SELECT COUNT(*) FROM signups WHERE client = {client} AND at > {since}",
        client = &client,
        since = now - 60 * MINUTE
    );
    if recent.value::<i64>().await? >= PER_CLIENT_AN_HOUR {
        return Err(Error::Conflict("too many sign-ups from one client".into()));
    }
    let known = sql!(
        tx,
        "SELECT id, status FROM subscribers WHERE newsletter_id = {newsletter} AND email_key = {key}",
        newsletter,
        key = email.key()
    );
    let (id, status) = match known.optional().await? {
        Some(known) => known,
        None => (
            subscribers::insert(&tx, newsletter, &email, SubscriberStatus::Pending, Via::Form, now).await?,
            SubscriberStatus::Pending,
        ),
    };
    let (today, just_now): (i64, i64) = sql!(
        tx,
        "SELECT COUNT(*), COUNT(*) FILTER (WHERE at > {minute_ago}) FROM signups WHERE subscriber_id = {id} AND mailed AND at > {day_ago}",
        minute_ago = now - MINUTE,
        id,
        day_ago = now - DAY,
    )
    .one("row")
    .await?;
    let mailed = status != SubscriberStatus::Active && today < PER_ADDRESS_A_DAY && just_now == 0;
    sql!(
        tx,
        "INSERT INTO signups (token_hash, subscriber_id, name, locale, client, mailed, at) VALUES ({hash}, {id}, {name}, {locale}, {client}, {mailed}, {now})",
        hash = sha256(secret),
        id,
        name,
        locale,
        client,
        mailed,
        now,
    )
    .run()
    .await?;
    if mailed {
        mail.queue(app, &tx).await?;
    }
    tx.commit().await
}

#[derive(sqlx::FromRow)]
pub struct Confirmation {
    pub newsletter_id: NewsletterId,
    subscriber_id: SubscriberId,
    pub email: Address,
    name: Option<String>,
    pub locale: Locale,
    pub is_done: bool,
}

/// A link from before she last left is dead, so that an old mail cannot bring her back.
pub async fn find(app: &App, secret: &str) -> Result<Confirmation> {
    sql!(
        app.store,
        "SELECT s.newsletter_id, u.subscriber_id, s.email, COALESCE(u.name, s.name) AS name, u.locale, s.status = 'active' AS is_done
         FROM signups u JOIN subscribers s ON s.id = u.subscriber_id
         WHERE u.token_hash = {hash} AND u.mailed AND u.at > {since} AND (s.status = 'active' OR u.at >= s.status_since)",
        hash = sha256(secret),
        since = app.now() - LINK_LIFE,
    )
    .one("link")
    .await
}

/// Makes her active, and queues what the rules for `subscriber.confirmed` make, once.
pub async fn confirm(app: &App, secret: &str, client: String) -> Result<()> {
    let Confirmation { newsletter_id, subscriber_id: id, email, name, locale, .. } = find(app, secret).await?;
    let publication = Publication::by_id(&app.store, newsletter_id).await?;
    let first_name = name.as_deref().map(|name| given_and_family_name(name).0);
    let data = json!({"newsletter": publication.branding.name, "newsletter_id": newsletter_id, "email": email, "name": name, "first_name": first_name});
    let event = Event {
        kind: CONFIRMED_EVENT.to_string().try_into().map_err(|cause| Error::invalid("type", cause))?,
        to: Mailboxes(vec![email.clone().into()]),
        from: Some(publication.from.clone()),
        locale: Some(locale.clone()),
        data: data.as_object().cloned(),
        attachments: None,
    };
    // As marketing they carry an unsubscribe link, but they should not wait behind an issue.
    let series = rules::messages_for(&app.store, publication.organisation_id, event, app.now()).await?.into_iter().map(
        |fields| MessageFields {
            kind: Some(Kind::Marketing),
            priority: Some(0),
            account_id: publication.account_id,
            ..fields
        },
    );
    // A welcome mail that cannot go must not keep her from subscribing.
    let welcome = match Notice::for_reader(app, publication.organisation_id, series.collect(), Some(id)).await {
        Err(error @ Error::Database(_)) => return Err(error),
        made => made.inspect_err(|error| tracing::warn!(%error, "cannot make a welcome mail")).ok(),
    };

    let tx = app.store.write().await?;
    if consent::set_statuses(&tx, &[(id, SubscriberStatus::Active)], Via::Link, Some(client), app.now()).await? > 0 {
        sql!(tx, "UPDATE subscribers SET name = {name}, locale = {locale} WHERE id = {id}", name, locale, id)
            .run()
            .await?;
        privacy::forget_erasure(app, &tx, newsletter_id, &email.key()).await?;
        if let Some(welcome) = welcome {
            welcome.queue(app, &tx).await?;
        }
    }
    tx.commit().await
}
