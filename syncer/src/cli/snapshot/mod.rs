//! `kubeveil-syncer snapshot`: a cluster's objects and keys in one file, whichever etcd it has.

mod checked;
pub(super) mod format;
pub(super) mod objects;
mod rebind;
pub(super) mod restore;
mod save;
pub(super) mod staged;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use kubeveil_control_plane::{EtcdAccess, Finder, LoneEtcd, Program};
use tokio::time::{Instant, sleep};

pub(super) use self::checked::Checked;
use crate::{
    Error, Names,
    etcd::Etcd,
    options::{self, EtcdOptions},
    store::Store,
};

const START_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub(crate) enum Snapshot {
    /// Write the cluster's objects and keys to a file. The syncer may be running
    Save {
        /// The file to write, or - for standard output
        file: PathBuf,
        #[command(flatten)]
        cluster: ClusterFlags,
    },
    /// Replace the cluster's objects with those of a snapshot, which under another name gives a
    /// clone. Stop the syncer first, with all its replicas
    Restore {
        /// The file to read, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        cluster: ClusterFlags,
        /// Do not ask before replacing objects
        #[arg(long)]
        yes: bool,
        /// Let another cluster's snapshot replace objects that this one has
        #[arg(long)]
        clone: bool,
    },
    /// Bind a snapshot's claims to the volumes that the host has retained. Run it as the host's
    /// admin
    Rebind(rebind::Rebind),
}

impl Snapshot {
    /// It blocks on files and pipes, so it is to be the future that a runtime blocks on.
    pub(crate) async fn run(self) -> Result<(), Error> {
        match self {
            Self::Save { file, cluster } => save::run(&file, &cluster).await,
            Self::Restore {
                file,
                cluster,
                yes,
                clone,
            } => restore::run(&file, &cluster, restore::Consent { yes, clone }).await,
            Self::Rebind(rebind) => rebind.run().await,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    /// The syncer's data folder
    #[arg(long, env = "KUBEVEIL_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,
    /// The virtual cluster's name [default: that in the data folder to save, or in the snapshot to
    /// restore]
    #[arg(long, env = "KUBEVEIL_NAME", value_parser = options::cluster_name)]
    name: Option<String>,
    /// Its host namespace [default: likewise]
    #[arg(
        long,
        env = "KUBEVEIL_TARGET_NAMESPACE",
        value_name = "NAMESPACE",
        value_parser = options::dns_label
    )]
    target_namespace: Option<String>,
    /// A folder with etcd [default: found or fetched]
    #[arg(long, env = "KUBEVEIL_CONTROL_PLANE_BIN", value_name = "DIR")]
    control_plane_bin: Option<PathBuf>,
    #[command(flatten)]
    etcd: EtcdOptions,
}

impl ClusterFlags {
    /// For a cluster whose names are known.
    pub(super) fn of(
        names: &Names,
        data_dir: &Path,
        control_plane_bin: Option<&Path>,
        etcd: &EtcdOptions,
    ) -> Self {
        Self {
            data_dir: data_dir.into(),
            name: Some(names.cluster.clone()),
            target_namespace: Some(names.host_namespace.clone()),
            control_plane_bin: control_plane_bin.map(Into::into),
            etcd: etcd.clone(),
        }
    }

    /// The names in the flags, or else those in the data folder or the snapshot.
    fn names(
        &self,
        known_namespace: Option<&str>,
        known_name: Option<&str>,
    ) -> Result<Names, Error> {
        let name = self.name.as_deref().or(known_name);
        let namespace = self.target_namespace.as_deref().or(known_namespace);
        match (name, namespace) {
            (Some(name), Some(namespace)) => Ok(Names::new(name, namespace)),
            _ => Err(Error::Usage(format!(
                "no syncer has run in {}; check --data-dir, or pass --name and --target-namespace",
                self.data_dir.display()
            ))),
        }
    }

    /// Starts the data folder's etcd, if that is the store and no syncer has it running.
    async fn open(&self, store: &Store) -> Result<ObjectStore, Error> {
        if let Some(external) = store.external() {
            return Ok(ObjectStore {
                etcd: external.etcd.clone(),
                prefix: external.access.prefix.clone(),
                own: None,
            });
        }

        let program = Finder::new()
            .folder(self.control_plane_bin.clone())
            .find_alone(Program::Etcd)?;
        let own = match LoneEtcd::start(&program, &self.data_dir) {
            Err(kubeveil_control_plane::Error::DataInUse(_)) => None,
            started => Some(started?),
        };

        let access = EtcdAccess::in_folder(&self.data_dir)?;
        let mut objects = ObjectStore {
            etcd: Etcd::new(&access)?,
            prefix: access.prefix,
            own,
        };

        let started = Instant::now();
        while let Err(error) = objects.etcd.get(&objects.prefix).await {
            match &mut objects.own {
                Some(own) if started.elapsed() < START_LIMIT => own.check()?,
                _ => return Err(error),
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(objects)
    }
}

/// The API server's part of an etcd.
struct ObjectStore {
    etcd: Etcd,
    prefix: String,
    /// The data folder's etcd, if this command started it.
    own: Option<LoneEtcd>,
}
