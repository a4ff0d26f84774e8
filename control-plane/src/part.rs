//! One server of a control plane, which is started again when it dies.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    Error, Program,
    child::{Child, Launch},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LAST_BACKOFF: Duration = Duration::from_secs(30);
/// A part that ran for this long before it died starts again with the first backoff.
const STABLE_AFTER: Duration = Duration::from_secs(60);

/// One server, running or not.
#[derive(Debug)]
pub(crate) struct Part {
    launch: Launch,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    child: Option<Child>,
    started: Option<Instant>,
    restart_at: Option<Instant>,
    backoff: Duration,
}

impl Part {
    pub(crate) fn new(launch: Launch) -> Self {
        Self {
            launch,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn start(&self) -> Result<(), Error> {
        let mut state = self.state();
        state.started = Some(Instant::now());
        state.child = Some(self.launch.spawn()?);
        state.restart_at = None;
        Ok(())
    }

    /// Kills the process, which is not started again by itself.
    pub(crate) fn stop(&self) {
        *self.state() = State::default();
    }

    pub(crate) fn restart(&self) -> Result<(), Error> {
        // Due at once, so that `revive` tries again if this start fails.
        *self.state() = State {
            restart_at: Some(Instant::now()),
            ..State::default()
        };
        self.start()
    }

    pub(crate) fn program(&self) -> Program {
        self.launch.program
    }

    pub(crate) fn process_id(&self) -> Option<u32> {
        self.state().child.as_ref().map(Child::id)
    }

    pub(crate) fn not_ready(&self, waited: Duration, cause: String) -> Error {
        Error::NotReady {
            program: self.launch.program,
            waited,
            cause,
            log: self.launch.log.clone(),
            log_tail: self.launch.log_tail(),
        }
    }

    /// Fails if the process has died. A part that was stopped on purpose passes.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let mut state = self.state();
        let Some(child) = &mut state.child else {
            return Ok(());
        };
        if let Err(error) = self.launch.trim_log() {
            tracing::debug!(%error, "cannot trim {}", self.launch.log.display());
        }
        child.check(&self.launch)
    }

    /// Starts the part if its backoff is over, and schedules a start if it has died.
    pub(crate) fn revive(&self) {
        let due = self
            .state()
            .restart_at
            .is_some_and(|at| at <= Instant::now());
        let Err(error) = (if due { self.start() } else { self.check() }) else {
            return;
        };

        let mut state = self.state();
        let stable = state.started.is_some_and(|at| at.elapsed() > STABLE_AFTER);
        let backoff = if stable {
            FIRST_BACKOFF
        } else {
            (state.backoff * 2).clamp(FIRST_BACKOFF, LAST_BACKOFF)
        };

        *state = State {
            restart_at: Some(Instant::now() + backoff),
            backoff,
            ..State::default()
        };

        tracing::error!(
            "starting {} again in {backoff:?}: {error}",
            self.launch.program
        );
    }
}
