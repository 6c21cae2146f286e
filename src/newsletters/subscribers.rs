//! A newsletter's readers. An address is one person, whatever its letter case or IDN spelling.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::Newsletter;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{NewsletterId, SubscriberId};
use crate::mail::{Address, field_name};
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, Fragment, Rows, Tx, When, sql};
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::one_line;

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

pub type Fields = Map<String, Value>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSubscriber {
    pub email: Address,
    pub name: Option<String>,
    /// Merge fields. `Home Town` becomes `home_town`.
    #[schema(value_type = Option<Object>)]
    pub fields: Option<Fields>,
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
    pub fields: StoredFields,
    pub status: SubscriberStatus,
    pub created_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct StoredFields(pub Fields);

impl TryFrom<String> for StoredFields {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json).map(Self)
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SubscriberFilter {
    pub email: Option<Address>,
    pub status: Option<SubscriberStatus>,
}

/// Subscribers as callers see them. One whose address has bounced is `undeliverable` on every list
/// for as long as that suppression stands.
const SHOWN: Fragment = Fragment(
    "(SELECT s.id, s.newsletter_id, n.organisation_id, s.email, s.email_key, s.name, s.fields, s.created_at,
             CASE WHEN s.status = 'active' AND EXISTS (
                 SELECT 1 FROM suppressions x WHERE x.email_key = s.email_key AND x.reason = 'hard_bounce'
                 AND COALESCE(x.organisation_id, n.organisation_id) = n.organisation_id)
             THEN 'undeliverable' ELSE s.status END AS status
      FROM subscribers s JOIN newsletters n ON n.id = s.newsletter_id) AS shown",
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

pub async fn list(
    by: &Viewer,
    newsletter: NewsletterId,
    filter: &SubscriberFilter,
    paging: &Paging,
) -> Result<Page<Subscriber>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    let rows = sql!(
        by.store,
        "SELECT * FROM {SHOWN} WHERE newsletter_id = {newsletter} AND id > {after} AND {email} AND {status} ORDER BY id LIMIT {limit}",
        SHOWN,
        newsletter,
        after = paging.after(),
        email = When("email_key = ?", filter.email.as_ref().map(Address::key)),
        status = When("status = ?", filter.status),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |subscriber: &Subscriber| subscriber.id.0))
}

/// Adding someone who is on the list already is a conflict, so it can never bring a leaver back.
pub async fn add(by: &Editor, newsletter: NewsletterId, new: NewSubscriber) -> Result<Subscriber> {
    let name = clean_name(new.name.as_deref()).map_err(|cause| Error::invalid("name", cause))?;
    let fields = laid_over(Fields::new(), new.fields)?;
    let tx = by.store.write().await?;
    Newsletter::load(by, &tx, newsletter).await?;
    let id = sql!(
        tx,
        "INSERT INTO subscribers (newsletter_id, email, email_key, name, fields, status, status_since, created_at)
         VALUES ({newsletter}, {email}, {key}, {name}, {json}, {status}, {now}, {now}) ON CONFLICT DO NOTHING RETURNING id",
        newsletter,
        email = &new.email,
        key = new.email.key(),
        name,
        json = fields_json(&fields).map_err(|cause| Error::invalid("fields", cause))?,
        status = new.status.unwrap_or(SubscriberStatus::Active),
        now = by.now(),
    );
    let id =
        id.column().await?.pop().ok_or_else(|| Error::Conflict(format!("{} is on this list already", new.email)))?;
    note_fields(&tx, newsletter, fields.keys()).await?;
    let subscriber = load(by, &tx, id).await?;
    by.commit(tx, "subscriber.add", id).await?;
    Ok(subscriber)
}

pub async fn edit(by: &Editor, id: SubscriberId, edit: SubscriberEdit) -> Result<Subscriber> {
    let tx = by.store.write().await?;
    let before = load(by, &tx, id).await?;
    let name =
        clean_name(edit.name.unwrap_or(before.name).as_deref()).map_err(|cause| Error::invalid("name", cause))?;
    let fields = laid_over(before.fields.0, edit.fields)?;
    let json = fields_json(&fields).map_err(|cause| Error::invalid("fields", cause))?;
    sql!(tx, "UPDATE subscribers SET name = {name}, fields = {json} WHERE id = {id}", name, json, id).run().await?;
    note_fields(&tx, before.newsletter_id, fields.keys()).await?;
    if let Some(status) = edit.status {
        set_status(&tx, id, status, by.now()).await?;
    }
    let after = load(by, &tx, id).await?;
    by.commit(tx, "subscriber.edit", id).await?;
    Ok(after)
}

/// Says whether that changed anything.
pub(super) async fn set_status(tx: &Tx, id: SubscriberId, status: SubscriberStatus, now: Timestamp) -> Result<bool> {
    let changed = sql!(
        tx,
        "UPDATE subscribers SET status = {status}, status_since = {now} WHERE id = {id} AND status <> {status}",
        status,
        now,
        id
    );
    Ok(changed.run().await? > 0)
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
