//! Finds the programs on this machine, and fetches those that are missing.

mod cache;
mod fetch;
#[cfg(test)]
mod tests;
mod wanted;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io,
    path::{self, Path, PathBuf},
};

use self::{
    cache::Cache,
    fetch::Sources,
    wanted::{GOOD_ETCD, Wanted},
};
use crate::{Error, KubernetesVersion, Program, error::Doing, version::Release};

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
                    "{} is etcd {release}: before {GOOD_ETCD}, streaming lists do not work \
                     and some watches start 3 s late",
                    path.display()
                );
            }
            found.paths.insert(program, path);
        }
        Ok(found)
    }

    /// Finds or fetches one program, of any version, and blocks meanwhile.
    pub fn find_alone(&self, program: Program) -> Result<PathBuf, Error> {
        self.locate(program, None).map(|(path, _)| path)
    }

    /// Looks in the folder that was named, or else on the machine, and fetches as a last resort.
    fn locate(
        &self,
        program: Program,
        version: Option<KubernetesVersion>,
    ) -> Result<(PathBuf, Release), Error> {
        let wanted = Wanted {
            program,
            version: version.filter(|_| program.is_kubernetes()),
        };
        let (folder, release) = match &self.folder {
            Some(folder) if !program.is_client() => (folder.clone(), wanted.require_in(folder)?),
            _ => self.search_or_fetch(wanted)?,
        };

        let path = path::absolute(folder.join(program.name()))
            .doing(|| format!("resolve {}", folder.display()))?;
        Ok((path, release))
    }

    /// The folder that has the program, and the program's release.
    fn search_or_fetch(&self, wanted: Wanted) -> Result<(PathBuf, Release), Error> {
        let program = wanted.program;
        let package = program.package(wanted.version.unwrap_or(KubernetesVersion::DEFAULT));
        let cached = self.cache.bin(package);
        let folders = self.folder.iter().chain(&self.search).chain([&cached]);
        let other_versions = match wanted.search(folders) {
            Ok(found) => return Ok(found),
            Err(other_versions) => other_versions,
        };

        let fetched = self.cache.fill(package, &self.sources);
        let mut attempts =
            match fetched.and_then(|()| program.release_in(&cached).map_err(|cause| vec![cause])) {
                Ok(release) => return Ok((cached, release)),
                Err(attempts) => attempts,
            };
        attempts.extend(other_versions);
        if program.is_kubernetes() {
            attempts.extend(self.cache.describe_versions());
        }

        Err(Error::Unavailable {
            wanted: package.to_string(),
            attempts,
        })
    }
}
