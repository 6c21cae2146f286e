//! API keys. Only a key's hash is stored, so it is shown once.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Level, Manager, Operator, Tenant, audit, organisations};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{KeyId, OrganisationId};
use crate::page::{Page, Paging};
use crate::recent::Recent;
use crate::secrets::{sha256, token};
use crate::store::{Tx, sql};
use crate::text::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Scope {
    /// Sends messages and events, and follows a message by its id.
    Send,
    /// Does everything within its organisation.
    Full,
    /// Also makes organisations, their keys and shared accounts.
    Operator,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub scope: Scope,
    pub name: Option<Name>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Key {
    pub id: KeyId,
    pub name: Option<String>,
    pub scope: Scope,
    /// The key's first characters, to know it by.
    pub prefix: String,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
    /// The key itself, only in the answer that makes it.
    #[sqlx(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

pub(super) async fn insert(tx: &Tx, organisation: OrganisationId, new: &NewKey, now: Timestamp) -> Result<Key> {
    let secret = format!("pr_{}", token::<24>()?);
    let key = sql!(
        tx,
        "INSERT INTO api_keys (organisation_id, name, scope, hash, prefix, created_at)
         VALUES ({organisation}, {name}, {scope}, {hash}, {prefix}, {now}) RETURNING *",
        organisation,
        name = new.name.as_ref().map(Name::as_str),
        scope = new.scope,
        hash = sha256(&secret),
        prefix = &secret[..9],
        now,
    );
    Ok(Key { key: Some(secret.clone()), ..key.one("key").await? })
}

pub async fn create(by: &Manager, new: NewKey) -> Result<Key> {
    create_in(by, by.organisation, new).await
}

pub async fn create_for(by: &Operator, organisation: OrganisationId, new: NewKey) -> Result<Key> {
    organisations::get(by, organisation).await?;
    create_in(by, organisation, new).await
}

async fn create_in(by: &Manager, organisation: OrganisationId, new: NewKey) -> Result<Key> {
    if new.scope == Scope::Operator && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can make an operator key".into()));
    }
    let tx = by.store.write().await?;
    let key = insert(&tx, organisation, &new, by.now()).await?;
    audit::record(by, &tx, organisation, "key.create", key.id.to_string()).await?;
    tx.commit().await?;
    Ok(key)
}

pub async fn list(by: &Manager, paging: &Paging) -> Result<Page<Key>> {
    let rows = sql!(
        by.store,
        "SELECT * FROM api_keys WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation = by.organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |key: &Key| key.id.0))
}

pub async fn revoke(by: &Manager, id: KeyId) -> Result<Key> {
    let tx = by.store.write().await?;
    let key: Key = sql!(
        tx,
        "UPDATE api_keys SET revoked_at = COALESCE(revoked_at, {now})
         WHERE id = {id} AND (organisation_id = {organisation} OR {is_operator}) RETURNING *",
        now = by.now(),
        id,
        organisation = by.organisation,
        is_operator = by.is_operator(),
    )
    .one("key")
    .await?;
    if key.scope == Scope::Operator && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can revoke an operator key".into()));
    }
    by.commit(tx, "key.revoke", id).await?;
    forget(by);
    Ok(key)
}

/// Keys by their hash: the key, its scope and name, and its organisation with whether that is the
/// operator's and whether it is suspended.
type Known = Recent<String, (KeyId, Scope, String, OrganisationId, bool, bool)>;

/// To be called after a commit that changes what any key may do.
pub(super) fn forget(app: &App) {
    app.part::<Known>().clear();
}

pub async fn authenticate(app: &App, secret: &str) -> Result<Tenant> {
    let hash = sha256(secret);
    let read = async {
        let found = sql!(
            app.store,
            "SELECT k.id, k.scope, COALESCE(k.name || ' ', '') || k.prefix, o.id, o.is_operator, o.suspended
             FROM api_keys k JOIN organisations o ON o.id = k.organisation_id WHERE k.hash = {hash} AND k.revoked_at IS NULL",
            hash = &hash,
        );
        found.optional().await?.ok_or(Error::Unauthenticated)
    };
    let (key, scope, name, organisation, is_home, suspended) =
        app.part::<Known>().get_or_read(hash.clone(), read).await?;
    let level = match scope {
        Scope::Send => Level::Send,
        Scope::Full => Level::Manage,
        Scope::Operator => Level::Operate,
    };
    let actor = Actor { key: Some(key), member: None, name: format!("key {name}") };
    Ok(Tenant { app: app.clone(), organisation, actor, level, is_home, suspended })
}
