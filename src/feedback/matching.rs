//! Finds the delivery that a piece of news is about: by its mark, else by the id that the provider gave
//! it, else by its Message-ID.
//!
//! A provider speaks only of what went through its own account. A mail must show something that only
//! a holder of the copy could know, since a forged bounce could otherwise bar anyone's address.

use std::collections::HashMap;

use super::codes::{Codes, Copy, Purpose};
use super::news::{Batch, News, Way};
use crate::app::App;
use crate::error::Result;
use crate::ids::{AccountId, DeliveryId, LaneId, OrganisationId};
use crate::mail::Address;
use crate::queue::Mark;
use crate::store::{Db, Rows, sql};

/// A delivery, as it went through one account.
#[derive(Clone, sqlx::FromRow)]
pub struct Target {
    pub id: DeliveryId,
    pub account_id: AccountId,
    pub lane_id: LaneId,
    pub organisation_id: OrganisationId,
    pub email: Address,
    pub trusted: bool,
}

type Key = (DeliveryId, AccountId);

/// An erased reader's deliveries are nobody's any more.
async fn load(db: &Db, keys: impl IntoIterator<Item = Key>) -> Result<HashMap<Key, Target>> {
    let targets = sql!(
        db,
        "SELECT d.id, a.id AS account_id, d.lane_id, l.organisation_id, d.email, a.trusted
         FROM {keys} AS r CROSS JOIN deliveries d CROSS JOIN lanes l CROSS JOIN accounts a
         WHERE d.id = r.id AND d.email_key <> '' AND l.id = d.lane_id AND a.id = r.account",
        keys = Rows::new("id BIGINT, account BIGINT", keys),
    );
    Ok(targets.all().await?.into_iter().map(|target: Target| ((target.id, target.account_id), target)).collect())
}

pub async fn is_genuine(app: &App, mark: &Mark) -> Result<bool> {
    let found = load(&app.store, [(mark.delivery, mark.account)]).await?;
    Ok(found.values().any(|target| mark.fits(&app.secrets, &target.email.key())))
}

pub async fn targets(app: &App, db: &Db, all: &[(&Batch, &News)]) -> Result<Vec<Option<Target>>> {
    let marks = all.iter().flat_map(|(_, news)| &news.marks);
    let marked = load(db, marks.map(|mark| (mark.delivery, mark.account))).await?;
    let by_mark = |(batch, news): &(&Batch, &News)| {
        let mut marks =
            news.marks.iter().filter(|mark| matches!(batch.way, Way::Mail) || mark.account == batch.account);
        marks.find_map(|mark| {
            marked.get(&(mark.delivery, mark.account)).filter(|target| mark.fits(&app.secrets, &target.email.key()))
        })
    };
    let mut targets: Vec<_> = all.iter().map(|each| by_mark(each).cloned()).collect();
    let rest: Vec<_> = all.iter().enumerate().filter(|(at, _)| targets[*at].is_none()).collect();
    if rest.is_empty() {
        return Ok(targets);
    }

    let ids = rest.iter().filter_map(|(at, (batch, news))| Some((at, batch.account, news.provider_id.as_ref()?)));
    let known = sql!(
        db,
        "SELECT r.at, p.delivery_id FROM {ids} AS r CROSS JOIN provider_ids p
         WHERE p.account_id = r.account AND p.provider_id = r.id",
        ids = Rows::new("at BIGINT, account BIGINT, id TEXT", ids),
    );
    let known: HashMap<i64, DeliveryId> = known.all().await?.into_iter().collect();
    let mut keys = Vec::new();
    for (at, (batch, news)) in rest {
        let delivery = match (known.get(&(at as i64)), &news.message_id) {
            (None, Some(id)) => by_message_id(app, db, batch, id).await?,
            (known, _) => known.copied(),
        };
        keys.extend(delivery.map(|delivery| (at, (delivery, batch.account))));
    }
    let found = load(db, keys.iter().map(|(_, key)| *key)).await?;
    keys.into_iter().for_each(|(at, key)| targets[at] = found.get(&key).cloned());
    Ok(targets)
}

async fn by_message_id(app: &App, db: &Db, batch: &Batch, message_id: &str) -> Result<Option<DeliveryId>> {
    let name = message_id.trim().trim_start_matches('<').split('@').next().unwrap_or_default();
    let candidates = match Codes::verify(&app.secrets, name, Purpose::MessageId).map(|codes| codes.copy) {
        // Whoever has seen it on another account's relay must not be able to speak for this one.
        Ok(Copy::Issue(issue, subscriber)) => sql!(
            db,
            "SELECT d.id, d.account_id FROM issues i CROSS JOIN deliveries d
             WHERE i.id = {issue} AND d.lane_id = i.lane_id AND d.subscriber_id = {subscriber}
               AND NOT EXISTS (SELECT 1 FROM attempts WHERE delivery_id = d.id AND account_id <> d.account_id)",
            issue,
            subscriber,
        ),
        _ if name.len() != 32 || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) => return Ok(None),
        // A message's sender knows its id, so that is no proof on an account that she only borrows.
        _ => sql!(
            db,
            "SELECT d.id, d.account_id FROM messages m CROSS JOIN deliveries d
             WHERE m.external_id = {name} AND d.message_id = m.id
               AND ({vouched} OR m.organisation_id = (SELECT organisation_id FROM accounts WHERE id = {account}))",
            name,
            vouched = matches!(batch.way, Way::Provider { .. }),
            account = batch.account,
        ),
    };
    // Several recipients share one Message-ID, and none of them may speak for another.
    Ok(match candidates.all::<(DeliveryId, Option<AccountId>)>().await?[..] {
        [(delivery, account)] if account == Some(batch.account) => Some(delivery),
        _ => None,
    })
}
