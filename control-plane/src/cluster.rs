//! The running control plane.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{Binaries, Error, Pki, Program, data::DataDir, flags::Ports, part::Part, probe::Probe};

const READY_POLL: Duration = Duration::from_millis(100);
const HEALTH_POLL: Duration = Duration::from_millis(250);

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

        // The controller-manager reads the CAs for pods only when it starts.
        self.parts_of(Program::ControllerManager)
            .try_for_each(Part::restart)
    }

    /// The programs that it was started with.
    pub fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    /// The process id of a part, unless it is stopped.
    pub fn process_id(&self, program: Program) -> Option<u32> {
        self.parts_of(program).find_map(Part::process_id)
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
            for part in &self.parts {
                part.revive();
            }
            sleep(HEALTH_POLL).await;
        }
    }

    /// Kills the API server, as a crash would. It stays down until
    /// [`restart_api_server`](Self::restart_api_server).
    pub fn stop_api_server(&self) {
        for part in self.parts_of(Program::ApiServer) {
            part.stop();
        }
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
        // A namespace can take pods once the controller-manager has made its service account.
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
                return Err(part.not_ready(waited, cause));
            }
            sleep(READY_POLL).await;
        }
        Ok(())
    }

    fn parts_of(&self, program: Program) -> impl Iterator<Item = &Part> {
        self.parts
            .iter()
            .filter(move |part| part.program() == program)
    }
}
