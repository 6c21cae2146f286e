//! The writer's own thread.
//!
//! Writers take turns, so whatever delays one delays all. Among the tasks that serve clients, a writer
//! would go to the back of the line after each of its statements.
//!
//! SQLite's driver runs statements on one more thread. The two never have work at the same time, and
//! are kept on one core. Left to itself, Linux wakes each on another core, behind whatever runs there,
//! while the core that the other is just leaving goes idle.

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub struct WriterThread {
    runtime: Handle,
    /// Dropping it ends the thread and its tasks.
    _alive: oneshot::Sender<()>,
}

impl WriterThread {
    /// Threads that it starts inherit `one_core`.
    pub fn start(one_core: bool) -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (alive, dropped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            if one_core {
                stay_on_this_core();
            }
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, _alive: alive })
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.spawn(work)
    }
}

fn stay_on_this_core() {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
        let (core, mut cores) = (sched_getcpu(), CpuSet::new());
        if core < CpuSet::MAX_CPU {
            cores.set(core);
            // A refusal costs only speed.
            let _ = sched_setaffinity(None, &cores);
        }
    }
}
