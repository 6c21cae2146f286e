//! How a commit wakes the loops that wait for what it wrote, on this node and on the others.
//!
//! Signals are hints. They coalesce, they are lost with a process or a connection, and every listener
//! also polls, so nothing depends on one for more than promptness.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::ids::LaneId;

/// PostgreSQL takes a notification of 8,000 bytes.
const MAX_TOLD: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Signal {
    /// This lane has new deliveries to pick.
    Lane(LaneId),
    /// A delivery has a new time at which it falls due or expires.
    Due,
    /// A lane, an account or an organisation has changed.
    Queue,
    /// A node wants connections, or has given some up.
    Shares,
    /// A job was scheduled.
    Jobs,
    /// An issue may have come to its end. The node that hears it looks, so it is not passed on.
    Settled,
}

const WORDS: [(Signal, &str); 4] =
    [(Signal::Due, "due"), (Signal::Queue, "queue"), (Signal::Shares, "shares"), (Signal::Jobs, "jobs")];

/// A bell for each loop that listens.
pub struct Signals {
    pub queue: Bell,
    pub jobs: Bell,
    pub settled: Bell,
    /// Leads what this process tells the others, since it hears that too.
    name: String,
    /// Telling costs a little with each commit, so a node that is alone spares itself that.
    has_company: AtomicBool,
}

impl Default for Signals {
    fn default() -> Self {
        let (queue, jobs, settled) = Default::default();
        Self { queue, jobs, settled, name: format!("{:x}", fastrand::u64(..)), has_company: AtomicBool::new(true) }
    }
}

impl Signals {
    pub fn send(&self, signal: Signal) {
        let bell = match signal {
            Signal::Lane(_) | Signal::Due | Signal::Queue | Signal::Shares => &self.queue,
            Signal::Jobs => &self.jobs,
            Signal::Settled => &self.settled,
        };
        bell.heard.lock().insert(signal);
        bell.notify.notify_one();
    }

    pub fn set_company(&self, has_company: bool) {
        self.has_company.store(has_company, Ordering::Relaxed);
    }

    /// What to tell other nodes of these signals, in letters, digits and spaces.
    pub(super) fn told<'a>(&self, signals: impl Iterator<Item = &'a Signal>) -> Option<String> {
        let word = |signal: &Signal| match signal {
            Signal::Lane(lane) => Some(lane.to_string()),
            _ => WORDS.iter().find(|(known, _)| known == signal).map(|(_, word)| word.to_string()),
        };
        let words: HashSet<_> = self.has_company.load(Ordering::Relaxed).then_some(signals)?.filter_map(word).collect();
        let words =
            if words.len() > MAX_TOLD { WORDS.map(|(_, word)| word.into()).into() } else { Vec::from_iter(words) };
        (!words.is_empty()).then(|| format!("{} {}", self.name, words.join(" ")))
    }

    pub(super) fn hear(&self, told: &str) {
        let mut words = told.split(' ');
        if words.next() == Some(&self.name) {
            return;
        }
        self.set_company(true);
        for word in words {
            let named = WORDS.iter().find(|(_, known)| *known == word).map(|(signal, _)| *signal);
            named
                .or(word.parse().ok().map(|id| Signal::Lane(LaneId(id))))
                .into_iter()
                .for_each(|signal| self.send(signal));
        }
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
