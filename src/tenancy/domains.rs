//! The domains that an organisation may send from through a shared account.
//!
//! The provider trusts that account for every domain on it, so this is all that keeps one
//! organisation from writing as another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Manager, Viewer, audit, organisations};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{DomainId, OrganisationId};
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::store::{Db, sql};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDomain {
    #[schema(example = "example.com")]
    pub name: String,
    /// Operators only: lets the organisation send from exactly this domain through shared accounts.
    pub granted: Option<bool>,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Domain {
    pub id: DomainId,
    pub name: String,
    pub granted: bool,
    pub created_at: Timestamp,
}

fn check_reach(by: &Viewer, organisation: OrganisationId) -> Result<()> {
    if organisation == by.organisation || by.is_operator() { Ok(()) } else { Err(Error::NotFound("organisation")) }
}

/// Adding a domain again changes only whether it is granted.
pub async fn add(by: &Manager, organisation: OrganisationId, new: NewDomain) -> Result<Domain> {
    check_reach(by, organisation)?;
    if new.granted == Some(true) && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can grant a domain".into()));
    }
    let address = format!("a@{}", new.name.trim()).parse::<Address>().ok().filter(|_| !new.name.contains('@'));
    let address = address.ok_or(Error::invalid("name", "must be a domain such as example.com"))?;
    let tx = by.store.write().await?;
    organisations::load(&tx, organisation).await?;
    let domain: Domain = sql!(
        tx,
        "INSERT INTO domains (organisation_id, name, granted, created_at) VALUES ({organisation}, {name}, COALESCE({granted}, FALSE), {now})
         ON CONFLICT (organisation_id, name) DO UPDATE SET granted = COALESCE({granted}, domains.granted) RETURNING *",
        organisation,
        name = address.domain(),
        granted = new.granted,
        now = by.now(),
    )
    .one("domain")
    .await?;
    audit::record(
        by,
        &tx,
        organisation,
        if domain.granted { "domain.grant" } else { "domain.add" },
        domain.name.clone(),
    )
    .await?;
    tx.commit().await?;
    Ok(domain)
}

pub async fn list(by: &Viewer, organisation: OrganisationId, paging: &Paging) -> Result<Page<Domain>> {
    check_reach(by, organisation)?;
    let rows = sql!(
        by.store,
        "SELECT * FROM domains WHERE organisation_id = {organisation} AND id > {after} ORDER BY id LIMIT {limit}",
        organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |domain: &Domain| domain.id.0))
}

pub async fn remove(by: &Manager, id: DomainId) -> Result<()> {
    let tx = by.store.write().await?;
    let (organisation, name) =
        sql!(tx, "DELETE FROM domains WHERE id = {id} RETURNING organisation_id, name", id).one("domain").await?;
    check_reach(by, organisation).map_err(|_| Error::NotFound("domain"))?;
    audit::record(by, &tx, organisation, "domain.remove", name).await?;
    tx.commit().await
}

/// Refuses any of `senders` whose domain the organisation may not use on a shared account.
pub async fn check_senders(db: &Db, organisation: OrganisationId, senders: &[&Address]) -> Result<()> {
    let allowed: Vec<String> =
        sql!(db, "SELECT name FROM domains WHERE organisation_id = {organisation} AND granted", organisation)
            .column()
            .await?;
    match senders.iter().map(|sender| sender.domain()).find(|domain| !allowed.iter().any(|name| name == domain)) {
        None => Ok(()),
        Some(domain) => Err(Error::Forbidden(format!(
            "from: this organisation may not send from {domain} through the shared account; ask the operator to grant that domain"
        ))),
    }
}
