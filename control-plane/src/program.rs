//! The programs, and the packages that they come in.

use std::{fmt, path::Path, process::Command, time::Duration};

use crate::{KubernetesVersion, command, version::Release};

/// A program that can be found or fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Program {
    /// `etcd`
    Etcd,
    /// `kube-apiserver`
    ApiServer,
    /// `kube-controller-manager`
    ControllerManager,
    /// `kube-scheduler`
    Scheduler,
    /// `kubectl`
    Kubectl,
    /// `helm`
    Helm,
}

impl Program {
    /// The name of its file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
        }
    }

    pub(crate) fn is_client(self) -> bool {
        matches!(self, Self::Kubectl | Self::Helm)
    }

    pub(crate) fn is_kubernetes(self) -> bool {
        !matches!(self, Self::Etcd | Self::Helm)
    }

    pub(crate) fn package(self, version: KubernetesVersion) -> Package {
        match self {
            Self::Etcd => Package::Etcd,
            Self::Helm => Package::Helm,
            Self::Kubectl => Package::Client(version),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler => Package::Server(version),
        }
    }

    /// Asks the program in `folder` for its version, which also shows that it runs on this machine.
    pub(crate) fn release_in(self, folder: &Path) -> Result<Release, String> {
        let mut command = Command::new(folder.join(self.name()));
        match self {
            Self::Kubectl => command.args(["version", "--client"]),
            Self::Helm => command.args(["version", "--short"]),
            _ => command.arg("--version"),
        };
        let output = command::output(&mut command, Duration::from_secs(60))?;
        Release::find_in(&output).ok_or_else(|| format!("{self} printed no version"))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Programs that are fetched and cached together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Package {
    Server(KubernetesVersion),
    Client(KubernetesVersion),
    Etcd,
    Helm,
}

impl Package {
    pub(crate) fn programs(self) -> &'static [Program] {
        match self {
            Self::Server(_) => &[
                Program::ApiServer,
                Program::ControllerManager,
                Program::Scheduler,
            ],
            Self::Client(_) => &[Program::Kubectl],
            Self::Etcd => &[Program::Etcd],
            Self::Helm => &[Program::Helm],
        }
    }

    pub(crate) fn version(self) -> Option<KubernetesVersion> {
        match self {
            Self::Server(version) | Self::Client(version) => Some(version),
            Self::Etcd | Self::Helm => None,
        }
    }

    /// Its folder's name in the cache.
    pub(crate) fn folder(self) -> String {
        self.to_string().to_lowercase().replace(' ', "-")
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(version) => write!(f, "Kubernetes {version}"),
            Self::Client(version) => write!(f, "kubectl {version}"),
            Self::Etcd => f.write_str("etcd"),
            Self::Helm => f.write_str("helm"),
        }
    }
}
