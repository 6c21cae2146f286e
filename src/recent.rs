//! Remembers for a second what was just read or written, to spare the busiest paths a query.
//!
//! A second is how far another node's change may lag. A change made on this node calls `clear`.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LIFE: Duration = Duration::from_secs(1);
const ROOM: usize = 500;

pub struct Recent<K, V>(Mutex<State<K, V>>);

struct State<K, V> {
    entries: HashMap<K, V>,
    cleared_at: Instant,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(State { entries: HashMap::new(), cleared_at: Instant::now() }))
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    fn fresh(&self) -> parking_lot::MutexGuard<'_, State<K, V>> {
        let mut state = self.0.lock();
        if state.cleared_at.elapsed() > LIFE {
            state.entries.clear();
            state.cleared_at = Instant::now();
        }
        state
    }

    pub fn clear(&self) {
        *self.0.lock() = State { entries: HashMap::new(), cleared_at: Instant::now() };
    }

    pub fn put(&self, key: K, value: V) {
        let mut state = self.fresh();
        if state.entries.len() < ROOM {
            state.entries.insert(key, value);
        }
    }

    pub fn take(&self, key: &K) -> Option<V> {
        self.fresh().entries.remove(key)
    }

    /// A failure is not remembered, nor is a value that was being read when `clear` was called.
    pub async fn get_or_read<E>(&self, key: K, read: impl Future<Output = Result<V, E>>) -> Result<V, E>
    where
        V: Clone,
    {
        let cleared_at = {
            let state = self.fresh();
            match state.entries.get(&key) {
                Some(value) => return Ok(value.clone()),
                None => state.cleared_at,
            }
        };
        let value = read.await?;
        let mut state = self.fresh();
        if state.cleared_at == cleared_at && state.entries.len() < ROOM {
            state.entries.insert(key, value.clone());
        }
        Ok(value)
    }
}
