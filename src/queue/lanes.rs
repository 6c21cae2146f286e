//! Lanes: deliveries that share an organisation, a route and a priority, and so leave oldest first.
//!
//! Order is decided between lanes, and each is read through its own index range. Finding the next
//! delivery therefore costs the same beside any number of finished, parked or other people's rows.
//! Opening or closing a lane starts or stops all its deliveries with one write.

use crate::error::{Error, Result};
use crate::ids::{AccountId, LaneId, OrganisationId};
use crate::settings::Settings;
use crate::store::{Db, Fragment, Rows, Signal, Tx, sql};
use crate::tenancy::accounts::PauseKind;
use crate::transport::{is_loopback, is_public};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum LaneKind {
    /// Each issue has a lane of its own. Messages share theirs.
    Issue,
    Transactional,
    Notification,
    Marketing,
    /// The server's own mail to an organisation.
    Notice,
}

/// The account that lane `l` of organisation `o` sends through now, if there is one. Only a notice
/// looks for a healthy account: other mail never falls back by itself.
pub(super) const ROUTE: Fragment = Fragment(
    "COALESCE(
        l.account_id,
        CASE WHEN l.kind = 'notice' THEN COALESCE(
            (SELECT id FROM accounts WHERE id = o.default_account_id AND pause IS NULL),
            (SELECT MIN(id) FROM accounts WHERE organisation_id = o.id AND pause IS NULL),
            (SELECT MIN(id) FROM accounts WHERE shared AND pause IS NULL)) END,
        o.default_account_id,
        (SELECT MIN(id) FROM accounts WHERE shared))",
);

/// Whether lane `l` of organisation `o` may send through account `a`.
pub(super) const RUNNABLE: Fragment = Fragment("(l.open AND NOT o.suspended AND a.pause IS NULL)");

/// The columns of [`Lane`].
const LANE: Fragment = Fragment(
    "l.id, l.organisation_id, l.kind, l.priority, l.openings, a.id AS account_id, a.daily_quota,
     CASE WHEN a.organisation_id <> o.id THEN o.daily_cap END AS daily_cap",
);

/// A lane that can send, with the account that it sends through.
#[derive(Debug, PartialEq, sqlx::FromRow)]
pub struct Lane {
    pub id: LaneId,
    pub organisation_id: OrganisationId,
    pub kind: LaneKind,
    pub priority: i64,
    pub account_id: AccountId,
    /// How often it has been opened. What its mail is made from may change only while it is closed.
    pub openings: i64,
    pub(super) daily_quota: Option<i64>,
    /// The organisation's share of a day, on an account that is not its own.
    pub(super) daily_cap: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneSpec {
    pub organisation: OrganisationId,
    pub kind: LaneKind,
    pub account: Option<AccountId>,
    pub priority: i64,
}

#[derive(sqlx::FromRow)]
pub struct Route {
    host: String,
}

impl Route {
    /// Whether the account is on this machine, as a test's or a developer's is.
    pub fn is_loopback(&self) -> bool {
        url::Host::parse(&self.host).is_ok_and(|host| is_loopback(&host))
    }
}

impl LaneSpec {
    /// The account that such deliveries would go through now.
    pub async fn route(self, db: &Db) -> Result<Option<Route>> {
        let Self { organisation, kind, account, .. } = self;
        sql!(
            db,
            "SELECT a.host FROM (SELECT CAST({account} AS BIGINT) AS account_id, {kind} AS kind) AS l
             JOIN organisations o ON o.id = {organisation} JOIN accounts a ON a.id = {ROUTE}",
            account,
            kind,
            organisation,
            ROUTE,
        )
        .optional()
        .await
    }

    /// Refuses mail whose links would be dead for good, because readers cannot reach this server.
    pub async fn check_links(self, db: &Db, settings: &Settings) -> Result<()> {
        let public = |url: &url::Url| url.scheme() == "https" && url.host().is_some_and(|host| is_public(&host));
        if settings.allow_private_links
            || settings.public_url.as_ref().is_some_and(public)
            || self.route(db).await?.is_some_and(|route| route.is_loopback())
        {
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

    /// The lane for such deliveries. An issue's is new and closed; a message's is open, and may
    /// exist already.
    pub async fn lane(self, tx: &Tx) -> Result<LaneId> {
        let Self { organisation, kind, account, priority } = self;
        let open = kind != LaneKind::Issue;
        if open {
            let existing = sql!(
                tx,
                "SELECT id FROM lanes WHERE open AND organisation_id = {organisation} AND kind = {kind}
                 AND priority = {priority} AND account_id IS NOT DISTINCT FROM {account}",
                organisation,
                kind,
                priority,
                account,
            );
            if let Some(id) = existing.column().await?.pop() {
                return Ok(id);
            }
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

impl Lane {
    /// Lets a lane send, or stops it, and forgets why the queue last stopped it.
    pub async fn set_open(tx: &Tx, id: LaneId, open: bool) -> Result<()> {
        sql!(
            tx,
            "UPDATE lanes SET open = {open}, openings = openings + {more}, fault = NULL WHERE id = {id}",
            open,
            more = i64::from(open),
            id
        )
        .run()
        .await?;
        tx.signal(Signal::Queue);
        tx.signal(Signal::Settled);
        Ok(())
    }

    /// Stops a lane because going on would be useless.
    pub async fn halt(tx: &Tx, id: LaneId, fault: &str) -> Result<()> {
        sql!(tx, "UPDATE lanes SET open = FALSE, fault = {fault} WHERE id = {id} AND fault IS NULL", fault, id)
            .run()
            .await?;
        tx.signal(Signal::Queue);
        tx.signal(Signal::Settled);
        Ok(())
    }

    /// Sends a closed lane's deliveries through another account from now on.
    pub async fn reroute(tx: &Tx, id: LaneId, account: Option<AccountId>) -> Result<()> {
        sql!(tx, "UPDATE lanes SET account_id = {account} WHERE id = {id}", account, id).run().await.map(drop)
    }

    /// What keeps an open lane from sending, in words for its organisation.
    pub async fn obstacle(db: &Db, id: LaneId) -> Result<Option<String>> {
        let (suspended, account, pause, reason): (bool, Option<AccountId>, Option<PauseKind>, Option<String>) = sql!(
            db,
            "SELECT o.suspended, a.id, a.pause, CASE WHEN a.organisation_id = o.id THEN a.reason END
             FROM lanes l JOIN organisations o ON o.id = l.organisation_id LEFT JOIN accounts a ON a.id = {ROUTE}
             WHERE l.id = {id}",
            ROUTE,
            id,
        )
        .one("lane")
        .await?;
        Ok(match (account, pause) {
            _ if suspended => Some("waiting, because the organisation is suspended".into()),
            (None, _) => Some("waiting, because there is no sending account".into()),
            (_, Some(pause)) => {
                let words = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                Some(format!("waiting, because {}{words}", pause.explanation()))
            }
            _ => None,
        })
    }

    /// The lanes that could send and have deliveries in the queue: all of them, or those `among` some.
    pub(super) async fn runnable(db: &Db, among: Option<&[LaneId]>) -> Result<Vec<Self>> {
        let among = match among {
            Some(ids) => ids.to_vec(),
            None => {
                let busy = "EXISTS (SELECT 1 FROM deliveries WHERE lane_id = l.id AND status = 'in-queue')";
                sql!(db, "SELECT id FROM lanes l WHERE open AND {busy}", busy = Fragment(busy)).column().await?
            }
        };
        if among.is_empty() {
            return Ok(Vec::new());
        }
        sql!(
            db,
            "SELECT {LANE} FROM {among} AS r CROSS JOIN lanes l JOIN organisations o ON o.id = l.organisation_id
             JOIN accounts a ON a.id = {ROUTE} WHERE l.id = r.id AND {RUNNABLE}",
            LANE,
            among = Rows::ids(among),
            ROUTE,
            RUNNABLE,
        )
        .all()
        .await
    }

    /// The open lanes whose mail goes through `account`, most urgent first.
    pub(super) async fn routed_to(db: &Db, account: AccountId) -> Result<Vec<Self>> {
        sql!(
            db,
            "SELECT {LANE} FROM lanes l JOIN organisations o ON o.id = l.organisation_id JOIN accounts a ON a.id = {ROUTE}
             WHERE l.open AND a.id = {account} ORDER BY l.priority DESC, l.id",
            LANE,
            ROUTE,
            account,
        )
        .all()
        .await
    }
}
