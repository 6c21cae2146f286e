//! An organisation's domains: their DKIM keys, and whether they may be sent from through a shared account.
//!
//! The provider trusts a shared account for every domain on it, so this is all that keeps one
//! organisation from writing as another. Each gets a key of its own for a domain, and publishing that
//! key is the proof that the domain is its own.

mod records;
mod signing;

use std::time::Duration;

use records::Faults;
pub use records::{DnsRecord, RecordState, sender_faults};
use serde::{Deserialize, Serialize};
pub use signing::sign;
use utoipa::ToSchema;

use super::{Manager, Viewer, audit, organisations};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{DomainId, OrganisationId};
use crate::jobs::Job;
use crate::mail::Address;
use crate::mail::dkim::Keys;
use crate::page::{Page, Paging};
use crate::secrets::token;
use crate::store::{Db, Fragment, Signal, sql};

const FIRST_CHECK: Duration = Duration::from_secs(5 * 60);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A slip in DNS should not stop an organisation's mail before anyone could mend it.
const GRACE: Duration = Duration::from_secs(3 * 24 * 3600);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDomain {
    #[schema(example = "example.com")]
    pub name: String,
    /// Operators only: lets the organisation send from exactly this domain through shared accounts.
    pub granted: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct Domain {
    pub id: DomainId,
    pub name: String,
    pub granted: bool,
    /// Its DKIM record is published. Its mail is then signed, and may go through shared accounts.
    pub verified: bool,
    /// What to put in DNS.
    pub records: Vec<DnsRecord>,
    pub checked_at: Option<Timestamp>,
    pub created_at: Timestamp,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: DomainId,
    organisation_id: OrganisationId,
    name: String,
    granted: bool,
    verified: bool,
    selector: String,
    public_key: String,
    faults: Option<String>,
    checked_at: Option<Timestamp>,
    created_at: Timestamp,
    /// The host of the account that the organisation usually sends through.
    relay: Option<String>,
}

const ROWS: Fragment = Fragment(
    "SELECT d.*, (SELECT host FROM accounts
                  WHERE id = COALESCE(o.default_account_id, (SELECT MIN(id) FROM accounts WHERE shared))) AS relay
     FROM domains d JOIN organisations o ON o.id = d.organisation_id",
);

impl Row {
    async fn any(db: &Db, id: DomainId) -> Result<Self> {
        sql!(db, "{ROWS} WHERE d.id = {id}", ROWS, id).one("domain").await
    }

    async fn load(by: &Viewer, db: &Db, id: DomainId) -> Result<Self> {
        Some(Self::any(db, id).await?)
            .filter(|row| check_reach(by, row.organisation_id).is_ok())
            .ok_or(Error::NotFound("domain"))
    }

    fn view(self) -> Domain {
        let faults = self.faults.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let records = records::to_publish(&self, faults);
        let Self { id, name, granted, verified, checked_at, created_at, .. } = self;
        Domain { id, name, granted, verified, records, checked_at, created_at }
    }
}

fn check_reach(by: &Viewer, organisation: OrganisationId) -> Result<()> {
    if organisation == by.organisation || by.is_operator() { Ok(()) } else { Err(Error::NotFound("organisation")) }
}

fn seal_owner(organisation: OrganisationId, name: &str) -> String {
    format!("domain {name} of {organisation}")
}

/// Adding a domain again changes only whether it is granted.
pub async fn add(by: &Manager, organisation: OrganisationId, new: NewDomain) -> Result<Domain> {
    check_reach(by, organisation)?;
    if new.granted == Some(true) && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can grant a domain".into()));
    }
    let address = format!("a@{}", new.name.trim()).parse::<Address>().ok().filter(|_| !new.name.contains('@'));
    let address = address.ok_or(Error::invalid("name", "must be a domain such as example.com"))?;
    organisations::load(&by.store, organisation).await?;
    let (name, keys) = (address.domain(), tokio::task::spawn_blocking(Keys::generate).await.map_err(Error::internal)??);

    let tx = by.store.write().await?;
    let id = sql!(
        tx,
        "INSERT INTO domains (organisation_id, name, granted, selector, public_key, sealed_key, created_at)
         VALUES ({organisation}, {name}, COALESCE({granted}, FALSE), {selector}, {public}, {sealed}, {now})
         ON CONFLICT (organisation_id, name) DO UPDATE SET granted = COALESCE({granted}, domains.granted) RETURNING id",
        organisation,
        name,
        granted = new.granted,
        selector = format!("pr{}", token::<4>()?),
        public = keys.public,
        sealed = by.secrets.seal(&seal_owner(organisation, name), &keys.private)?,
        now = by.now(),
    );
    let domain = Row::any(&tx, id.value().await?).await?.view();
    Job::CheckDomain(domain.id).schedule(&tx, by.now() + FIRST_CHECK).await?;
    audit::record(by, &tx, organisation, if domain.granted { "domain.grant" } else { "domain.add" }, name.into())
        .await?;
    tx.commit().await?;
    Ok(domain)
}

pub async fn get(by: &Viewer, id: DomainId) -> Result<Domain> {
    Ok(Row::load(by, &by.store, id).await?.view())
}

pub async fn list(by: &Viewer, organisation: OrganisationId, paging: &Paging) -> Result<Page<Domain>> {
    check_reach(by, organisation)?;
    let rows = sql!(
        by.store,
        "{ROWS} WHERE d.organisation_id = {organisation} AND d.id > {after} ORDER BY d.id LIMIT {limit}",
        ROWS,
        organisation,
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |row: &Row| row.id.0).map(Row::view))
}

pub async fn remove(by: &Manager, id: DomainId) -> Result<()> {
    let tx = by.store.write().await?;
    let Row { organisation_id, name, .. } = Row::load(by, &tx, id).await?;
    sql!(tx, "DELETE FROM domains WHERE id = {id}", id).run().await?;
    Job::CheckDomain(id).cancel(&tx).await?;
    audit::record(by, &tx, organisation_id, "domain.remove", name).await?;
    tx.commit().await?;
    signing::forget(by);
    Ok(())
}

/// Looks its records up now.
pub async fn check(by: &Manager, id: DomainId) -> Result<Domain> {
    look_up(by, Row::load(by, &by.store, id).await?).await?;
    let domain = get(by, id).await?;
    by.commit(by.store.write().await?, "domain.check", &domain.name).await.map(|()| domain)
}

/// The job that looks them up by itself: often while the domain is new, and then daily.
pub async fn check_again(app: &App, id: DomainId) -> Result<()> {
    match Row::any(&app.store, id).await {
        Err(Error::NotFound(_)) => Ok(()),
        row => look_up(app, row?).await,
    }
}

/// Every domain as DNS has it now. Nothing is stored.
pub async fn check_all(app: &App) -> Result<Vec<Domain>> {
    let mut domains = Vec::new();
    for row in sql!(app.store, "{ROWS} ORDER BY d.id", ROWS).all::<Row>().await? {
        let faults = serde_json::to_string(&Faults::find(&app.settings, &row).await).ok();
        domains.push(Row { faults, ..row }.view());
    }
    Ok(domains)
}

async fn look_up(app: &App, row: Row) -> Result<()> {
    let faults = Faults::find(&app.settings, &row).await;
    let (tx, now) = (app.store.write().await?, app.now());
    let verified = sql!(
        tx,
        "UPDATE domains SET faults = {json}, checked_at = {now}, seen_at = CASE WHEN {found} THEN {now} ELSE seen_at END,
                verified = {found} OR verified AND ({unknown} OR seen_at > {lately})
         WHERE id = {id} RETURNING verified",
        json = serde_json::to_string(&faults).map_err(Error::internal)?,
        now,
        found = faults.dkim.is_none(),
        unknown = faults.dkim.as_ref().is_some_and(|fault| fault.state == RecordState::Unknown),
        lately = now - GRACE,
        id = row.id,
    );
    let Some(verified) = verified.column::<bool>().await?.pop() else { return Ok(()) };
    let gap = if verified { DAY } else { (now.since(row.created_at) / 4).clamp(FIRST_CHECK, DAY) };
    Job::CheckDomain(row.id).schedule(&tx, now + gap).await?;
    tx.signal(Signal::Queue);
    tx.commit().await?;
    signing::forget(app);
    Ok(())
}

/// Refuses any of `senders` whose domain the organisation may not use on a shared account.
pub async fn check_senders(db: &Db, organisation: OrganisationId, senders: &[&Address]) -> Result<()> {
    let allowed = sql!(
        db,
        "SELECT name FROM domains WHERE organisation_id = {organisation} AND (granted OR verified)",
        organisation
    );
    let allowed: Vec<String> = allowed.column().await?;
    match senders.iter().map(|sender| sender.domain()).find(|domain| !allowed.iter().any(|name| name == domain)) {
        None => Ok(()),
        Some(domain) => Err(Error::Forbidden(format!(
            "from: this organisation may not send from {domain} through the shared account; \
             verify that domain, or ask the operator to grant it"
        ))),
    }
}
