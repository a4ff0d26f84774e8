//! The syncer's error.

use std::{path::PathBuf, time::Duration};

use kubeveil_plugin::BoxError;

/// Why the syncer could not start, or had to stop.
///
/// The variants are sorted by what is at fault: the flags, the host, the stored data, or a step
/// whose cause says more. Each message is whole, and includes that of its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    // The flags are at fault.
    /// The options contradict each other.
    #[error("{0}")]
    Usage(String),

    // The host is at fault.
    /// The host's Pod Security level is all that keeps a tenant off the nodes, and it is too low.
    #[error(
        "the host would admit a privileged pod in {namespace}, so the tenant could take over a \
         node. Run\n  \
         kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=baseline\n\
         or pass --allow-privileged-host if you trust the tenant with the host"
    )]
    #[non_exhaustive]
    PrivilegedHost { namespace: String },

    /// The host refused a privileged pod, but perhaps not for being privileged.
    #[error(
        "the check whether the host would admit a privileged pod in {namespace} was inconclusive: \
         it refuses an unprivileged one too ({cause}). Run\n  \
         kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=baseline\n\
         or pass --allow-privileged-host if you know that another policy keeps such pods out"
    )]
    #[non_exhaustive]
    InconclusiveHost {
        namespace: String,
        #[source]
        cause: BoxError,
    },

    /// The Service that owns every host object went away.
    #[error(
        "the host Service {0} was deleted, and with it the pods of this virtual cluster. Its \
         claims stay; start it again"
    )]
    ServiceDeleted(String),

    // The stored data is at fault, or does not belong with this host.
    /// The data folder was made under another name or host namespace.
    #[error(
        "the data folder belongs to the virtual cluster {stored:?}, not {asked:?}. Check \
         --target-namespace, --name and --data-dir. To move the cluster and its keys on purpose, \
         delete {}",
        file.display()
    )]
    #[non_exhaustive]
    ForeignData {
        file: PathBuf,
        stored: String,
        asked: String,
    },

    /// The external etcd has another virtual cluster under this prefix.
    #[error(
        "{prefix} in etcd belongs to the virtual cluster {stored:?}, not {asked:?}. Check \
         --target-namespace, --name and --etcd-prefix"
    )]
    #[non_exhaustive]
    ForeignPrefix {
        prefix: String,
        stored: String,
        asked: String,
    },

    /// A restore was asked for while the data is in use.
    #[error("{0} is in use; stop the syncer, with all its replicas, before a restore")]
    InUse(String),

    /// The data is a part of a snapshot.
    #[error(
        "the restore of a snapshot has not finished; unless it still runs, run `snapshot restore` \
         again"
    )]
    UnfinishedRestore,

    /// The host has storage that the restored snapshot does not know.
    #[error(
        "the host has {count} claims and volumes that the restored snapshot does not know, such \
         as {example}. Restore a later one, or save what you need of those and start once with \
         --discard-host-objects to have them deleted"
    )]
    #[non_exhaustive]
    NewerStorage { count: usize, example: String },

    /// The restored snapshot has bound claims that the host has lost.
    #[error(
        "the restored snapshot has {count} bound claims that the host does not have, such as \
         {example}. If their volumes were retained, run `kubeveil-syncer snapshot rebind FILE` as \
         the host's admin. Start once with --discard-virtual-objects to have the rest deleted"
    )]
    #[non_exhaustive]
    LostClaims { count: usize, example: String },

    /// The host has seen a later state of the data folder.
    #[error(
        "the data folder is an older copy of the one that this virtual cluster last ran with. \
         Start with the newest, or pass --discard-host-objects to have all that was made since \
         deleted on the host, claims included"
    )]
    OutdatedData,

    /// The host has objects of this virtual cluster that its data knows nothing of.
    #[error(
        "the host has {count} objects of the virtual cluster {name}, such as {example}, but the \
         data folder is new or from another cluster. Start with the right --data-dir, or pass \
         --discard-host-objects to have them deleted"
    )]
    #[non_exhaustive]
    UnknownHostObjects {
        name: String,
        count: usize,
        example: String,
    },

    /// The data has pods or claims that were on a host, but not in this namespace under this name.
    #[error(
        "the data folder has {count} running pods and bound claims, such as {example}, but the \
         host namespace has none of them. Check --name, --target-namespace and the kubeconfig, or \
         pass --discard-virtual-objects to have them deleted"
    )]
    #[non_exhaustive]
    UnknownVirtualObjects { count: usize, example: String },

    // A step failed, and its cause says who is at fault.
    /// Something did not happen in time.
    #[error("gave up after {limit:?} of waiting for {what}")]
    #[non_exhaustive]
    Timeout { what: String, limit: Duration },

    /// A step failed.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Failed {
        action: String,
        #[source]
        cause: BoxError,
    },

    /// There is no way to the host cluster.
    #[doc(hidden)]
    #[error(transparent)]
    HostConfig(#[from] kubeveil_program::HostConfigError),

    /// The virtual control plane could not be started.
    #[doc(hidden)]
    #[error(transparent)]
    ControlPlane(#[from] kubeveil_control_plane::Error),

    /// A certificate could not be made or stored.
    #[error(transparent)]
    Certificate(#[from] kubeveil_certs::Error),
}

impl Error {
    pub(crate) fn failed(action: impl Into<String>, cause: impl Into<BoxError>) -> Self {
        Self::Failed {
            action: action.into(),
            cause: cause.into(),
        }
    }
}

/// Says what was being done when an error came.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: Into<BoxError>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error::failed(action, cause))
    }
}
