//! A few threads for one kind of work that would keep a core from answering others.
//!
//! Work waits in line for them, and leaves the line if its caller does. Idle threads end.

use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, Result};

pub struct Threads {
    name: &'static str,
    count: usize,
    stack: usize,
    /// Used only for its pool of blocking threads.
    pool: OnceLock<std::io::Result<Runtime>>,
}

impl Threads {
    pub const fn new(name: &'static str, count: usize) -> Self {
        Self::with_stack(name, count, 2 << 20)
    }

    pub const fn with_stack(name: &'static str, count: usize, stack: usize) -> Self {
        Self { name, count, stack, pool: OnceLock::new() }
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let pool = self.pool.get_or_init(|| {
            let mut pool = Builder::new_current_thread();
            pool.thread_name(self.name).max_blocking_threads(self.count).thread_stack_size(self.stack).build()
        });
        let pool = pool.as_ref().map_err(|error| anyhow::anyhow!("cannot start threads: {error}"))?;
        AbortOnDropHandle::new(pool.spawn_blocking(work)).await.map_err(Error::internal)
    }
}
