//! Organisations, as operators make and limit them, and as they present themselves.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::keys::{self, NewKey, Scope};
use super::members::{self, NewMember, Role};
use super::{Manager, Operator, audit};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::mail::{Address, Branding, Colour, Locale, Mailbox, is_web_url};
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, Signal, Tx, sql};
use crate::text::{Line, Name};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrganisation {
    pub name: Name,
    /// Its first owner, who gets its summaries and alerts.
    pub owner: Option<Address>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OrganisationEdit {
    pub name: Option<Name>,
    /// A suspended organisation can read but not send, and its waiting mail stays waiting.
    pub suspended: Option<bool>,
    /// Recipients in 24 hours through a shared account; null for no cap.
    #[serde(default, deserialize_with = "nullable")]
    pub daily_cap: Option<Option<u32>>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Organisation {
    pub id: OrganisationId,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub branding: Branding,
    /// The sender of the mail that rules make.
    #[sqlx(rename = "sender")]
    pub from: Option<String>,
    /// Whether it is the operator's own.
    pub is_operator: bool,
    pub suspended: bool,
    pub default_account_id: Option<AccountId>,
    pub daily_cap: Option<i64>,
    pub created_at: Timestamp,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BrandingEdit {
    pub name: Option<Name>,
    pub locale: Option<Locale>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, max_length = 500)]
    pub logo_url: Option<Option<Line<500>>>,
    pub colour: Option<Colour>,
    pub background: Option<Colour>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, max_length = 500)]
    pub postal_address: Option<Option<Line<500>>>,
    #[serde(default, deserialize_with = "nullable")]
    pub from: Option<Option<Mailbox>>,
}

/// What a new installation starts with.
#[derive(Serialize)]
pub struct Founded {
    pub api_key: String,
    pub organisation_id: OrganisationId,
}

pub async fn any(db: &Db) -> Result<bool> {
    sql!(db, "SELECT EXISTS (SELECT 1 FROM organisations)").value().await
}

/// Makes the operator's own organisation, its owner and an operator key. It works only once.
pub async fn found(app: &App, name: Name, owner: Address) -> Result<Founded> {
    let tx = app.store.write().await?;
    let organisation_id = insert_first(&tx, name, owner, app.now()).await?;
    let key = keys::insert(&tx, organisation_id, &NewKey { scope: Scope::Operator, name: None }, app.now()).await?;
    tx.commit().await?;
    Ok(Founded { api_key: key.key.unwrap_or_default(), organisation_id })
}

pub(crate) async fn insert_first(tx: &Tx, name: Name, owner: Address, now: Timestamp) -> Result<OrganisationId> {
    if any(tx).await? {
        return Err(Error::Conflict("this database is set up already".into()));
    }
    Ok(insert(tx, NewOrganisation { name, owner: Some(owner) }, true, now).await?.id)
}

async fn insert(tx: &Tx, new: NewOrganisation, is_operator: bool, now: Timestamp) -> Result<Organisation> {
    let Branding { locale, colour, background, .. } = Branding::default();
    let organisation: Organisation = sql!(
        tx,
        "INSERT INTO organisations (name, is_operator, locale, colour, background, created_at)
         VALUES ({name}, {is_operator}, {locale}, {colour}, {background}, {now}) RETURNING *",
        name = new.name.as_str(),
        is_operator,
        locale,
        colour,
        background,
        now,
    )
    .one("organisation")
    .await?;
    if let Some(email) = new.owner {
        members::insert(tx, organisation.id, &NewMember { email, role: Role::Owner }, now).await?;
    }
    Ok(organisation)
}

pub async fn create(by: &Operator, new: NewOrganisation) -> Result<Organisation> {
    let tx = by.store.write().await?;
    let organisation = insert(&tx, new, false, by.now()).await?;
    by.commit(tx, "organisation.create", organisation.id).await?;
    Ok(organisation)
}

pub async fn load(db: &Db, id: OrganisationId) -> Result<Organisation> {
    sql!(db, "SELECT * FROM organisations WHERE id = {id}", id).one("organisation").await
}

pub async fn get(by: &Operator, id: OrganisationId) -> Result<Organisation> {
    load(&by.store, id).await
}

pub async fn list(by: &Operator, paging: &Paging) -> Result<Page<Organisation>> {
    let (after, limit) = (paging.after(), paging.fetch()?);
    let rows = sql!(by.store, "SELECT * FROM organisations WHERE id > {after} ORDER BY id LIMIT {limit}", after, limit);
    Ok(paging.page(rows.all().await?, |organisation: &Organisation| organisation.id.0))
}

pub async fn edit(by: &Operator, id: OrganisationId, edit: OrganisationEdit) -> Result<Organisation> {
    let tx = by.store.write().await?;
    let before = load(&tx, id).await?;
    if edit.suspended == Some(true) && (before.is_operator || id == by.organisation) {
        return Err(Error::invalid("suspended", "an operator's own organisation cannot be suspended"));
    }
    let after = sql!(
        tx,
        "UPDATE organisations SET name = {name}, suspended = {suspended}, daily_cap = {daily_cap} WHERE id = {id} RETURNING *",
        name = edit.name.as_ref().map_or(before.branding.name.as_str(), Name::as_str),
        suspended = edit.suspended.unwrap_or(before.suspended),
        daily_cap = edit.daily_cap.map_or(before.daily_cap, |cap| cap.map(i64::from)),
        id,
    )
    .one("organisation")
    .await?;
    let action = match edit.suspended {
        Some(true) => "organisation.suspend",
        Some(false) => "organisation.reinstate",
        None => "organisation.edit",
    };
    audit::record(by, &tx, id, action, id.to_string()).await?;
    tx.signal(Signal::Queue);
    tx.commit().await?;
    keys::forget(by);
    Ok(after)
}

pub async fn edit_branding(by: &Manager, edit: BrandingEdit) -> Result<Organisation> {
    let text = |line: Option<Line<500>>| line.map(|line| line.as_str().to_string());
    let tx = by.store.write().await?;
    let Organisation { id, branding: before, from, .. } = load(&tx, by.organisation).await?;
    let logo_url = edit.logo_url.map_or(before.logo_url, text);
    if logo_url.as_deref().is_some_and(|url| !is_web_url(url)) {
        return Err(Error::invalid("logo_url", "must start with https:// or http://"));
    }
    let after = sql!(
        tx,
        "UPDATE organisations SET name = {name}, locale = {locale}, logo_url = {logo_url}, colour = {colour},
                background = {background}, postal_address = {postal_address}, sender = {from}
         WHERE id = {id} RETURNING *",
        name = edit.name.as_ref().map_or(before.name.as_str(), Name::as_str),
        locale = edit.locale.unwrap_or(before.locale),
        logo_url,
        colour = edit.colour.unwrap_or(before.colour),
        background = edit.background.unwrap_or(before.background),
        postal_address = edit.postal_address.map_or(before.postal_address, text),
        from = edit.from.map_or(from, |from| from.map(String::from)),
        id,
    )
    .one("organisation")
    .await?;
    by.commit(tx, "organisation.brand", id).await?;
    Ok(after)
}

/// Whom the organisation's mail is from when nobody says: its own choice, else its first
/// newsletter's sender, else its first owner.
pub async fn usual_sender(db: &Db, id: OrganisationId) -> Result<Option<Mailbox>> {
    let sender = sql!(
        db,
        "SELECT COALESCE(sender, (SELECT sender FROM newsletters WHERE organisation_id = {id} ORDER BY id LIMIT 1),
                (SELECT email FROM members WHERE organisation_id = {id} AND role = 'owner' ORDER BY id LIMIT 1))
         FROM organisations WHERE id = {id}",
        id,
    );
    Ok(sender.value::<Option<String>>().await?.and_then(|sender| sender.parse().ok()))
}
