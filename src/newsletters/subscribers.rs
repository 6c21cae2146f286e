//! A newsletter's readers. An address is one person, whatever its letter case or IDN spelling.

pub mod many;
mod tags;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub use tags::Tags;

use super::consent::{self, Via};
use super::{Newsletter, privacy};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{NewsletterId, SubscriberId};
use crate::mail::{Address, Locale, field_name};
use crate::patch::nullable;
use crate::store::{Db, Fragment, Rows, Tx, sql};
use crate::stored::Stored;
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::one_line;
use crate::webhooks::{Topic, outbox};

pub(super) const MAX_NAME: usize = 200;
/// Of all a reader's fields together, as JSON.
const MAX_FIELDS: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum SubscriberStatus {
    /// Has not confirmed yet.
    Pending,
    Active,
    Unsubscribed,
    /// The address bounced.
    Undeliverable,
}

impl SubscriberStatus {
    /// How far it is from being mailed.
    pub(super) fn distance(self) -> u8 {
        match self {
            Self::Active => 0,
            Self::Pending => 1,
            Self::Undeliverable => 2,
            Self::Unsubscribed => 3,
        }
    }
}

pub type Fields = Map<String, Value>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSubscriber {
    pub email: Address,
    pub name: Option<String>,
    /// Merge fields. `Home Town` becomes `home_town`.
    #[schema(value_type = Option<Object>)]
    pub fields: Option<Fields>,
    pub tags: Option<Vec<String>>,
    pub locale: Option<Locale>,
    /// `active` unless given.
    pub status: Option<SubscriberStatus>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriberEdit {
    #[serde(default, deserialize_with = "nullable")]
    pub name: Option<Option<String>>,
    /// Laid over the fields that she has; null removes one.
    #[schema(value_type = Option<Object>)]
    pub fields: Option<Fields>,
    /// Replace the tags that she has.
    pub tags: Option<Vec<String>>,
    pub locale: Option<Locale>,
    pub status: Option<SubscriberStatus>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Subscriber {
    pub id: SubscriberId,
    pub newsletter_id: NewsletterId,
    pub email: Address,
    pub name: Option<String>,
    #[sqlx(try_from = "String")]
    #[schema(value_type = Object)]
    pub fields: Stored<Fields>,
    #[sqlx(try_from = "String")]
    pub tags: Tags,
    pub locale: Option<Locale>,
    pub status: SubscriberStatus,
    /// When she joined.
    pub created_at: Timestamp,
}

/// Subscribers as callers see them. One whose address has bounced is `undeliverable` on every list
/// for as long as that suppression stands.
///
/// It has no join, after which PostgreSQL would sort the whole list for each page.
pub(super) const SHOWN: Fragment = Fragment(
    "(SELECT s.id, s.newsletter_id, (SELECT organisation_id FROM newsletters WHERE id = s.newsletter_id) AS organisation_id,
             s.email, s.email_key, s.name, s.fields, s.tags, s.locale, s.created_at,
             CASE WHEN s.status = 'active' AND EXISTS (
                 SELECT 1 FROM suppressions x WHERE x.email_key = s.email_key AND x.reason IN ('hard_bounce', 'soft_bounces')
                 AND (x.organisation_id IS NULL OR x.organisation_id = (SELECT organisation_id FROM newsletters WHERE id = s.newsletter_id)))
             THEN 'undeliverable' ELSE s.status END AS status
      FROM subscribers s) AS d",
);

async fn load(by: &Tenant, db: &Db, id: SubscriberId) -> Result<Subscriber> {
    sql!(
        db,
        "SELECT * FROM {SHOWN} WHERE id = {id} AND organisation_id = {organisation}",
        SHOWN,
        id,
        organisation = by.organisation
    )
    .one("subscriber")
    .await
}

pub async fn get(by: &Viewer, id: SubscriberId) -> Result<Subscriber> {
    load(by, &by.store, id).await
}

/// Her place on each of the organisation's lists.
pub async fn by_address(by: &Viewer, email: &Address) -> Result<Vec<SubscriberId>> {
    sql!(
        by.store,
        "SELECT s.id FROM newsletters n CROSS JOIN subscribers s
         WHERE n.organisation_id = {organisation} AND s.newsletter_id = n.id AND s.email_key = {key} ORDER BY n.id",
        organisation = by.organisation,
        key = email.key(),
    )
    .column()
    .await
}

/// Whether the organisation has erased her, from this newsletter or another.
pub async fn was_erased(by: &Viewer, newsletter: NewsletterId, email: &Address) -> Result<bool> {
    Newsletter::load(by, &by.store, newsletter).await?;
    Ok(!privacy::erased_among(by, &by.store, newsletter, &[&email.key()]).await?.is_empty())
}

/// The merge fields that any of a newsletter's readers has.
pub async fn field_names(by: &Viewer, newsletter: NewsletterId) -> Result<Vec<String>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    sql!(by.store, "SELECT name FROM newsletter_fields WHERE newsletter_id = {newsletter} ORDER BY name", newsletter)
        .column()
        .await
}

/// A reader of whom nothing is known but her address.
pub(super) async fn insert(
    tx: &Tx,
    newsletter: NewsletterId,
    email: &Address,
    status: SubscriberStatus,
    via: Via,
    now: Timestamp,
) -> Result<SubscriberId> {
    let id = sql!(
        tx,
        "INSERT INTO subscribers (newsletter_id, email, email_key, fields, tags, status, first_status, via, status_since, created_at)
         VALUES ({newsletter}, {email}, {key}, '{{}}', '', {status}, {status}, {via}, {now}, {now}) ON CONFLICT DO NOTHING RETURNING id",
        newsletter,
        email,
        key = email.key(),
        status,
        via,
        now,
    );
    id.column().await?.pop().ok_or_else(|| Error::Conflict(format!("{email} is on this list already")))
}

/// Adding someone who is on the list already is a conflict, so it can never bring a leaver back.
pub async fn add(by: &Editor, newsletter: NewsletterId, new: NewSubscriber) -> Result<Subscriber> {
    let NewSubscriber { email, name, fields, tags, locale, status } = new;
    let tx = by.store.write().await?;
    Newsletter::load(by, &tx, newsletter).await?;
    if !privacy::erased_among(by, &tx, newsletter, &[&email.key()]).await?.is_empty() {
        return Err(Error::Conflict(format!("{email} was erased, and can only sign up again through the form")));
    }
    let id = insert(&tx, newsletter, &email, status.unwrap_or(SubscriberStatus::Active), Via::Api, by.now()).await?;
    let subscriber =
        apply(by, &tx, id, SubscriberEdit { name: Some(name), fields, tags, locale, status: None }).await?;
    if subscriber.status == SubscriberStatus::Active {
        outbox::about_subscribers(&tx, &[(id, Topic::Subscribed)], serde_json::json!({"via": Via::Api}), by.now())
            .await?;
    }
    by.commit(tx, "subscriber.add", id).await?;
    Ok(subscriber)
}

pub async fn edit(by: &Editor, id: SubscriberId, edit: SubscriberEdit) -> Result<Subscriber> {
    let tx = by.store.write().await?;
    let subscriber = apply(by, &tx, id, edit).await?;
    by.commit(tx, "subscriber.edit", id).await?;
    Ok(subscriber)
}

async fn apply(by: &Editor, tx: &Tx, id: SubscriberId, edit: SubscriberEdit) -> Result<Subscriber> {
    let before = load(by, tx, id).await?;
    let fields = laid_over(before.fields.0, edit.fields)?;
    let mut tags = if edit.tags.is_some() { Tags::default() } else { before.tags };
    tags.extend(edit.tags.unwrap_or_default()).map_err(|cause| Error::invalid("tags", cause))?;
    sql!(
        tx,
        "UPDATE subscribers SET name = {name}, fields = {json}, tags = {tags}, locale = {locale} WHERE id = {id}",
        name =
            clean_name(edit.name.unwrap_or(before.name).as_deref()).map_err(|cause| Error::invalid("name", cause))?,
        json = fields_json(&fields).map_err(|cause| Error::invalid("fields", cause))?,
        tags = tags.stored(),
        locale = edit.locale.or(before.locale),
        id,
    )
    .run()
    .await?;
    note_fields(tx, before.newsletter_id, fields.keys()).await?;
    consent::set_statuses(tx, edit.status.map(|status| (id, status)).as_slice(), Via::Api, None, by.now()).await?;
    load(by, tx, id).await
}

/// Remembers that some reader has these fields, so that a misspelt merge tag can be told from them.
pub(super) async fn note_fields(tx: &Tx, newsletter: NewsletterId, names: impl Iterator<Item = &String>) -> Result<()> {
    sql!(
        tx,
        "INSERT INTO newsletter_fields SELECT {newsletter}, name FROM {names} AS r WHERE TRUE ON CONFLICT DO NOTHING",
        newsletter,
        names = Rows::new("name TEXT", names.map(|name| (name,))),
    )
    .run()
    .await
    .map(drop)
}

/// A name on one line, or `None` if it is blank.
pub(super) fn clean_name(name: Option<&str>) -> Result<Option<String>, String> {
    let name = name.map(|name| one_line(name).trim().to_string()).filter(|name| !name.is_empty());
    match name {
        Some(name) if name.chars().count() > MAX_NAME => Err(format!("a name may have {MAX_NAME} characters")),
        name => Ok(name),
    }
}

pub(super) fn fields_json(fields: &Fields) -> Result<String, String> {
    let json = serde_json::to_string(fields).map_err(|error| error.to_string())?;
    if json.len() > MAX_FIELDS { Err("a reader's fields may have 16 KB together".into()) } else { Ok(json) }
}

fn laid_over(mut fields: Fields, changes: Option<Fields>) -> Result<Fields> {
    for (label, value) in changes.unwrap_or_default() {
        match field_name(&label) {
            name if name.is_empty() || name.len() > 100 => {
                return Err(Error::invalid("fields", "a field's name needs a letter or digit, and may have 100 bytes"));
            }
            name if value.is_null() => drop(fields.remove(&name)),
            name => drop(fields.insert(name, value)),
        }
    }
    Ok(fields)
}
