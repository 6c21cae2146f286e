//! The group-commit writer.
//!
//! One task owns the writing connection and lends it to each caller in turn. While more callers
//! are waiting it keeps the database's transaction open a little, and then commits them all with one sync.
//! There is no timer: a lone write commits at once, and groups grow only as the load does.
//!
//! Each caller after the first runs under a savepoint, so one that fails, or whose future is
//! dropped, takes nothing of its neighbours with it. No caller hears of success before the commit.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::connect::Location;
use super::signals::{Signal, Signals};
use super::sql::Db;
use super::thread::WriterThread;
use crate::error::{Error, Result};

/// A group takes no more callers once its first has waited this long.
const GROUP_TIME: Duration = Duration::from_millis(5);
const CROWD: usize = 4;

/// How long a caller waits for its turn before it is told that the database is away.
const PATIENCE: Duration = Duration::from_secs(10);
const PLAN_LIFE: Duration = Duration::from_millis(250);

/// A turn to write. Dropping it undoes what it wrote.
pub struct Tx {
    db: Arc<Db>,
    signals: Mutex<HashSet<Signal>>,
    finish: oneshot::Sender<Commit>,
}

/// A caller's wish to keep what it wrote.
struct Commit {
    signals: HashSet<Signal>,
    done: oneshot::Sender<Result<()>>,
}

impl Tx {
    /// Sends `signal` if and when this transaction commits.
    pub fn signal(&self, signal: Signal) {
        self.signals.lock().insert(signal);
    }

    /// Returns once the writes are on disk. After an error they may or may not be there.
    pub async fn commit(self) -> Result<()> {
        let (done, committed) = oneshot::channel();
        drop(self.db);
        let _ = self.finish.send(Commit { signals: self.signals.into_inner(), done });
        committed.await.map_err(|_| closed())?
    }
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

type Caller = oneshot::Sender<Result<Tx>>;

pub struct Writer {
    callers: Mutex<Option<mpsc::UnboundedSender<Caller>>>,
    task: Mutex<Option<tokio::task::JoinHandle<()>>>,
    failed: Arc<AtomicBool>,
}

impl Writer {
    pub fn start(thread: &WriterThread, location: Location, connection: Db, signals: Arc<Signals>) -> Self {
        let (callers, waiting) = mpsc::unbounded_channel();
        let (connection, failed) = (Some(Arc::new(connection)), Arc::<AtomicBool>::default());
        let lender = Lender {
            location,
            connection,
            waiting,
            signals,
            planned_at: Instant::now(),
            last_commit: GROUP_TIME,
            failed: failed.clone(),
        };
        Self { callers: Mutex::new(Some(callers)), task: Mutex::new(Some(thread.spawn(lender.run()))), failed }
    }

    /// Whether the last commit failed, or nobody has had a turn for long.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub async fn begin(&self) -> Result<Tx> {
        let (caller, turn) = oneshot::channel();
        self.callers.lock().as_ref().and_then(|callers| callers.send(caller).ok()).ok_or_else(closed)?;
        let turn = tokio::time::timeout(PATIENCE, turn).await.map_err(|_| Error::Database("it does not answer".into()));
        turn.inspect_err(|_| self.failed.store(true, Ordering::Relaxed))?.map_err(|_| closed())?
    }

    pub async fn close(&self) {
        self.callers.lock().take();
        let task = self.task.lock().take();
        if let Some(task) = task {
            let _ = task.await;
        }
    }
}

fn closed() -> Error {
    Error::Database("it has been closed".into())
}

struct Lender {
    location: Location,
    /// Given up after any failure of our own statements, since its state is then unknown.
    connection: Option<Arc<Db>>,
    waiting: mpsc::UnboundedReceiver<Caller>,
    signals: Arc<Signals>,
    planned_at: Instant,
    /// How long the last commit took.
    last_commit: Duration,
    failed: Arc<AtomicBool>,
}

impl Lender {
    async fn run(mut self) {
        while let Some(first) = self.waiting.recv().await {
            match self.begin().await {
                Ok(db) => self.run_group(db, first).await,
                // Those in line would each wait as long for the same answer.
                Err(error) => {
                    for caller in std::iter::once(first).chain(std::iter::from_fn(|| self.waiting.try_recv().ok())) {
                        let _ = caller.send(Err(error.for_another()));
                    }
                }
            }
        }
        if let Some(connection) = self.connection.and_then(Arc::into_inner) {
            connection.close_connection().await;
        }
    }

    /// Opens a transaction, on a new connection if the old one turns out to be gone.
    async fn begin(&mut self) -> Result<Arc<Db>> {
        if let Some(db) = self.connection.take()
            && db.script(self.location.begin()).await.is_ok()
        {
            return Ok(db);
        }
        let db = self.location.writer().await?;
        db.script(self.location.begin()).await?;
        Ok(Arc::new(db))
    }

    async fn run_group(&mut self, db: Arc<Db>, first: Caller) {
        let mut group = Vec::new();
        let result = self.lend_and_commit(&db, first, &mut group).await;
        self.connection = result.is_ok().then_some(db);
        for commit in group {
            // Even after a failure: the commit may have happened, and a needless signal is harmless.
            commit.signals.into_iter().for_each(|signal| self.signals.send(signal));
            let _ = commit.done.send(result.as_ref().map_err(Error::for_another).copied());
        }
    }

    async fn lend_and_commit(&mut self, db: &Arc<Db>, first: Caller, group: &mut Vec<Commit>) -> Result<()> {
        let began = Instant::now();
        if let Some(replan) = self.location.replan().filter(|_| began - self.planned_at > PLAN_LIFE) {
            self.planned_at = began;
            // A failure here shows again in the caller's first statement, where it can be reported.
            let _ = db.script(replan).await;
        }
        match lend(db, first).await {
            Some(commit) => group.push(commit),
            None => return db.script("ROLLBACK").await,
        }
        while self.has_room(began.elapsed())
            && let Ok(caller) = self.waiting.try_recv()
        {
            db.script("SAVEPOINT turn").await?;
            match lend(db, caller).await {
                Some(commit) => group.push(commit),
                None => db.script("ROLLBACK TO turn").await?,
            }
        }
        let told = || self.signals.told(group.iter().flat_map(|commit| &commit.signals));
        let committing = Instant::now();
        let committed = self.location.commit(db, told).await;
        self.last_commit = committing.elapsed();
        self.failed.store(committed.is_err(), Ordering::Relaxed);
        committed
    }

    /// Whether a group that has been open for so long takes another caller.
    ///
    /// The few busiest writers each stand for many clients. In one commit, all those would wait together
    /// and then work together, and the disk and the cores would idle in turn. So unless a crowd is waiting,
    /// they share a commit only while that is the smaller cost. On PostgreSQL it always is.
    fn has_room(&self, open_for: Duration) -> bool {
        let would_idle = matches!(self.location, Location::Sqlite(_))
            && self.waiting.len() < CROWD
            && open_for > self.last_commit / 2;
        open_for < GROUP_TIME && !would_idle
    }
}

/// Gives `caller` its turn, and waits until it commits or lets go.
async fn lend(db: &Arc<Db>, caller: Caller) -> Option<Commit> {
    let (finish, finished) = oneshot::channel();
    drop(caller.send(Ok(Tx { db: db.clone(), signals: Mutex::default(), finish })));
    finished.await.ok()
}
