//! The one queue, and the only code that changes a delivery's status.
//!
//! A delivery is one recipient of one message or issue. It waits in a lane, and leaves like this:
//!
//! ```text
//! feeder           board                    courier                          ledger
//! pick (a lease) → order, slot, connection → prepare → CLAIM → commit → answer → outcome
//! ```
//!
//! The claim is on disk before the step that cannot be undone, and the outcome before the same
//! connection's next claim. So after a crash a row is either untouched, or `sending` and in doubt,
//! and there is at most one of those for each connection. Every write is fenced by the version that
//! the row was picked at, so a writer that is late or repeats itself changes nothing.
//!
//! The queue knows nothing of content: it asks a [`Composer`] for each delivery's bytes.

mod board;
mod courier;
mod delivery;
mod feeder;
mod health;
pub mod held;
mod lanes;
mod ledger;
mod lines;
mod mark;
mod order;
mod outlet;
mod pace;
mod pick;
mod policy;
mod pool;
mod pools;
mod quota;
mod recovery;
pub mod report;
mod route;
pub mod rows;
mod shares;
mod stamp;
mod status;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use delivery::Picked;
pub use health::{probe_all_soon, probe_soon};
pub use lanes::{HAS_QUEUED, Lane, LaneKind};
pub use mark::{HEADER as MARK_HEADER, Mark};
pub use pools::{PoolState, pools};
pub use route::LaneSpec;
pub use status::{IS_FAILURE, IS_PENDING, QUEUED, SENT, Status};

use crate::app::App;
use crate::error::Result;
use crate::ids::AccountId;
use crate::node::Node;
use crate::transport::Outgoing;
use board::Board;
use ledger::Ledger;

/// Where a delivery's content comes from.
#[async_trait::async_trait]
pub trait Composer: Send + Sync {
    /// The same delivery must give the same Message-ID each time. A database error puts it back in
    /// the queue, `Forbidden` is a fault of its sender, and any other error is its `preparing-error`.
    async fn compose(&self, lane: &Lane, delivery: &Picked) -> Result<Outgoing>;

    /// A chance to read together what these deliveries will soon need, and to leave it with them.
    async fn look_ahead(&self, deliveries: Vec<&mut Picked>);
}

/// The running queue of this node. Clones are handles to the same one.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    app: App,
    node: Node,
    composer: Box<dyn Composer>,
    ledger: Ledger,
    board: Mutex<Board>,
    /// Rung when a hand-over may have become possible.
    wake_dispatcher: Notify,
    /// Rung when the board may want deliveries or rate slots.
    wake_feeder: Notify,
    tasks: TaskTracker,
    /// Ends whatever can still be undone.
    stopping: CancellationToken,
    /// Ends the rest, at the price of doubt.
    out_of_time: CancellationToken,
}

impl Queue {
    /// Settles what dead processes left behind, and starts sending.
    pub async fn start(app: &App, node: &Node, composer: impl Composer + 'static) -> anyhow::Result<Self> {
        let tx = app.store.write().await?;
        recovery::settle_orphans(app, &tx).await?;
        tx.commit().await?;

        let shared = Arc::new(Shared {
            app: app.clone(),
            node: node.clone(),
            composer: Box::new(composer),
            ledger: Ledger::start(app.clone()),
            board: Mutex::new(Board::new(&app.settings, node.is_alone())),
            wake_dispatcher: Notify::new(),
            wake_feeder: Notify::new(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            out_of_time: CancellationToken::new(),
        });
        *app.part::<pools::Running>().0.lock() = Arc::downgrade(&shared);
        shared.spawn_until(&shared.stopping, feeder::run(shared.clone()));
        shared.spawn_until(&shared.stopping, courier::dispatch(shared.clone()));
        if !node.is_alone() {
            shared.spawn_until(&shared.out_of_time, recovery::watch(app.clone(), node.clone()));
        }
        Ok(Self(shared))
    }

    /// Sees whether a paused account works again, and if so resumes it.
    pub async fn probe(&self, account: AccountId) -> Result<()> {
        health::probe(&self.0, account).await
    }

    /// Lets claimed hand-overs finish, gives back the rest, and stores every outcome.
    pub async fn stop(&self) {
        let shared = &self.0;
        let patience = shared.app.settings.shutdown_timeout;
        shared.stopping.cancel();
        let finished = async {
            while shared.board.lock().busy() > 0 {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        if tokio::time::timeout(patience, finished).await.is_err() {
            tracing::warn!("some hand-overs had no answer in time, and are in doubt");
        }
        shared.out_of_time.cancel();
        shared.tasks.close();
        shared.tasks.wait().await;

        let idle = shared.board.lock().clear();
        futures_util::future::join_all(idle.into_iter().map(|session| session.close())).await;
        if tokio::time::timeout(patience, shared.ledger.close()).await.is_err() {
            tracing::error!("the last outcomes could not be stored; their deliveries will be in doubt");
        }
    }
}

impl Shared {
    fn spawn_until(&self, end: &CancellationToken, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(end.clone().run_until_cancelled_owned(work));
    }
}
