//! The switch that stops all sending, and what a restore holds back beyond it.
//!
//! A backup does not know what went after it was taken. So whatever must never go twice waits for a
//! person: issues one by one, and `at_most_once` messages singly or all together.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::newsletters::send;
use crate::queue::held;
use crate::store::{Db, Signal, Tx, sql};
use crate::tenancy::Operator;

#[derive(Serialize, sqlx::FromRow, ToSchema)]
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
    sql!(db, "SELECT paused, (SELECT COUNT(*) FROM held) AS held_messages FROM installation").one("row").await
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
        let subject = held_messages.map_or("all", |choice| {
            if choice == Choice::Send { "all, with the held" } else { "all, cancelling the held" }
        });
        by.commit(tx, "sending.resume", subject).await?;
        return state(&by.store).await;
    }
}

/// For a copy that no server uses yet.
pub(super) async fn after_restore(app: &App, taken_at: Timestamp) -> anyhow::Result<Held> {
    // Links in mail that went after the backup name ids that it does not know. They must not come to fit others.
    app.store
        .skip_ids(
            |table| if matches!(table, "deliveries" | "messages" | "subscribers") { 1_000_000_000 } else { 10_000 },
        )
        .await?;
    let tx = app.store.write().await?;
    let reason = format!("it was restored from a backup of {taken_at}");
    set_paused(&tx, Some(&reason)).await?;
    sql!(tx, "DELETE FROM nodes").run().await?;
    let doubt = format!("held, because the server was restored from a backup of {taken_at} and it may have gone since");
    let held = Held { issues: send::hold_all(&tx, &doubt).await?, messages: held::hold_all(&tx, &doubt).await? };
    tx.commit().await?;
    Ok(held)
}
