//! One store over two databases.
//!
//! Queries are plain SQL, written once with [`sql!`] in the subset that SQLite and PostgreSQL
//! share. What differs between the two stays inside this module.
//!
//! Reads go to a pool, through the [`Store`] itself. Writes take turns: [`Store::write`] lends the
//! one writing connection, and on PostgreSQL a lock extends the turn-taking to all nodes. So a
//! transaction sees no change but its own, and code may read, decide and write without row locks.
//! In return a transaction must be short, wait for nothing else, and never open a second one.

mod connect;
mod copy;
mod migrations;
mod signals;
mod sql;
mod thread;
mod writer;

use std::ops::Deref;
use std::sync::Arc;

use tokio::task::JoinHandle;

pub use connect::DATABASE_FILE;
pub use signals::{Signal, Signals};
pub(crate) use sql::sql;
pub use sql::{Db, Fragment, LongTexts, Param, Params, Past, Rows, When};
pub use writer::Tx;

use crate::clock::Timestamp;
use crate::error::Result;
use crate::settings::Settings;
use anyhow::Context;
use connect::Location;
use thread::WriterThread;
use writer::Writer;

pub struct Store {
    location: Location,
    readers: Db,
    writer: Writer,
    thread: WriterThread,
    pub signals: Arc<Signals>,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(settings: &Settings) -> anyhow::Result<Self> {
        let location = Location::from_settings(settings)?;
        let thread = WriterThread::start(matches!(location, Location::Sqlite(_)))?;
        let opening = location.clone();
        let connection = thread.spawn(async move { opening.migrated().await }).await??;
        let signals = Arc::new(Signals::default());
        let writer = Writer::start(&thread, location.clone(), connection, signals.clone());
        Ok(Self { readers: location.readers(), location, writer, thread, signals })
    }

    pub fn check_exists(settings: &Settings) -> anyhow::Result<()> {
        match Location::from_settings(settings)? {
            Location::Sqlite(path) if !path.exists() => anyhow::bail!("there is no database at {}", path.display()),
            _ => Ok(()),
        }
    }

    pub async fn check_current(settings: &Settings) -> anyhow::Result<()> {
        Self::check_exists(settings)?;
        let location = Location::from_settings(settings)?;
        let db = location.writer().await.with_context(|| format!("cannot open {location}"))?;
        let is_behind = migrations::is_behind(&db).await.with_context(|| format!("{location} has not been set up"));
        db.close_connection().await;
        anyhow::ensure!(
            !is_behind?,
            "{location} is an earlier version's; use that version, or run `serve` to upgrade it"
        );
        Ok(())
    }

    /// The settings of the database server by which a crash or a failover could undo a claim.
    pub async fn doubts_about_durability(&self) -> Result<Vec<&'static str>> {
        let mut doubts = Vec::new();
        for (condition, doubt) in self.location.hazards() {
            if sql!(self.readers, "SELECT {condition}", condition = Fragment(condition)).value().await? {
                doubts.push(*doubt);
            }
        }
        Ok(doubts)
    }

    /// Waits for a turn to write. Nothing is kept unless [`Tx::commit`] is called.
    pub async fn write(&self) -> Result<Tx> {
        self.writer.begin().await
    }

    /// Runs one of the busiest writers where its turns are shortest. It should do little but write, and
    /// read only through its [`Tx`].
    pub fn spawn_writer<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.thread.spawn(work)
    }

    /// Whether it can be read, and written too if the last write failed.
    pub async fn check_health(&self) -> Result<()> {
        if self.writer.has_failed() {
            let tx = self.write().await?;
            sql!(tx, "UPDATE installation SET health_checks = health_checks + 1").run().await?;
            tx.commit().await?;
        }
        sql!(self.readers, "SELECT 1 FROM installation").run().await.map(drop)
    }

    /// The database server's own time, if it has one.
    pub async fn time(&self) -> Result<Option<Timestamp>> {
        let Location::Postgres(_) = self.location else { return Ok(None) };
        sql!(self.readers, "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)").value().await
    }

    /// Passes on other nodes' signals, for ever.
    pub async fn hear_others(&self) {
        loop {
            if let Err(error) = self.location.listen(&self.signals).await {
                tracing::warn!(%error, "cannot hear the other nodes, and polls until that works");
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        }
    }

    /// In a table whose ids rise with the time in `column`, the id below which every row is older than `since`.
    pub async fn first_id_since(&self, table: &'static str, column: &'static str, since: Timestamp) -> Result<i64> {
        sql!(
            self.readers,
            "SELECT COALESCE((SELECT id FROM {table} WHERE {column} >= {since} ORDER BY id LIMIT 1), (SELECT MAX(id) + 1 FROM {table}), 0)",
            table = Fragment(table),
            column = Fragment(column),
            since,
        )
        .value()
        .await
    }

    /// On SQLite, a lock which proves, for as long as it is held, that no other server uses this
    /// database. PostgreSQL is there to be shared, and gives `None`.
    pub fn lock_out_others(&self) -> anyhow::Result<Option<std::fs::File>> {
        self.location.lock()
    }

    /// Closes every connection, once the writes that wait have had their turn.
    pub async fn close(&self) {
        self.readers.close_pool().await;
        self.writer.close().await;
    }

    /// Closes a SQLite database that nobody else has open, with all of it in its one file.
    pub async fn close_whole(&self) -> Result<()> {
        self.close().await;
        let last = self.location.writer().await?;
        last.script("PRAGMA journal_mode = DELETE").await?;
        last.close_connection().await;
        Ok(())
    }
}

impl Deref for Store {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.readers
    }
}
