//! An account as the queue needs it, with its credentials unsealed.

use super::{Provider, Rate};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, OrganisationId};
use crate::mail::Address;
use crate::store::{Rows, sql};
use crate::transport::{Answer, Endpoint, Session, Transcript};

#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum PauseKind {
    Unreachable,
    Refused,
    OverQuota,
}

impl PauseKind {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Unreachable => "the provider cannot be reached",
            Self::Refused => "the provider refuses the account",
            Self::OverQuota => "the account has used its daily quota",
        }
    }
}

pub struct Account {
    pub id: AccountId,
    pub organisation_id: OrganisationId,
    pub name: String,
    pub endpoint: Endpoint,
    pub trusted: bool,
    /// `None` is unlimited.
    pub rate: Option<f64>,
    pub slowed_rate: Option<f64>,
    pub throttled_at: Timestamp,
    pub max_connections: usize,
    /// The limit on all accounts' connections to its host.
    pub host_cap: Option<usize>,
    /// Whether the server has other accounts.
    pub has_siblings: bool,
    pub revision: i64,
    pub pause: Option<PauseKind>,
    pub reason: Option<String>,
    pub probe_to: Option<Address>,
    pub last_sender: Option<Address>,
    pub events_from: Option<Provider>,
    pub return_path: Option<Address>,
    pub has_mailbox: bool,
}

#[derive(sqlx::FromRow)]
struct Stored {
    id: AccountId,
    organisation_id: OrganisationId,
    name: String,
    sealed_url: Vec<u8>,
    shared: bool,
    trusted: bool,
    rate: Option<f64>,
    slowed_rate: Option<f64>,
    throttled_at: Timestamp,
    max_connections: i64,
    host_cap: Option<i64>,
    has_siblings: bool,
    revision: i64,
    pause: Option<PauseKind>,
    reason: Option<String>,
    probe_to: Option<Address>,
    last_sender: Option<Address>,
    reported_rate: Option<f64>,
    events_from: Option<Provider>,
    return_path: Option<Address>,
    mailbox: Option<String>,
}

pub(super) fn seal_owner(id: AccountId) -> String {
    format!("account {id}")
}

impl Account {
    /// One whose URL is damaged is left out and logged, so that it cannot stop the others.
    pub async fn load(app: &App, ids: impl IntoIterator<Item = AccountId>) -> Result<Vec<Self>> {
        let ids: Vec<_> = ids.into_iter().collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let rows = sql!(
            app.store,
            "SELECT a.*, (SELECT max_connections FROM host_caps WHERE host = a.host) AS host_cap,
                    EXISTS (SELECT 1 FROM accounts WHERE id <> a.id) AS has_siblings
             FROM {ids} AS r CROSS JOIN accounts a WHERE a.id = r.id",
            ids = Rows::ids(ids),
        );
        let opened = rows.all().await?.into_iter().map(|stored| Self::open(app, stored));
        Ok(opened
            .filter_map(|account| account.inspect_err(|error| tracing::error!(%error, "cannot use an account")).ok())
            .collect())
    }

    pub async fn all(app: &App) -> Result<Vec<Self>> {
        Self::load(app, sql!(app.store, "SELECT id FROM accounts ORDER BY id").column().await?).await
    }

    pub async fn connect(&self, app: &App) -> Result<Session, Answer> {
        Session::open(&app.dialer, &self.endpoint, self.trusted, Transcript::default()).await
    }

    /// Whose relay it is, if that is one whose habits matter.
    pub fn provider(&self) -> Option<Provider> {
        let hosts = [
            (".amazonaws.com", Provider::Ses),
            (".postmarkapp.com", Provider::Postmark),
            (".resend.com", Provider::Resend),
        ];
        let host = self.endpoint.host_name();
        let by_host = hosts.into_iter().find(|(ending, _)| host.ends_with(ending)).map(|(_, provider)| provider);
        self.endpoint.ses.as_ref().map(|_| Provider::Ses).or(by_host).or(self.events_from)
    }

    fn open(app: &App, stored: Stored) -> anyhow::Result<Self> {
        let url = app.secrets.unseal(&seal_owner(stored.id), &stored.sealed_url)?;
        Ok(Self {
            id: stored.id,
            organisation_id: stored.organisation_id,
            name: stored.name,
            endpoint: url.parse().map_err(anyhow::Error::msg)?,
            trusted: stored.trusted,
            rate: Rate::in_force(stored.rate, stored.reported_rate, stored.shared, &app.settings).limit(),
            slowed_rate: stored.slowed_rate,
            throttled_at: stored.throttled_at,
            max_connections: stored.max_connections.try_into()?,
            host_cap: stored.host_cap.map(usize::try_from).transpose()?,
            has_siblings: stored.has_siblings,
            revision: stored.revision,
            pause: stored.pause,
            reason: stored.reason,
            probe_to: stored.probe_to,
            last_sender: stored.last_sender,
            events_from: stored.events_from,
            return_path: stored.return_path,
            has_mailbox: stored.mailbox.is_some(),
        })
    }
}
