//! Finds the programs on this machine, and fetches those that are missing.

mod cache;
mod command;
mod fetch;
mod program;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io,
    path::{self, Path, PathBuf},
};

pub use self::program::Program;
use self::{cache::Cache, fetch::Sources};
use crate::{Error, KubernetesVersion, error::Doing, version::Release};

/// The first etcd whose progress notifications let the API server serve streaming lists.
const GOOD_ETCD: Release = Release(3, 5, 13);
const OLDEST_HELM: Release = Release(3, 0, 0);

/// Programs that are known to run here, all of one Kubernetes version.
#[derive(Clone, Debug)]
pub struct Binaries {
    version: KubernetesVersion,
    paths: BTreeMap<Program, PathBuf>,
}

impl Binaries {
    /// The version of the API server, and of every other part of Kubernetes here.
    pub fn version(&self) -> KubernetesVersion {
        self.version
    }

    /// Where a program is.
    pub fn path(&self, program: Program) -> Result<&Path, Error> {
        self.paths
            .get(&program)
            .map(PathBuf::as_path)
            .ok_or(Error::NotRequested(program))
    }

    /// This process's `PATH` behind the folders of kubectl and helm, for scripts that call them by
    /// name.
    pub fn search_path(&self) -> OsString {
        let mut search = OsString::new();
        let clients = self.paths.iter().filter(|(program, _)| program.is_client());
        for folder in clients.filter_map(|(_, path)| path.parent()) {
            search.push(folder);
            search.push(":");
        }
        search.push(env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()));
        search
    }
}

/// Looks for etcd, kube-apiserver and kube-controller-manager, and for other programs on request.
///
/// It looks in `KUBEBUILDER_ASSETS`, on `PATH`, and in `$XDG_CACHE_HOME/kubeveil`. What is missing
/// is fetched into that cache, with progress logged at the `info` level: through a conda client
/// where there is one, and otherwise from the official releases, checked against their checksums.
/// Any number of processes may do so at once.
#[derive(Clone, Debug)]
pub struct Finder {
    folder: Option<PathBuf>,
    version: Option<KubernetesVersion>,
    extra: Vec<Program>,
    search: Vec<PathBuf>,
    cache: Cache,
    sources: Sources,
}

impl Default for Finder {
    fn default() -> Self {
        Self::new()
    }
}

impl Finder {
    /// A finder that follows this process's environment.
    pub fn new() -> Self {
        let path: Vec<_> = env::var_os("PATH")
            .iter()
            .flat_map(env::split_paths)
            .collect();
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        Self {
            folder: None,
            version: None,
            extra: Vec::new(),
            sources: Sources::on(&path),
            search: assets
                .into_iter()
                .chain(path)
                .filter(|folder| folder != Path::new(""))
                .collect(),
            cache: Cache::of_user(),
        }
    }

    /// Takes the servers from this folder and from nowhere else. kubectl and helm are looked for
    /// there first.
    pub fn folder(mut self, folder: impl Into<Option<PathBuf>>) -> Self {
        self.folder = folder.into();
        self
    }

    /// Accepts only this version. Without one, the first API server found decides, or else the
    /// default does.
    pub fn version(mut self, version: impl Into<Option<KubernetesVersion>>) -> Self {
        self.version = version.into();
        self
    }

    /// Also finds this program.
    pub fn with(mut self, program: Program) -> Self {
        self.extra.push(program);
        self
    }

    /// Finds or fetches the programs.
    pub async fn find(self) -> Result<Binaries, Error> {
        // A runtime waits for `spawn_blocking` when it shuts down, so Ctrl-C would wait for a
        // download.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let spawned =
            std::thread::Builder::new().spawn(move || sender.send(self.find_blocking()).is_ok());
        spawned.doing(|| "start a thread".into())?;
        receiver
            .await
            .map_err(io::Error::other)
            .doing(|| "look for the control plane's programs".into())?
    }

    /// As [`find`](Self::find), for callers with no async runtime.
    pub fn find_blocking(&self) -> Result<Binaries, Error> {
        let (path, release) = self.locate(Program::ApiServer, self.version)?;
        let mut found = Binaries {
            version: release.minor(),
            paths: [(Program::ApiServer, path)].into(),
        };
        for &program in [Program::ControllerManager, Program::Etcd]
            .iter()
            .chain(&self.extra)
        {
            let (path, release) = self.locate(program, Some(found.version))?;
            if program == Program::Etcd && release < GOOD_ETCD {
                tracing::warn!(
                    "{} is etcd {release}: before {GOOD_ETCD}, streaming lists do not work and some watches start 3 s late",
                    path.display()
                );
            }
            found.paths.insert(program, path);
        }
        Ok(found)
    }

    /// Finds or fetches etcd alone, and blocks meanwhile.
    pub fn find_etcd(&self) -> Result<PathBuf, Error> {
        self.locate(Program::Etcd, None).map(|(path, _)| path)
    }

    fn locate(
        &self,
        program: Program,
        version: Option<KubernetesVersion>,
    ) -> Result<(PathBuf, Release), Error> {
        let version = version.filter(|_| program.is_kubernetes());
        let suits = |release: Release| match program {
            Program::Helm => release >= OLDEST_HELM,
            _ => version.is_none_or(|version| release.minor() == version),
        };
        let found = |folder: &Path, release| {
            let path = path::absolute(folder.join(program.name()));
            Ok((
                path.doing(|| format!("resolve {}", folder.display()))?,
                release,
            ))
        };

        if let Some(folder) = self.folder.as_ref().filter(|_| !program.is_client()) {
            let other = match program.release_in(folder) {
                Ok(release) if suits(release) => return found(folder, release),
                Ok(release) => format!("available there: {}", release.minor()),
                Err(cause) => cause,
            };
            let wanted = version.map_or(program.to_string(), |version| {
                format!("{program} {version}")
            });
            return Err(Error::NotInFolder {
                folder: folder.clone(),
                wanted,
                found: other,
            });
        }

        let package = program.package(version.unwrap_or(KubernetesVersion::DEFAULT));
        let cached = self.cache.bin(package);
        let mut old_etcd = None;
        let mut others = Vec::new();
        let folders = self.folder.iter().chain(&self.search).chain([&cached]);
        for folder in folders.filter(|folder| folder.join(program.name()).is_file()) {
            match program.release_in(folder) {
                Ok(release) if program == Program::Etcd && release < GOOD_ETCD => {
                    old_etcd.get_or_insert((folder, release));
                }
                Ok(release) if suits(release) => return found(folder, release),
                Ok(release) => others.push(format!(
                    "available in {}: {}",
                    folder.display(),
                    release.minor()
                )),
                Err(cause) => tracing::warn!("passing over a program that does not work: {cause}"),
            }
        }
        if let Some((folder, release)) = old_etcd {
            return found(folder, release);
        }

        let fetched = self.cache.fill(package, &self.sources);
        match fetched.and_then(|()| program.release_in(&cached).map_err(|cause| vec![cause])) {
            Ok(release) => found(&cached, release),
            Err(mut attempts) => {
                attempts.extend(others);
                attempts.extend(
                    self.cache
                        .describe_versions()
                        .filter(|_| program.is_kubernetes()),
                );
                Err(Error::Unavailable {
                    wanted: package.to_string(),
                    attempts,
                })
            }
        }
    }
}
