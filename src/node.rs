//! This process, as one of the nodes that share a database.
//!
//! Whatever a node holds (a lease, a claim, a job) bears its id, and is void once its row in
//! `nodes` is gone. Ids are never used again, so a node that was given up for dead cannot act on
//! what it held before.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::app::App;
use crate::error::Result;
use crate::ids::NodeId;
use crate::store::{Signal, Tx, sql};

#[derive(Clone)]
pub struct Node {
    id: Arc<AtomicI64>,
    /// The lock that keeps other servers out, where the database is not shared.
    lock: Option<Arc<std::fs::File>>,
}

impl Node {
    /// Enters this process in `nodes`. If it can prove that it is alone, it removes the others.
    pub async fn join(app: &App) -> anyhow::Result<Self> {
        let lock = app.store.lock_out_others()?.map(Arc::new);
        let tx = app.store.write().await?;
        if lock.is_some() {
            sql!(tx, "DELETE FROM nodes").run().await?;
        }
        let id = enter(app, &tx).await?;
        tx.commit().await?;
        set_clock(app).await?;
        Ok(Self { id: Arc::new(AtomicI64::new(id.0)), lock })
    }

    pub fn id(&self) -> NodeId {
        NodeId(self.id.load(Ordering::Relaxed))
    }

    pub fn is_alone(&self) -> bool {
        self.lock.is_some()
    }

    /// Says that this node lives. If the others have given it up, it joins again under a new id.
    pub async fn beat(&self, app: &App) -> Result<()> {
        let tx = app.store.write().await?;
        let mut id = self.id();
        if sql!(tx, "UPDATE nodes SET heartbeat_at = {now} WHERE id = {id}", id, now = app.now()).run().await? == 0 {
            tracing::warn!("this node was silent for too long and its work was taken over; joining again");
            id = enter(app, &tx).await?;
        }
        app.store.signals.set_company(sql!(tx, "SELECT COUNT(*) > 1 FROM nodes").value().await?);
        tx.commit().await?;
        self.id.store(id.0, Ordering::Relaxed);
        set_clock(app).await
    }

    /// Removes the nodes that have been silent for a whole timeout, and says whether there were any.
    pub async fn remove_silent(&self, app: &App, tx: &Tx) -> Result<bool> {
        let since = app.now() - app.settings.node_timeout;
        Ok(sql!(tx, "DELETE FROM nodes WHERE heartbeat_at < {since} AND id <> {id}", since, id = self.id())
            .run()
            .await?
            > 0)
    }

    pub async fn leave(&self, tx: &Tx) -> Result<()> {
        [Signal::Queue, Signal::Jobs].into_iter().for_each(|signal| tx.signal(signal));
        sql!(tx, "DELETE FROM nodes WHERE id = {id}", id = self.id()).run().await.map(drop)
    }
}

/// Rate slots and heartbeats are compared between nodes, so all of them keep the database's time.
async fn set_clock(app: &App) -> Result<()> {
    let asked = std::time::Instant::now();
    if let Some(theirs) = app.store.time().await? {
        app.clock.agree_with(theirs, asked.elapsed());
    }
    Ok(())
}

async fn enter(app: &App, tx: &Tx) -> Result<NodeId> {
    // So that a node that was alone starts telling what it commits.
    tx.signal(Signal::Queue);
    sql!(tx, "INSERT INTO nodes (heartbeat_at) VALUES ({now}) RETURNING id", now = app.now()).value().await
}
