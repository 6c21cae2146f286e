//! The switch that stops all sending, and what a restore holds back beyond it.
//!
//! A backup does not know what went after it was taken. So whatever must never go twice waits for a
//! person: issues one by one, and `at_most_once` messages singly or all together.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::identity::tickets;
use crate::newsletters::send;
use crate::queue::{held, probe_all_soon};
use crate::store::{Db, Signal, Store, Tx, sql};
use crate::tenancy::Operator;

#[derive(Serialize, ToSchema)]
pub struct Sending {
    /// Why nothing is being sent; null while all is as usual. Mail is still accepted.
    pub paused: Option<String>,
    /// Recipients of `at_most_once` messages that a restore holds back.
    pub held_messages: i64,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resuming {
    /// What to do with the messages that a restore holds back. Without it they stay held.
    pub held_messages: Option<Choice>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = HeldChoice)]
pub enum Choice {
    /// Each at its own time. Some may arrive twice.
    Send,
    Cancel,
}

pub struct Held {
    pub issues: usize,
    pub messages: u64,
}

pub async fn state(db: &Db) -> Result<Sending> {
    let paused = sql!(db, "SELECT paused FROM installation").value().await?;
    Ok(Sending { paused, held_messages: held::count(db, None).await? })
}

pub async fn set_paused(tx: &Tx, reason: Option<&str>) -> Result<()> {
    tx.signal(Signal::Queue);
    sql!(tx, "UPDATE installation SET paused = {reason}", reason).run().await.map(drop)
}

/// Hand-overs that are already claimed still go.
pub async fn pause(by: &Operator) -> Result<Sending> {
    let tx = by.store.write().await?;
    set_paused(&tx, Some("an operator has paused it")).await?;
    by.commit(tx, "sending.pause", "all").await?;
    state(&by.store).await
}

pub async fn resume(by: &Operator, Resuming { held_messages }: Resuming) -> Result<Sending> {
    loop {
        let tx = by.store.write().await?;
        if let Some(choice) = held_messages
            && held::end(&tx, choice == Choice::Send, by.now()).await?
        {
            tx.commit().await?;
            continue;
        }
        set_paused(&tx, None).await?;
        probe_all_soon(&tx, by.now()).await?;
        let subject = held_messages.map_or("all", |choice| {
            if choice == Choice::Send { "all, with the held" } else { "all, cancelling the held" }
        });
        by.commit(tx, "sending.resume", subject).await?;
        return state(&by.store).await;
    }
}

/// For a copy that no server uses yet, whose twin may have gone on for as long as `apart`.
pub(super) async fn copy(store: &Store, cause: &str, apart: Duration, now: Timestamp) -> anyhow::Result<Held> {
    // Links in the twin's mail name ids that this copy does not know, and they must not come to fit others.
    // The gap grows with time, since the twin may itself be an earlier restore of the same backup.
    let millis = apart.as_millis() as i64;
    let gap = |table: &str| match table {
        "deliveries" | "messages" | "subscribers" => 1_000_000_000 + 20 * millis,
        _ => 10_000 + millis / 100,
    };
    store.skip_ids(gap).await?;
    let tx = store.write().await?;
    set_paused(&tx, Some(&format!("it was {cause}"))).await?;
    sql!(tx, "DELETE FROM nodes").run().await?;
    // These may have been ended or used up since.
    sql!(tx, "DELETE FROM sessions").run().await?;
    tickets::end(&tx, None, None, now).await?;
    let doubt = format!("the server was {cause} and it may have gone since");
    held::doubt_all(&tx).await?;
    let issues = send::hold_all(&tx, &doubt).await?;
    let held = Held { issues, messages: held::hold_all(&tx, &format!("held, because {doubt}")).await? };
    tx.commit().await?;
    Ok(held)
}
