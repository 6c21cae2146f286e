//! Organisations, as operators make and limit them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::keys::{self, NewKey, Scope};
use super::members::{self, NewMember, Role};
use super::{Operator, audit};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, Signal, Tx, sql};
use crate::text::Name;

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
    pub name: String,
    /// Whether it is the operator's own.
    pub is_operator: bool,
    pub suspended: bool,
    pub default_account_id: Option<AccountId>,
    pub daily_cap: Option<i64>,
    pub created_at: Timestamp,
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
    if any(&tx).await? {
        return Err(Error::Conflict("this database is set up already".into()));
    }
    let organisation = insert(&tx, NewOrganisation { name, owner: Some(owner) }, true, app.now()).await?;
    let key = keys::insert(&tx, organisation.id, &NewKey { scope: Scope::Operator, name: None }, app.now()).await?;
    tx.commit().await?;
    Ok(Founded { api_key: key.key.unwrap_or_default(), organisation_id: organisation.id })
}

async fn insert(tx: &Tx, new: NewOrganisation, is_operator: bool, now: Timestamp) -> Result<Organisation> {
    let organisation: Organisation = sql!(
        tx,
        "INSERT INTO organisations (name, is_operator, created_at) VALUES ({name}, {is_operator}, {now}) RETURNING *",
        name = new.name.as_str(),
        is_operator,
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
        name = edit.name.as_ref().map_or(before.name.as_str(), Name::as_str),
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
    Ok(after)
}
