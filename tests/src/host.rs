//! The host cluster.

use std::{
    fs,
    sync::{Arc, LazyLock},
};

use kubeveil_control_plane::{Builder, ControlPlane, Program};

use crate::{Client, block_on, folder, tools};

/// A real cluster with no nodes, so its pods stay Pending. Clones are handles to the same one.
#[derive(Clone, Debug)]
pub struct Host {
    /// The cluster's admin.
    pub admin: Client,
    control_plane: Option<Arc<ControlPlane>>,
}

impl Host {
    /// The cluster that all tests of this binary share. Leave its API server running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Host> = LazyLock::new(Host::start);
        &SHARED
    }

    /// A cluster for one test alone, which ends with its last handle. It costs about ten seconds of
    /// CPU time.
    pub fn start() -> Self {
        Self::start_with(|builder| builder)
    }

    /// As [`start`](Self::start), with further settings.
    pub fn start_with(adjust: impl FnOnce(Builder) -> Builder) -> Self {
        let builder = ControlPlane::builder(tools::binaries().clone(), folder("host"))
            .flag(Program::Etcd, "--unsafe-no-fsync=true")
            // Without it, the server drops `dataSourceRef.namespace`, which has rules.
            .flag(
                Program::ApiServer,
                "--feature-gates=CrossNamespaceVolumeDataSource=true",
            );
        let control_plane =
            block_on(adjust(builder).start()).unwrap_or_else(|error| panic!("{error}"));
        let admin =
            Client::from_kubeconfig(&fs::read_to_string(control_plane.kubeconfig()).unwrap());
        Self {
            admin,
            control_plane: Some(Arc::new(control_plane)),
        }
    }

    /// A cluster that something else started.
    pub fn running(admin: Client) -> Self {
        Self {
            admin,
            control_plane: None,
        }
    }

    /// The cluster's processes and keys.
    pub fn control_plane(&self) -> &ControlPlane {
        self.control_plane
            .as_ref()
            .expect("something else started this cluster")
    }
}
