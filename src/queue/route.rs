//! Which lane new mail belongs in, and whether it may go that way.

use std::time::Duration;

use super::lanes::{LANE, Lane, LaneKind, ROUTE};
use super::quota;
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{AccountId, LaneId, OrganisationId};
use crate::mail::Address;
use crate::settings::Settings;
use crate::store::{Db, Store, Tx, sql};
use crate::tenancy::accounts::Account;
use crate::tenancy::{accounts, domains};
use crate::transport::{has_public_url, is_loopback};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneSpec {
    pub organisation: OrganisationId,
    pub kind: LaneKind,
    pub account: Option<AccountId>,
    pub priority: i64,
}

impl LaneSpec {
    /// Refuses at the door what could not go by this route as it is now: a sender that the
    /// organisation may not use on a shared account, and links that would be dead for good.
    pub async fn check(self, db: &Db, settings: &Settings, senders: &[&Address], has_links: bool) -> Result<()> {
        let Self { organisation, kind, account, .. } = self;
        if let Some(account) = account {
            accounts::check_usable(db, organisation, account).await?;
        }
        let route: Option<(String, bool)> = sql!(
            db,
            "SELECT a.host, a.organisation_id <> o.id AND NOT o.is_operator
             FROM (SELECT CAST({account} AS BIGINT) AS account_id, {kind} AS kind) AS l
             JOIN organisations o ON o.id = {organisation} JOIN accounts a ON a.id = {ROUTE}",
            account,
            kind,
            organisation,
            ROUTE,
        )
        .optional()
        .await?;
        let (host, borrowed) = route.unwrap_or_default();
        if borrowed {
            domains::check_senders(db, organisation, senders).await?;
        }

        // An account on this machine is a test's or a developer's.
        let is_local = url::Host::parse(&host).is_ok_and(|host| is_loopback(&host));
        if !has_links || is_local || settings.allow_private_links || has_public_url(settings) {
            return Ok(());
        }
        Err(Error::invalid(
            "public_url",
            format!(
                "links in this mail would lead to {}, which readers cannot reach; set POSTRIDER_PUBLIC_URL to this \
                 server's public https address, or POSTRIDER_ALLOW_PRIVATE_LINKS=true if they can",
                settings.public_base(),
            ),
        ))
    }

    /// How long `count` more deliveries would take by this route, or `None` if it has no account.
    pub async fn time_for(self, app: &App, count: i64) -> Result<Option<Duration>> {
        let Self { organisation, kind, account, priority } = self;
        let lane = sql!(
            app.store,
            "SELECT {LANE} FROM (SELECT CAST(0 AS BIGINT) AS id, CAST(0 AS BIGINT) AS openings,
                                        CAST(NULL AS BIGINT) AS first_id, CAST(NULL AS BIGINT) AS batch_size,
                                        CAST({organisation} AS BIGINT) AS organisation_id,
                                        CAST({account} AS BIGINT) AS account_id, {kind} AS kind, CAST({priority} AS BIGINT) AS priority) AS l
             JOIN organisations o ON o.id = l.organisation_id JOIN accounts a ON a.id = {ROUTE}",
            LANE,
            organisation,
            account,
            kind,
            priority,
            ROUTE,
        );
        let Some(lane) = lane.optional::<Lane>().await? else { return Ok(None) };
        let rate = Account::load(app, [lane.account_id])
            .await?
            .pop()
            .and_then(|account| account.rate)
            .unwrap_or(f64::INFINITY);
        let (days, on_last_day) = quota::days_for(&app.store, &lane, count, app.now()).await?;
        let seconds = (days * 24 * 3600) as f64 + on_last_day as f64 / rate;
        Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
    }

    /// The lane that all such messages have, which is made for the first. It is never closed or removed.
    pub async fn shared_lane(self, store: &Store) -> Result<LaneId> {
        if let Some(id) = self.existing(store).await? {
            return Ok(id);
        }
        let tx = store.write().await?;
        let id = self.lane(&tx).await?;
        tx.commit().await.map(|()| id)
    }

    async fn existing(self, db: &Db) -> Result<Option<LaneId>> {
        let Self { organisation, kind, account, priority } = self;
        let existing = sql!(
            db,
            "SELECT id FROM lanes WHERE open AND organisation_id = {organisation} AND kind = {kind}
             AND priority = {priority} AND account_id IS NOT DISTINCT FROM {account}",
            organisation,
            kind,
            priority,
            account,
        );
        Ok(existing.column().await?.pop())
    }

    /// The lane for such deliveries. An issue's is new and closed; a message's is open, and may
    /// exist already.
    pub async fn lane(self, tx: &Tx) -> Result<LaneId> {
        let Self { organisation, kind, account, priority } = self;
        let open = kind != LaneKind::Issue;
        if open && let Some(id) = self.existing(tx).await? {
            return Ok(id);
        }
        sql!(
            tx,
            "INSERT INTO lanes (organisation_id, kind, account_id, priority, open)
             VALUES ({organisation}, {kind}, {account}, {priority}, {open}) RETURNING id",
            organisation,
            kind,
            account,
            priority,
            open,
        )
        .value()
        .await
    }
}
