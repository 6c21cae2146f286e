//! How a commit wakes the loops that wait for what it wrote.
//!
//! Signals are hints. They coalesce, they are lost with the process, and every listener also
//! polls, so nothing depends on one for more than promptness.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::ids::LaneId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Signal {
    /// This lane has new deliveries to pick.
    Lane(LaneId),
    /// A delivery has a new time at which it falls due or expires.
    Due,
    /// A lane, an account or an organisation has changed.
    Queue,
    /// A job was scheduled.
    Jobs,
    /// An issue may have come to its end.
    Settled,
}

/// A bell for each loop that listens.
#[derive(Default)]
pub struct Signals {
    pub queue: Bell,
    pub jobs: Bell,
    pub settled: Bell,
}

impl Signals {
    pub fn send(&self, signal: Signal) {
        let bell = match signal {
            Signal::Lane(_) | Signal::Due | Signal::Queue => &self.queue,
            Signal::Jobs => &self.jobs,
            Signal::Settled => &self.settled,
        };
        bell.heard.lock().insert(signal);
        bell.notify.notify_one();
    }
}

#[derive(Default)]
pub struct Bell {
    heard: Mutex<HashSet<Signal>>,
    notify: Notify,
}

impl Bell {
    /// Returns once a signal has come since the last return.
    pub async fn rung(&self) {
        self.notify.notified().await;
    }

    /// The signals that have come since the last call.
    pub fn take(&self) -> HashSet<Signal> {
        std::mem::take(&mut self.heard.lock())
    }
}
