//! Where the database is, and how each kind is set up so that a commit is on disk.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgListener};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Database};
use tokio::sync::Mutex;

use super::sql::{Backend, Db, Source};
use super::{Signals, migrations};
use crate::error::{Error, Result};
use crate::settings::Settings;

/// How long to wait for a connection before saying that the database is away.
const PATIENCE: Duration = Duration::from_secs(5);

pub const DATABASE_FILE: &str = "postrider.db";
const CHANNEL: &str = "postrider";
/// PostgreSQL's own method takes a tenth of the time that storing a message does. Not every build has LZ4.
const FAST_COMPRESSION: &str = "SELECT set_config(name, 'lz4', FALSE) FROM pg_settings
                                WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)";

#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    pub fn from_settings(settings: &Settings) -> anyhow::Result<Self> {
        let Some(url) = &settings.database_url else {
            return Ok(Self::Sqlite(settings.data_dir.join(DATABASE_FILE)));
        };
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            bail!("database_url must start with postgres://; leave it out to use SQLite in the data folder");
        }
        let options: PgConnectOptions = url.parse().context("database_url cannot be read")?;
        let options = options.application_name("postrider").disable_statement_logging().options([
            // A claim that a crash of the database could undo would be no claim.
            ("synchronous_commit", "on".into()),
            // A node that freezes in its turn to write must not keep the turn.
            (
                "idle_in_transaction_session_timeout",
                (settings.node_timeout / 5).max(Duration::from_secs(2)).as_millis().to_string(),
            ),
            // Every query here is meant to walk an index, as it does on SQLite. A table can grow from
            // nothing to a million rows between two ANALYZEs, and a plan made for the empty table
            // would then scan all of it for each claim.
            ("enable_seqscan", "off".into()),
            ("enable_bitmapscan", "off".into()),
            ("enable_hashjoin", "off".into()),
            ("enable_mergejoin", "off".into()),
            ("enable_material", "off".into()),
            ("join_collapse_limit", "1".into()),
            ("plan_cache_mode", "force_generic_plan".into()),
            ("jit", "off".into()),
            // Starting a worker takes longer than the whole of the pick that it would help with.
            ("max_parallel_workers_per_gather", "0".into()),
            ("client_min_messages", "warning".into()),
        ]);
        Ok(Self::Postgres(Box::new(options)))
    }

    /// The writing connection to a database whose schema is now up to date.
    pub async fn migrated(&self) -> anyhow::Result<Db> {
        let mut connection = self.writer().await.with_context(|| format!("cannot open {self}"))?;
        migrations::apply(&mut connection).await.with_context(|| format!("cannot bring {self} up to date"))?;
        Ok(connection)
    }

    pub async fn writer(&self) -> Result<Db> {
        let connect = async {
            Ok(Db(match self {
                Self::Sqlite(path) => {
                    let options = sqlite_options(path)
                        .create_if_missing(true)
                        .journal_mode(SqliteJournalMode::Wal)
                        .synchronous(SqliteSynchronous::Full)
                        .pragma("fullfsync", "on")
                        .pragma("temp_store", "memory")
                        .pragma("cache_size", "-2000");
                    Backend::Sqlite(Source::One(Box::new(Mutex::new(options.connect().await?))))
                }
                Self::Postgres(options) => {
                    let mut connection = options.connect().await?;
                    sqlx::raw_sql(FAST_COMPRESSION).execute(&mut connection).await?;
                    Backend::Postgres(Source::One(Box::new(Mutex::new(connection))))
                }
            }))
        };
        tokio::time::timeout(PATIENCE, connect).await.map_err(|_| Error::Database("it does not answer".into()))?
    }

    pub fn readers(&self) -> Db {
        fn pool<D: Database>(size: u32) -> PoolOptions<D> {
            PoolOptions::new().max_connections(size).acquire_timeout(PATIENCE)
        }
        Db(match self {
            Self::Sqlite(path) => {
                let options = sqlite_options(path).pragma("query_only", "on").pragma("cache_size", "-250");
                Backend::Sqlite(Source::Pool(pool(4).test_before_acquire(false).connect_lazy_with(options)))
            }
            Self::Postgres(options) => {
                let options = options.clone().options([("default_transaction_read_only", "on")]);
                Backend::Postgres(Source::Pool(pool(8).connect_lazy_with(options)))
            }
        })
    }

    /// Starts a transaction during which nobody else writes.
    pub fn begin(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "BEGIN IMMEDIATE",
            Self::Postgres(_) => "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(8725)",
        }
    }

    /// Makes a connection plan its statements anew, where that is needed. PostgreSQL keeps a plan
    /// that it made while a table was nearly empty until the next ANALYZE, which may be a minute and
    /// a million rows later.
    pub fn replan(&self) -> Option<&'static str> {
        matches!(self, Self::Postgres(_)).then_some("DISCARD PLANS")
    }

    /// Commits, or fails. PostgreSQL answers the COMMIT of a broken transaction by quietly rolling
    /// it back; a statement before it turns that into an error.
    pub async fn commit(&self, db: &Db, told: impl FnOnce() -> Option<String>) -> Result<()> {
        match self {
            Self::Sqlite(_) => db.script("COMMIT").await,
            Self::Postgres(_) => match told() {
                Some(told) => db.script(AssertSqlSafe(format!("NOTIFY {CHANNEL}, '{told}'; COMMIT"))).await,
                None => db.script("SELECT; COMMIT").await,
            },
        }
    }

    /// Hears what other nodes' commits tell, until the connection ends.
    pub async fn listen(&self, signals: &Signals) -> Result<()> {
        let Self::Postgres(options) = self else { return std::future::pending().await };
        let pool = PoolOptions::new().max_connections(1).acquire_timeout(PATIENCE).connect_lazy_with(*options.clone());
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.listen(CHANNEL).await?;
        // A connection that a firewall has dropped would otherwise be listened to for ever.
        while let Ok(heard) = tokio::time::timeout(12 * PATIENCE, listener.try_recv()).await {
            heard?.into_iter().for_each(|notification| signals.hear(notification.payload()));
        }
        Ok(())
    }

    /// Conditions that a connection cannot set for itself, each with what it would mean.
    pub fn hazards(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Sqlite(_) => &[],
            Self::Postgres(_) => &[
                ("current_setting('fsync') = 'off'", "fsync is off, so a power cut could have readers mailed twice"),
                (
                    "current_setting('synchronous_standby_names') = '' AND EXISTS (SELECT 1 FROM pg_stat_replication)",
                    "its standbys are not synchronous, so a failover could have readers mailed twice; \
                     set synchronous_standby_names",
                ),
            ],
        }
    }

    pub fn lock(&self) -> anyhow::Result<Option<File>> {
        let Self::Sqlite(path) = self else { return Ok(None) };
        let file = File::create(path.with_extension("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => bail!("another server is using {self}; several nodes need PostgreSQL"),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {self}")),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "the database {}", path.display()),
            Self::Postgres(options) => write!(f, "the database at {}:{}", options.get_host(), options.get_port()),
        }
    }
}

fn sqlite_options(path: &std::path::Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).busy_timeout(PATIENCE).row_buffer_size(1000).disable_statement_logging()
}
