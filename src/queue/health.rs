//! Pauses an account that does not work, and finds out when it does again.
//!
//! Pausing is kept apart from slowing: a throttled account is alive. While an account is paused its
//! mail only waits. A job, and so one node, probes it with a message of its own, because a provider
//! that greets may still refuse, and no real mail should be spent on finding that out. That message is
//! the owner's mail like any other: it is never from another organisation, and waits while sending is stopped.

use serde_json::json;

use super::Shared;
use super::lanes::{Lane, LaneKind, ROUTE};
use super::pick::peek;
use crate::app::App;
use crate::clock::{Timestamp, doubled};
use crate::error::Result;
use crate::ids::{AccountId, LaneId, OrganisationId};
use crate::jobs::Job;
use crate::mail::Address;
use crate::store::{Db, Signal, Tx, sql};
use crate::tenancy::accounts::{Account, PauseKind};
use crate::tenancy::members::owners;
use crate::tenancy::organisations::usual_sender;
use crate::transport::{Answer, Outgoing, Verdict};
use crate::webhooks::{Topic, outbox};

/// In first gaps, which makes a minute unless that is set.
const LONGEST_GAP: u32 = 12;
/// An account that fails again within this many first gaps of resuming is flapping, and keeps its long gaps.
const STEADY: u32 = 24;

pub struct Pause {
    pub account: AccountId,
    /// A failure of the account as it was before an edit or a probe says nothing about it now.
    pub revision: i64,
    pub verdict: Verdict,
    pub reason: String,
    pub last_sender: Option<Address>,
}

pub async fn pause(app: &App, tx: &Tx, pause: &Pause) -> Result<()> {
    let Pause { account, revision, verdict, reason, last_sender } = pause;
    let (now, first_gap) = (app.now(), app.settings.probe_interval);
    let before = sql!(
        tx,
        "SELECT organisation_id, pause, probes, resumed_at FROM accounts WHERE id = {account} AND revision = {revision}",
        account,
        revision
    );
    let Some((owner, was, probes, resumed_at)) =
        before.optional::<(OrganisationId, Option<PauseKind>, i64, Timestamp)>().await?
    else {
        return Ok(());
    };
    let probes = if was.is_none() && now.since(resumed_at) > STEADY * first_gap { 0 } else { probes };
    let kind = match verdict {
        Verdict::AccountFault => PauseKind::Refused,
        Verdict::OverQuota => PauseKind::OverQuota,
        _ => PauseKind::Unreachable,
    };
    sql!(
        tx,
        "UPDATE accounts SET pause = {kind}, reason = {reason}, probes = {probes} + 1, revision = revision + 1,
                             last_sender = COALESCE({last_sender}, last_sender)
         WHERE id = {account}",
        kind,
        reason,
        probes,
        last_sender,
        account,
    )
    .run()
    .await?;
    if was != Some(kind) {
        tracing::warn!(%account, reason, "the account is paused");
        outbox::announce(tx, owner, Topic::AccountPaused, &json!({"account_id": account, "reason": reason}), now)
            .await?;
    }
    Job::Probe(*account).schedule(tx, now + doubled(first_gap, probes, LONGEST_GAP * first_gap)).await?;
    tx.signal(Signal::Queue);

    if kind == PauseKind::Refused {
        for lane in Lane::routed_to(tx, *account).await?.iter().filter(|lane| lane.kind == LaneKind::Issue) {
            // On a shared account the provider's words may be about another organisation's mail.
            let words = if lane.organisation_id == owner { format!(": {reason}") } else { String::new() };
            Lane::halt(tx, lane.id, &format!("{}{words}", kind.explanation())).await?;
        }
        if was != Some(kind) {
            Job::AlertOwners(*account).schedule(tx, now).await?;
        }
    }
    Ok(())
}

/// If `lane` sends through a paused account, has that probed now. Someone who presses Send has
/// often just mended it.
pub async fn probe_soon(tx: &Tx, lane: LaneId, now: Timestamp) -> Result<()> {
    let paused = sql!(
        tx,
        "SELECT a.id FROM lanes l JOIN organisations o ON o.id = l.organisation_id JOIN accounts a ON a.id = {ROUTE}
         WHERE l.id = {lane} AND a.pause IS NOT NULL",
        ROUTE,
        lane,
    );
    match paused.column().await?.pop() {
        Some(account) => Job::Probe(account).schedule(tx, now).await,
        None => Ok(()),
    }
}

/// Has every paused account probed now.
pub async fn probe_all_soon(tx: &Tx, now: Timestamp) -> Result<()> {
    for account in sql!(tx, "SELECT id FROM accounts WHERE pause IS NOT NULL").column().await? {
        Job::Probe(account).schedule(tx, now).await?;
    }
    Ok(())
}

/// Notes a throttle, and the lower `rate` if it starts an episode.
pub async fn slow_down(tx: &Tx, account: AccountId, rate: Option<f64>, now: Timestamp) -> Result<()> {
    sql!(
        tx,
        "UPDATE accounts SET slowed_rate = COALESCE({rate}, slowed_rate), throttled_at = {now} WHERE id = {account}",
        rate,
        now,
        account,
    )
    .run()
    .await
    .map(drop)
}

pub(super) async fn probe(shared: &Shared, id: AccountId) -> Result<()> {
    let app = &shared.app;
    let Some(account) = Account::load(app, [id]).await?.pop().filter(|account| account.pause.is_some()) else {
        return Ok(());
    };
    if is_stopped(&app.store, id).await? {
        let tx = app.store.write().await?;
        // Sending may have been resumed just now, and the probe that this asked for must not be put off.
        let wait = if is_stopped(&tx, id).await? { LONGEST_GAP } else { 0 } * app.settings.probe_interval;
        Job::Probe(id).schedule(&tx, app.now() + wait).await?;
        return tx.commit().await;
    }
    // A test message would only use more of a quota, so the next real one finds out.
    let failure = match account.pause {
        Some(PauseKind::OverQuota) => None,
        _ => try_account(shared, &account, test_message(shared, &account).await?).await,
    };
    let tx = app.store.write().await?;
    let revision = account.revision;
    if let Some(Answer { verdict, text, .. }) = failure {
        pause(app, &tx, &Pause { account: id, revision, verdict, reason: text, last_sender: None }).await?;
    } else {
        let resumed = sql!(
            tx,
            "UPDATE accounts SET pause = NULL, reason = NULL, resumed_at = {now}, revision = revision + 1
             WHERE id = {id} AND revision = {revision}",
            now = app.now(),
            id,
            revision
        );
        if resumed.run().await? > 0 {
            tracing::info!(account = %id, "the account works again");
            outbox::announce(
                &tx,
                account.organisation_id,
                Topic::AccountResumed,
                &json!({"account_id": id}),
                app.now(),
            )
            .await?;
        }
        tx.signal(Signal::Queue);
    }
    tx.commit().await
}

/// Whether nothing may go through the account, even if it works.
async fn is_stopped(db: &Db, id: AccountId) -> Result<bool> {
    sql!(
        db,
        "SELECT (SELECT paused FROM installation) IS NOT NULL OR o.suspended AND NOT a.shared
         FROM accounts a JOIN organisations o ON o.id = a.organisation_id WHERE a.id = {id}",
        id,
    )
    .value()
    .await
}

/// What is still wrong with the account, if anything. A refusal of the test message itself is an
/// answer from a provider that works.
async fn try_account(shared: &Shared, account: &Account, mail: Option<Outgoing>) -> Option<Answer> {
    let mut session = match account.connect(&shared.app).await {
        Ok(session) => session,
        Err(failure) => return Some(failure),
    };
    let mut answer = None;
    if let Some(mail) = mail {
        answer = Some(session.send(&mail).await);
    }
    session.close().await;
    answer.filter(|answer| matches!(answer.verdict, Verdict::Outage | Verdict::AccountFault | Verdict::Doubt))
}

/// Of the owner's mail alone: the last sender that the provider accepted, else that of the first mail
/// waiting, else the one that notices have.
async fn test_sender(shared: &Shared, account: &Account) -> Result<Option<Address>> {
    let (app, owner) = (&shared.app, account.organisation_id);
    if account.last_sender.is_some() {
        return Ok(account.last_sender.clone());
    }
    for lane in Lane::routed_to(&app.store, account.id).await? {
        if lane.organisation_id == owner
            && let Some(first) = peek(&app.store, lane.id).await?
            && let Ok(mail) = shared.composer.compose(&lane, &first).await
        {
            return Ok(Some(mail.author));
        }
    }
    Ok(app.settings.system_from.clone().or(usual_sender(&app.store, owner).await?).map(|sender| sender.address))
}

/// `None` if no sender is known.
async fn test_message(shared: &Shared, account: &Account) -> Result<Option<Outgoing>> {
    let app = &shared.app;
    let Some(from) = test_sender(shared, account).await? else { return Ok(None) };
    let owner = owners(&app.store, account.organisation_id).await?.into_iter().next();
    let to = account.probe_to.clone().or(owner).unwrap_or(from.clone());

    let text = format!(
        "Mail through the sending account \"{}\" was paused. This test message shows that it works again, \
         and the mail that was waiting now follows.\n",
        account.name,
    );
    account.test_message(app, from.into(), to, text).await.map(Some)
}
