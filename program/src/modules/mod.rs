//! Parts of a program that are switched on and off while it runs. Each has a task of its own, so
//! none waits for another.

mod board;
mod supervisor;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kubeveil_controller::Queue;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::board::{Board, ModuleState, Monitor};
use self::supervisor::supervise;

/// One module, as a configuration wants it. An equal value changes nothing.
///
/// Either future may be dropped at any point, and is tried again with backoff if it fails.
pub trait Module: PartialEq + Send + Sync + 'static {
    /// Whether it should run.
    fn is_on(&self) -> bool;

    /// Starts the watches, and returns when the work may begin. An earlier run goes on until then.
    fn prepare(&self, monitor: &Monitor) -> impl Future<Output = Result<Run, String>> + Send;

    /// Removes what earlier runs left, of this process or another. None of them is running.
    fn clean(&self) -> impl Future<Output = Result<(), String>> + Send;
}

/// A module that is ready to work.
pub struct Run {
    watches: Box<dyn Send>,
    tasks: Vec<Task>,
}

impl Run {
    /// Dropping `watches` must stop whatever gives `tasks` their work.
    pub fn new(watches: impl Send + 'static, tasks: Vec<Task>) -> Self {
        Self {
            watches: Box::new(watches),
            tasks,
        }
    }
}

/// Work that goes on until it is dropped.
pub struct Task {
    work: BoxFuture<'static, Infallible>,
    queue: Option<Queue>,
}

impl Task {
    /// A task that does `work`.
    pub fn new(work: impl Future<Output = Infallible> + Send + 'static) -> Self {
        Self {
            work: Box::pin(work),
            queue: None,
        }
    }

    /// Counts `queue` towards the module's queue length.
    pub fn with_queue(self, queue: Queue) -> Self {
        Self {
            queue: Some(queue),
            ..self
        }
    }

    /// The queue that it works on.
    pub fn queue(&self) -> Option<&Queue> {
        self.queue.as_ref()
    }
}

/// Runs modules by name. Dropping it stops them all, and cleans nothing up.
pub struct Modules<M> {
    board: Board,
    slots: BTreeMap<String, Slot<M>>,
}

struct Slot<M> {
    /// The module as the configuration wants it now. The supervisor follows this.
    desired: watch::Sender<Arc<M>>,
    monitor: Monitor,
    _supervisor: AbortOnDropHandle<()>,
}

impl<M: Module> Modules<M> {
    /// No modules yet. They will show on `board`.
    pub fn new(board: Board) -> Self {
        Self {
            board,
            slots: BTreeMap::new(),
        }
    }

    /// Starts, replaces or switches off the module of this name, in the background.
    ///
    /// Switching off stops its watches, then drops its queued and running work, and then cleans up.
    pub fn set(&mut self, name: &str, module: M) {
        match self.slots.get(name) {
            Some(slot) if **slot.desired.borrow() == module => {}
            Some(slot) => drop(slot.desired.send_replace(Arc::new(module))),
            None => {
                let slot = Slot::start(module, self.board.monitor(name));
                self.slots.insert(name.to_owned(), slot);
            }
        }
    }

    /// The names that were ever set.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.slots.keys().map(String::as_str)
    }

    /// Waits until each module that is starting has either begun to work or failed once.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<M> {
        let monitors: Vec<_> = self
            .slots
            .values()
            .map(|slot| slot.monitor.clone())
            .collect();
        async move {
            for monitor in monitors {
                monitor.until(|state| state != ModuleState::Starting).await;
            }
        }
    }
}

impl<M: Module> Slot<M> {
    fn start(module: M, monitor: Monitor) -> Self {
        // The state is set before the supervisor runs, so that `started` waits for this module.
        monitor.set_state(if module.is_on() {
            ModuleState::Starting
        } else {
            ModuleState::Off
        });

        let (desired, changes) = watch::channel(Arc::new(module));
        let supervisor = tokio::spawn(supervise(changes, monitor.clone()));
        Self {
            desired,
            monitor,
            _supervisor: AbortOnDropHandle::new(supervisor),
        }
    }
}

impl<M> Drop for Modules<M> {
    fn drop(&mut self) {
        for name in self.slots.keys() {
            self.board.remove(name);
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("tasks", &self.tasks)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("queue", &self.queue)
            .finish_non_exhaustive()
    }
}

impl<M> fmt::Debug for Modules<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.slots.keys()).finish()
    }
}
