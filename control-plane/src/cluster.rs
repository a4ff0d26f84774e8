//! The running control plane.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{
    Binaries, Builder, Error, Pki, Program,
    child::{Child, Launch},
    data::DataDir,
    flags::Ports,
    probe::Probe,
};

const READY_POLL: Duration = Duration::from_millis(100);
const HEALTH_POLL: Duration = Duration::from_millis(250);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LAST_BACKOFF: Duration = Duration::from_secs(30);
/// A part that ran for this long before it died starts again with the first backoff.
const STABLE_AFTER: Duration = Duration::from_secs(60);

/// A running control plane. Dropping it ends its processes and keeps its data.
#[derive(Debug)]
pub struct ControlPlane {
    // Fields drop in this order: the processes are gone before their ports and folder are free.
    pub(crate) parts: Vec<Part>,
    pub(crate) binaries: Binaries,
    pub(crate) pki: Pki,
    pub(crate) url: String,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) probe: Probe,
    pub(crate) timeout: Duration,
    pub(crate) _ports: Ports,
    pub(crate) data: DataDir,
}

impl ControlPlane {
    /// Describes a control plane that keeps its objects, keys and logs in `data_dir`, from one run
    /// to the next.
    pub fn builder(binaries: Binaries, data_dir: impl Into<PathBuf>) -> Builder {
        Builder::new(binaries, data_dir.into())
    }

    /// The admin's kubeconfig, with its certificates inline.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The API server's URL: `https://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The keys that it was started with, with which certificates for other users can be issued.
    pub fn pki(&self) -> &Pki {
        &self.pki
    }

    /// After a step of a CA's rotation: stores the keys, and has pods trust the new CA, which also
    /// signs from now on.
    ///
    /// The parts themselves, and [`kubeconfig`](Self::kubeconfig), keep their certificates until
    /// the next start.
    pub fn set_pki(&self, pki: &Pki) -> Result<(), Error> {
        if !pki.publish(&self.data.root().join("pki"))? {
            return Ok(());
        }
        // It reads the CAs for pods only once.
        self.parts_of(Program::ControllerManager)
            .try_for_each(|part| {
                // Due at once, so that `supervise` tries again if this start fails.
                *part.state() = State {
                    restart_at: Some(Instant::now()),
                    ..State::default()
                };
                part.start()
            })
    }

    /// The programs that it was started with.
    pub fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    /// The process id of a part, unless it is stopped.
    pub fn process_id(&self, program: Program) -> Option<u32> {
        self.parts_of(program)
            .find_map(|part| part.state().child.as_ref().map(Child::id))
    }

    /// Succeeds if the API server is ready now, and otherwise says what it answered.
    pub async fn readiness(&self) -> Result<(), String> {
        self.probe.get(format!("{}/readyz", self.url)).await
    }

    /// Waits until a part dies, and returns which one did, with the end of its log.
    pub async fn failure(&self) -> Error {
        loop {
            if let Err(error) = self.parts.iter().try_for_each(Part::check) {
                return error;
            }
            sleep(HEALTH_POLL).await;
        }
    }

    /// For as long as it is polled, logs each part that dies and starts it again, with backoff.
    pub async fn supervise(&self) -> Infallible {
        loop {
            self.parts.iter().for_each(Part::revive);
            sleep(HEALTH_POLL).await;
        }
    }

    /// Kills the API server, as a crash would. It stays down until
    /// [`restart_api_server`](Self::restart_api_server).
    pub fn stop_api_server(&self) {
        self.parts_of(Program::ApiServer)
            .for_each(|part| *part.state() = State::default());
    }

    /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<(), Error> {
        self.stop_api_server();
        self.start_and_wait(Program::ApiServer, "/readyz").await
    }

    pub(crate) async fn start(&self) -> Result<(), Error> {
        self.parts_of(Program::Etcd).try_for_each(Part::start)?;
        self.start_and_wait(Program::ApiServer, "/readyz").await?;
        self.parts_of(Program::Scheduler)
            .try_for_each(Part::start)?;
        self.start_and_wait(
            Program::ControllerManager,
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        .await
    }

    async fn start_and_wait(&self, program: Program, path: &str) -> Result<(), Error> {
        let part = self
            .parts_of(program)
            .next()
            .ok_or(Error::NotRequested(program))?;
        part.start()?;
        let started = Instant::now();
        while let Err(cause) = self.probe.get(format!("{}{path}", self.url)).await {
            self.parts.iter().try_for_each(Part::check)?;
            let waited = started.elapsed();
            if waited > self.timeout {
                let log = part.launch.log.clone();
                let log_tail = part.launch.log_tail();
                return Err(Error::NotReady {
                    program,
                    waited,
                    cause,
                    log,
                    log_tail,
                });
            }
            sleep(READY_POLL).await;
        }
        Ok(())
    }

    fn parts_of(&self, program: Program) -> impl Iterator<Item = &Part> {
        self.parts
            .iter()
            .filter(move |part| part.launch.program == program)
    }
}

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

    fn start(&self) -> Result<(), Error> {
        let mut state = self.state();
        state.started = Some(Instant::now());
        state.child = Some(self.launch.spawn()?);
        state.restart_at = None;
        Ok(())
    }

    fn check(&self) -> Result<(), Error> {
        let mut state = self.state();
        let Some(child) = &mut state.child else {
            return Ok(());
        };
        if let Err(error) = self.launch.trim_log() {
            tracing::debug!(%error, "cannot trim {}", self.launch.log.display());
        }
        child.check(&self.launch)
    }

    fn revive(&self) {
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
