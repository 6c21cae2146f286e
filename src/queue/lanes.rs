//! Lanes: deliveries that share an organisation, a route and a priority, and so leave oldest first.
//!
//! Order is decided between lanes, and each is read through its own index range. Finding the next
//! delivery therefore costs the same beside any number of finished, parked or other people's rows.
//! Opening or closing a lane starts or stops all its deliveries with one write.

use std::ops::Range;

use super::{QUEUED, quota};
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, DeliveryId, LaneId, OrganisationId};
use crate::store::{Db, Fragment, Rows, Signal, Tx, When, sql};
use crate::tenancy::accounts::{PauseKind, usable_by};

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
pub(super) const RUNNABLE: When<When<Fragment>> = When::always(
    "(l.open AND NOT o.suspended AND a.pause IS NULL AND ? AND (SELECT paused FROM installation) IS NULL)",
    usable_by(Fragment("o.id")),
);

/// Whether lane `l` has deliveries in the queue.
///
/// It looks at the newest, since the other end is where PostgreSQL has rows that it has yet to vacuum.
pub const HAS_QUEUED: When<Fragment> = When::always(
    "((SELECT id FROM deliveries WHERE lane_id = l.id AND status ? ORDER BY status DESC, id DESC LIMIT 1) IS NOT NULL)",
    QUEUED,
);

/// The columns of [`Lane`].
pub(super) const LANE: Fragment = Fragment(
    "l.id, l.organisation_id, l.kind, l.priority, l.openings, l.first_id, l.batch_size,
     a.id AS account_id,
     COALESCE(a.daily_quota, a.reported_quota) AS daily_quota, a.used_elsewhere,
     a.organisation_id <> o.id AND NOT o.is_operator AS borrowed,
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
    /// The account is a shared one, and the organisation is not the operator's.
    pub borrowed: bool,
    first_id: Option<i64>,
    batch_size: Option<i64>,
    pub(super) daily_quota: Option<i64>,
    /// Of that quota, by mail that did not go through this server.
    pub(super) used_elsewhere: i64,
    /// The organisation's share of a day, on an account that is not its own.
    pub(super) daily_cap: Option<i64>,
}

impl Lane {
    /// The batch that a delivery is in, if this is an issue's lane.
    pub(super) fn batch_of(&self, id: DeliveryId) -> Option<Range<DeliveryId>> {
        let (first, size) = self.first_id.zip(self.batch_size)?;
        let start = id.0 - (id.0 - first).rem_euclid(size);
        Some(DeliveryId(start)..DeliveryId(start + size))
    }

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
    pub async fn obstacle(db: &Db, id: LaneId, now: Timestamp) -> Result<Option<String>> {
        if let Some(reason) = sql!(db, "SELECT paused FROM installation").value::<Option<String>>().await? {
            return Ok(Some(format!("waiting, because the server sends nothing just now: {reason}")));
        }
        let (suspended, account, pause, reason): (bool, Option<AccountId>, Option<PauseKind>, Option<String>) = sql!(
            db,
            "SELECT o.suspended, a.id, a.pause, CASE WHEN a.organisation_id = o.id THEN a.reason END
             FROM lanes l JOIN organisations o ON o.id = l.organisation_id LEFT JOIN accounts a ON a.id = {ROUTE} AND {usable}
             WHERE l.id = {id}",
            ROUTE,
            usable = usable_by(Fragment("o.id")),
            id,
        )
        .one("lane")
        .await?;
        Ok(match (account, pause) {
            _ if suspended => Some("waiting, because the organisation is suspended".into()),
            (None, _) => Some("waiting, because there is no sending account that it may use".into()),
            (_, Some(pause)) => {
                let words = reason.map_or_default(|reason| format!(": {reason}"));
                Some(format!("waiting, because {}{words}", pause.explanation()))
            }
            _ => match Self::runnable(db, Some(&[id])).await?.pop() {
                Some(lane) if quota::left(db, &lane, now).await? == 0 => {
                    Some("waiting for room in the daily quota".into())
                }
                _ => None,
            },
        })
    }

    /// The lanes that could send and have deliveries in the queue: all of them, or those `among` some.
    pub(super) async fn runnable(db: &Db, among: Option<&[LaneId]>) -> Result<Vec<Self>> {
        let among = match among {
            Some(ids) => ids.to_vec(),
            None => sql!(db, "SELECT id FROM lanes l WHERE open AND {HAS_QUEUED}", HAS_QUEUED).column().await?,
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
