//! Why a control plane could not be found, started or kept running.

use std::{io, path::PathBuf, process::ExitStatus, time::Duration};

use crate::{KubernetesVersion, Program};

/// Why a control plane could not be found, started or kept running.
///
/// The caller, or its user, is at fault for the variants from `InvalidVersion` to `DataTooOld`, but
/// for `Unavailable`. That one and the rest are faults of the machine, or of a program on it.
///
/// Each message ends with its cause, since [`supervise`](crate::ControlPlane::supervise) and others
/// log it on one line. The variant keeps that cause, and `source` does not give it again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The text is not of the form `X.Y`.
    #[error("{0:?} is not a Kubernetes minor version; write it like 1.34")]
    InvalidVersion(String),

    /// The folder that was named does not hold what is needed. Nothing else is used in its place.
    #[error("{} has no {wanted}; {found}", folder.display())]
    NotInFolder {
        folder: PathBuf,
        wanted: String,
        found: String,
    },

    /// A program is not installed, and no source had it.
    #[error(
        "{wanted} is not installed, and could not be fetched:{}",
        list(attempts)
    )]
    Unavailable {
        wanted: String,
        attempts: Vec<String>,
    },

    /// The program was not asked of the [`Finder`](crate::Finder).
    #[error("{0} was not looked for; ask the Finder for it")]
    NotRequested(Program),

    /// Another control plane runs on the same data.
    #[error("{} is in use by another control plane; stop it, or pick another folder", .0.display())]
    DataInUse(PathBuf),

    /// The data is from a newer release, and was left as it is.
    #[error(
        "{} was written by Kubernetes {stored}, which {running} cannot read; \
         use {stored} or later",
        folder.display()
    )]
    DataTooNew {
        folder: PathBuf,
        stored: KubernetesVersion,
        running: KubernetesVersion,
    },

    /// The data is more than one release behind, and was left as it is.
    #[error(
        "{} was written by Kubernetes {stored}; \
         upgrade one minor version at a time, to {} before {running}",
        folder.display(), stored.next()
    )]
    DataTooOld {
        folder: PathBuf,
        stored: KubernetesVersion,
        running: KubernetesVersion,
    },

    /// A stored file or key is missing or cannot be understood.
    #[error("{what} is damaged: {cause}")]
    Damaged {
        what: String,
        cause: Box<dyn std::error::Error + Send + Sync>,
    },

    /// A child process ended.
    #[error("{program} ended ({status}); the end of {}:\n{log_tail}", log.display())]
    Died {
        program: Program,
        status: ExitStatus,
        log: PathBuf,
        log_tail: String,
    },

    /// A child process runs, but did not start to serve.
    #[error(
        "{program} was not ready after {waited:.0?} ({cause}); the end of {}:\n{log_tail}",
        log.display()
    )]
    NotReady {
        program: Program,
        waited: Duration,
        cause: String,
        log: PathBuf,
        log_tail: String,
    },

    /// A certificate could not be made or read.
    #[error(transparent)]
    Certificate(#[from] kubeveil_certs::Error),

    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

/// Says what was being done when an I/O error came.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, Error>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, Error> {
        self.map_err(|cause| Error::Io {
            action: action(),
            cause,
        })
    }
}

fn list(lines: &[String]) -> String {
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}
