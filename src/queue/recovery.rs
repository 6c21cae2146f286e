//! Settles what a dead node left `sending`.
//!
//! Age alone never makes a claim void, since a slow provider would then cause a second copy. The
//! holder has to be gone from `nodes`. Its leases need nothing: they are void once it is.

use super::delivery::{PICKED, Picked};
use super::ledger::{Attempt, store_attempts, store_outcomes};
use super::policy::Outcome;
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::AccountId;
use crate::node::Node;
use crate::store::{Signal, Tx, sql};
use crate::transport::{Answer, Stage, Verdict};

#[derive(sqlx::FromRow)]
struct Orphan {
    #[sqlx(flatten)]
    row: Picked,
    account_id: Option<AccountId>,
    changed_at: Timestamp,
}

pub async fn settle_orphans(app: &App, tx: &Tx) -> Result<()> {
    let orphans: Vec<Orphan> = sql!(
        tx,
        "SELECT {PICKED}, d.account_id, d.changed_at
         FROM lanes l CROSS JOIN deliveries d LEFT JOIN subscribers s ON s.id = d.subscriber_id
         WHERE d.lane_id = l.id AND d.status = 'sending' AND d.holder NOT IN (SELECT id FROM nodes)",
        PICKED,
    )
    .all()
    .await?;
    if !orphans.is_empty() {
        tracing::warn!(count = orphans.len(), "a server stopped in the middle of hand-overs, which are now in doubt");
    }
    let answer = Answer::new(Stage::Message, Verdict::Doubt, "the server stopped during the hand-over");
    let outcomes: Vec<_> = orphans.iter().map(|orphan| Outcome::in_doubt(&orphan.row, &answer.text)).collect();
    let attempt = |o: &Orphan| Attempt::new(&o.row, o.account_id, answer.clone(), o.changed_at, o.changed_at);
    store_outcomes(tx, &outcomes, app.now()).await?;
    store_attempts(tx, &orphans.iter().map(attempt).collect::<Vec<_>>()).await?;
    tx.signal(Signal::Queue);
    Ok(())
}

/// Keeps this node's heartbeat going, and takes over from nodes whose heartbeat has stopped.
pub async fn watch(app: App, node: Node) {
    let timeout = app.settings.node_timeout;
    let (mut healthy_since, mut last_beat) = (app.now(), app.now());
    loop {
        app.clock.sleep(timeout / 5).await;
        if let Err(error) = node.beat(&app).await {
            tracing::error!(%error, "cannot write this node's heartbeat");
            continue;
        }
        // After a gap of our own the others may only look silent: the database may have been away
        // for all of us.
        if app.now().since(last_beat) > timeout / 2 {
            healthy_since = app.now();
        }
        last_beat = app.now();
        if last_beat.since(healthy_since) >= timeout
            && let Err(error) = take_over(&app, &node).await
        {
            tracing::error!(%error, "cannot look for silent nodes");
        }
    }
}

async fn take_over(app: &App, node: &Node) -> Result<()> {
    let tx = app.store.write().await?;
    node.remove_silent(app, &tx).await?;
    // Even if none was silent: a node may have left without being able to store its last outcomes.
    settle_orphans(app, &tx).await?;
    tx.commit().await
}
