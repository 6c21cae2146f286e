//! Sending accounts: an organisation's way in to a provider.
//!
//! An account's URL holds its password, so it is stored sealed and never shown again. A shared
//! account carries the mail of organisations that have none of their own; they can see its state
//! but not its URL.

mod listening;
mod live;
mod rate;
mod standing;
pub mod trial;
pub mod usage;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use listening::{EventSource, Provider, mailbox};
pub use live::{Account, PauseKind};
pub use rate::Rate;
pub use standing::read_standing;

use super::{Manager, Tenant, Viewer};
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{AccountId, OrganisationId};
use crate::jobs::Job;
use crate::mail::Address;
use crate::page::{Page, Paging};
use crate::patch::nullable;
use crate::store::{Db, Fragment, Signal, Tx, When, sql};
use crate::text::Name;
use crate::transport::{Endpoint, is_public};

const USUAL_CONNECTIONS: u16 = 25;
const MAX_CONNECTIONS: u16 = 1000;
const PRIVATE_HOST: &str = "names a loopback or private host, which only an operator may enter";

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountFields {
    /// Needed for a new account.
    pub name: Option<Name>,
    /// Needed for a new account.
    #[schema(example = "smtp://user:password@smtp.example.com:587")]
    pub url: Option<String>,
    /// Null for the default: 85% of what SES reports, else 10; and at most 12 if it is shared.
    #[serde(default, deserialize_with = "nullable")]
    pub rate: Option<Option<Rate>>,
    /// Over all nodes; 25 unless given.
    #[schema(minimum = 1, maximum = 1000)]
    pub max_connections: Option<u16>,
    /// Recipients in 24 hours; null for what SES reports, or else no limit.
    #[serde(default, deserialize_with = "nullable")]
    pub daily_quota: Option<Option<u32>>,
    /// Who gets the test message after an outage; the first owner unless given.
    #[serde(default, deserialize_with = "nullable")]
    pub probe_to: Option<Option<Address>>,
    /// The provider whose webhook, at the account's `events_url`, tells of deliveries, bounces and complaints.
    #[serde(default, deserialize_with = "nullable")]
    pub events: Option<Option<EventSource>>,
    /// Bounces go to this address, with a signed `+mark` before its `@`. It must lead to this server's
    /// SMTP listener, or to the `bounce_mailbox`.
    #[serde(default, deserialize_with = "nullable")]
    pub return_path: Option<Option<Address>>,
    /// An IMAP folder to read bounces from. Nothing in it is changed.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(example = "imaps://bounces:password@imap.example.com/INBOX")]
    pub bounce_mailbox: Option<Option<String>>,
    /// True makes it the organisation's default, which its first account is anyway.
    pub default: Option<bool>,
    /// Operators only: carries the mail of organisations without an account.
    pub shared: Option<bool>,
    /// Operators only: may be at a private address, and its bounces bind the whole platform.
    pub trusted: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Account)]
pub struct AccountView {
    pub id: AccountId,
    pub name: String,
    /// Without its password. Null for a shared account that is not the caller's.
    pub url: Option<String>,
    pub state: State,
    /// Why it is paused.
    pub reason: Option<String>,
    pub rate: Rate,
    pub max_connections: i64,
    pub daily_quota: Option<i64>,
    pub probe_to: Option<Address>,
    /// What its provider says that a person should know, such as that it is in SES's sandbox.
    pub warning: Option<String>,
    /// Where its provider should post events. This and the next four are null where `url` is.
    pub events_url: Option<String>,
    pub events_from: Option<Provider>,
    pub return_path: Option<Address>,
    /// Without its password.
    pub bounce_mailbox: Option<String>,
    /// Why the last look into it failed.
    pub bounce_mailbox_fault: Option<String>,
    pub default: bool,
    pub shared: bool,
    pub trusted: bool,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = AccountState)]
pub enum State {
    Healthy,
    Paused,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: AccountId,
    organisation_id: OrganisationId,
    name: String,
    url: String,
    pause: Option<PauseKind>,
    reason: Option<String>,
    rate: Option<f64>,
    max_connections: i64,
    daily_quota: Option<i64>,
    probe_to: Option<Address>,
    reported_rate: Option<f64>,
    reported_quota: Option<i64>,
    warning: Option<String>,
    events_from: Option<Provider>,
    return_path: Option<Address>,
    mailbox: Option<String>,
    mailbox_fault: Option<String>,
    is_default: bool,
    shared: bool,
    trusted: bool,
    created_at: Timestamp,
}

const ROWS: Fragment = Fragment(
    "SELECT a.*, COALESCE(o.default_account_id, 0) = a.id AS is_default
     FROM accounts a JOIN organisations o ON o.id = a.organisation_id",
);

impl Row {
    /// An account that `by` owns, or a shared one.
    async fn visible(by: &Tenant, db: &Db, id: AccountId) -> Result<Self> {
        let row: Self = sql!(db, "{ROWS} WHERE a.id = {id}", ROWS, id).one("account").await?;
        if row.shared || row.belongs_to(by) { Ok(row) } else { Err(Error::NotFound("account")) }
    }

    /// An account that `by` owns, or any if `by` is an operator.
    async fn owned(by: &Tenant, db: &Db, id: AccountId) -> Result<Self> {
        let row = Self::visible(by, db, id).await?;
        if row.belongs_to(by) { Ok(row) } else { Err(Error::Forbidden("a shared account is the operator's".into())) }
    }

    fn belongs_to(&self, by: &Tenant) -> bool {
        self.organisation_id == by.organisation || by.is_operator()
    }

    /// Trust is in what an operator saw. It does not pass to another provider or way of hearing, and a new URL
    /// from an operator does not vouch for a key, mailbox or return path that someone else may have entered.
    fn is_trusted_after(&self, by: &Tenant, fields: &AccountFields) -> bool {
        if by.is_operator() {
            let hears = self.events_from.is_some() || self.mailbox.is_some() || self.return_path.is_some();
            return self.trusted || fields.url.is_some() && !hears;
        }
        let hears_anew = matches!(fields.events, Some(Some(_)))
            || matches!(fields.bounce_mailbox, Some(Some(_)))
            || matches!(fields.return_path, Some(Some(_)));
        self.trusted && fields.url.is_none() && !hears_anew
    }

    fn view(self, by: &Tenant) -> AccountView {
        let own = self.belongs_to(by);
        let vague = |kind: PauseKind| kind.explanation().to_string();
        AccountView {
            id: self.id,
            name: self.name,
            url: own.then_some(self.url),
            state: if self.pause.is_some() { State::Paused } else { State::Healthy },
            // The provider's words may name another organisation's recipient.
            reason: if own { self.reason } else { self.pause.map(vague) },
            rate: Rate::in_force(self.rate, self.reported_rate, self.shared, &by.settings),
            max_connections: self.max_connections,
            daily_quota: self.daily_quota.or(self.reported_quota),
            warning: self.warning.filter(|_| own),
            events_url: own.then(|| format!("{}/hooks/{}", by.settings.public_base(), self.id)),
            events_from: self.events_from.filter(|_| own),
            return_path: self.return_path.filter(|_| own),
            bounce_mailbox: self.mailbox.filter(|_| own),
            bounce_mailbox_fault: self.mailbox_fault.filter(|_| own),
            probe_to: self.probe_to.filter(|_| own),
            default: self.is_default && self.organisation_id == by.organisation,
            shared: self.shared,
            trusted: self.trusted,
            created_at: self.created_at,
        }
    }
}

/// Any that [`list`] has, as it is shown there.
pub async fn get(by: &Viewer, id: AccountId) -> Result<AccountView> {
    Ok(Row::visible(by, &by.store, id).await?.view(by))
}

/// Only one whose settings the caller may see.
pub async fn get_own(by: &Viewer, id: AccountId) -> Result<AccountView> {
    Ok(Row::owned(by, &by.store, id).await?.view(by))
}

/// The organisation's own accounts, and the shared ones.
pub async fn list(by: &Viewer, paging: &Paging) -> Result<Page<AccountView>> {
    let rows = sql!(
        by.store,
        "{ROWS} WHERE {usable} AND a.id > {after} ORDER BY a.id LIMIT {limit}",
        ROWS,
        usable = usable_by(by.organisation),
        after = paging.after(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |row: &Row| row.id.0).map(|row| row.view(by)))
}

/// Whether that organisation may send through account `a`.
pub const fn usable_by<P>(organisation: P) -> When<P> {
    When::always("(a.shared OR a.organisation_id = ?)", organisation)
}

/// Checks that mail of this organisation may name `id` as its `account_id`.
pub async fn check_usable(db: &Db, organisation: OrganisationId, id: AccountId) -> Result<()> {
    let usable = sql!(
        db,
        "SELECT EXISTS (SELECT 1 FROM accounts a WHERE id = {id} AND {usable})",
        id,
        usable = usable_by(organisation),
    );
    if usable.value().await? { Ok(()) } else { Err(Error::invalid("account_id", "there is no such account")) }
}

pub async fn create(by: &Manager, fields: AccountFields) -> Result<AccountView> {
    for (field, given) in [("name", fields.name.is_some()), ("url", fields.url.is_some())] {
        given.ok_or(Error::invalid(field, "is missing"))?;
    }
    let tx = by.store.write().await?;
    let id = sql!(
        tx,
        "INSERT INTO accounts (organisation_id, name, url, host, sealed_url, shared, trusted, max_connections, created_at)
         VALUES ({organisation}, '', '', '', {nothing}, FALSE, FALSE, {connections}, {now}) RETURNING id",
        organisation = by.organisation,
        nothing = Vec::<u8>::new(),
        connections = i64::from(USUAL_CONNECTIONS),
        now = by.now(),
    );
    let id = id.value().await?;
    let account = apply(by, &tx, id, fields).await?;
    by.commit(tx, "account.create", id).await?;
    Ok(account)
}

/// A new URL ends a pause at once; any other edit has the account probed.
pub async fn edit(by: &Manager, id: AccountId, fields: AccountFields) -> Result<AccountView> {
    let tx = by.store.write().await?;
    let account = apply(by, &tx, id, fields).await?;
    by.commit(tx, "account.edit", id).await?;
    Ok(account)
}

async fn apply(by: &Manager, tx: &Tx, id: AccountId, fields: AccountFields) -> Result<AccountView> {
    let before = Row::owned(by, tx, id).await?;
    if !by.is_operator() && (before.shared || fields.shared == Some(true) || fields.trusted == Some(true)) {
        return Err(Error::Forbidden("only an operator can share or trust an account, or edit a shared one".into()));
    }
    if fields.max_connections.is_some_and(|count| !(1..=MAX_CONNECTIONS).contains(&count)) {
        return Err(Error::invalid("max_connections", format!("must be between 1 and {MAX_CONNECTIONS}")));
    }
    let trusted = fields.trusted.unwrap_or(before.is_trusted_after(by, &fields));
    listening::apply(by, tx, id, &fields).await?;
    if let Some(url) = &fields.url {
        set_url(by, tx, id, url).await?;
    } else if before.pause.is_some() {
        Job::Probe(id).schedule(tx, by.now()).await?;
    }
    sql!(
        tx,
        "UPDATE accounts SET name = {name}, rate = {rate}, max_connections = {connections}, daily_quota = {quota},
                probe_to = {probe_to}, shared = {shared}, trusted = {trusted}, revision = revision + 1,
                next_slot_at = CASE WHEN {new_rate} THEN {now} ELSE next_slot_at END
         WHERE id = {id}",
        name = fields.name.as_ref().map_or(before.name.as_str(), Name::as_str),
        rate = fields.rate.map_or(before.rate, |rate| rate.map(Rate::stored)),
        connections = fields.max_connections.map_or(before.max_connections, i64::from),
        quota = fields.daily_quota.map_or(before.daily_quota, |quota| quota.map(i64::from)),
        probe_to = fields.probe_to.unwrap_or(before.probe_to),
        shared = fields.shared.unwrap_or(before.shared),
        trusted,
        new_rate = fields.rate.is_some(),
        now = by.now(),
        id,
    )
    .run()
    .await?;
    let default = match fields.default {
        Some(true) => Fragment("a.id"),
        Some(false) => Fragment("NULLIF(default_account_id, a.id)"),
        None if before.url.is_empty() => Fragment("COALESCE(default_account_id, a.id)"),
        None => Fragment("default_account_id"),
    };
    sql!(
        tx,
        "UPDATE organisations AS o SET default_account_id = {default} FROM accounts a WHERE a.id = {id} AND o.id = a.organisation_id",
        default,
        id,
    )
    .run()
    .await?;
    tx.signal(Signal::Queue);
    Ok(Row::owned(by, tx, id).await?.view(by))
}

async fn set_url(by: &Manager, tx: &Tx, id: AccountId, url: &str) -> Result<()> {
    let endpoint: Endpoint = url.parse().map_err(|cause| Error::invalid("url", cause))?;
    if !by.is_operator() && !is_public(&endpoint.host) {
        return Err(Error::invalid("url", PRIVATE_HOST));
    }
    if endpoint.ses.is_some() {
        Job::ReadStanding(id).schedule(tx, by.now()).await?;
    }
    sql!(
        tx,
        "UPDATE accounts SET url = {shown}, host = {host}, sealed_url = {sealed}, pause = NULL, reason = NULL, probes = 0,
                             slowed_rate = NULL, reported_rate = NULL, reported_quota = NULL, used_elsewhere = 0, warning = NULL
         WHERE id = {id}",
        shown = endpoint.to_string(),
        host = endpoint.host.to_string(),
        sealed = by.secrets.seal(&live::seal_owner(id), url)?,
        id,
    )
    .run()
    .await
    .map(drop)
}
