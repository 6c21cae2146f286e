//! Small writes of one kind, made together.
//!
//! Sharing a commit saves the sync, but each caller would still pay for its own statements. A
//! [`Together`] write waits in a line instead, and whoever is in that line when the turn comes is
//! stored with one set of statements. As with the commit, there is no timer.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::app::App;
use crate::error::{Error, Result};
use crate::store::Tx;

pub trait Together: Send + Sync + Sized + 'static {
    type Output: Send;

    /// Stores all of `writes`, and returns an output for each.
    fn write(app: &App, tx: &Tx, writes: &[Self]) -> impl Future<Output = Result<Vec<Self::Output>>> + Send;
}

type Waiting<W> = (W, oneshot::Sender<Result<<W as Together>::Output>>);

struct Line<W: Together>(Mutex<Vec<Waiting<W>>>);

impl<W: Together> Default for Line<W> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Returns once `write` is on disk. It is made even if this future is dropped.
pub async fn write<W: Together>(app: &App, write: W) -> Result<W::Output> {
    let (done, written) = oneshot::channel();
    let line = app.part::<Line<W>>();
    let is_first = {
        let mut waiting = line.0.lock();
        waiting.push((write, done));
        waiting.len() == 1
    };
    if is_first {
        app.store.spawn_writer(serve(app.clone(), line));
    }
    written.await.map_err(Error::internal)?
}

async fn serve<W: Together>(app: App, line: Arc<Line<W>>) {
    let tx = app.store.write().await;
    let waiting = std::mem::take(&mut *line.0.lock());
    for alone in store(&app, tx, waiting).await {
        store(&app, app.store.write().await, vec![alone]).await;
    }
}

/// Answers those who wait. If their statements fail, it returns them to be tried one by one, so that
/// one bad write fails alone.
async fn store<W: Together>(app: &App, tx: Result<Tx>, waiting: Vec<Waiting<W>>) -> Vec<Waiting<W>> {
    let (writes, callers): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
    let stored = match tx {
        Ok(tx) => match W::write(app, &tx, &writes).await {
            Ok(outputs) => tx.commit().await.map(|()| outputs),
            Err(_) if writes.len() > 1 => return writes.into_iter().zip(callers).collect(),
            Err(error) => Err(error),
        },
        Err(error) => Err(error),
    };
    match stored {
        Ok(outputs) => callers.into_iter().zip(outputs).for_each(|(caller, output)| drop(caller.send(Ok(output)))),
        Err(error) => callers.into_iter().for_each(|caller| drop(caller.send(Err(error.for_another())))),
    }
    Vec::new()
}
