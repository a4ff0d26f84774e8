//! The folder of fetched programs. A package appears in it whole, by one rename, or not at all.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::fetch::Sources;
use crate::{lock, program::Package, version::list_versions};

const WAIT_FOR_OTHER_FETCH: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug)]
pub(super) struct Cache(pub(super) PathBuf);

impl Cache {
    pub(super) fn of_user() -> Self {
        let xdg = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        // Not the temporary folder as a last resort: another user could put programs there.
        let base = xdg.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
        Self(base.join("kubeveil"))
    }

    pub(super) fn bin(&self, package: Package) -> PathBuf {
        self.0.join(package.folder()).join("bin")
    }

    /// Fetches the package, unless another process does so first. On failure, says what each source
    /// answered.
    pub(super) fn fill(&self, package: Package, sources: &Sources) -> Result<(), Vec<String>> {
        let failed = |error| self.cannot_write(&error);
        let _lock_until_filled = self.lock()?;
        if verify(package, &self.bin(package)).is_ok() {
            return Ok(());
        }

        // A conda client whose parent was killed may still write to its folder, so never reuse one.
        let partial = self.0.join("partial");
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir_all(&partial).map_err(failed)?;
        let mut attempts = Vec::new();
        for source in sources.of(package) {
            let work = tempfile::tempdir_in(&partial).map_err(failed)?;
            let prefix = work.path().join("prefix");
            tracing::info!(
                "fetching {package} from {source} into {}; this happens once",
                self.0.display()
            );
            match source
                .install(package, &prefix)
                .and_then(|()| verify(package, &prefix.join("bin")))
            {
                Ok(()) => return replace(&self.0.join(package.folder()), &prefix).map_err(failed),
                Err(cause) => {
                    tracing::info!("{source} did not supply {package}: {cause}");
                    attempts.push(format!("{source}: {cause}"));
                }
            }
        }
        Err(attempts)
    }

    /// One lock for all packages, because conda clients share a package cache of their own.
    fn lock(&self) -> Result<fs::File, Vec<String>> {
        let failed = |error| self.cannot_write(&error);
        fs::create_dir_all(&self.0).map_err(failed)?;
        let file = self.0.join("lock");
        if let Some(lock) = lock::acquire(&file, Duration::ZERO).map_err(failed)? {
            return Ok(lock);
        }

        tracing::info!("waiting for another fetch into {}", self.0.display());
        let lock = lock::acquire(&file, WAIT_FOR_OTHER_FETCH).map_err(failed)?;
        lock.ok_or_else(|| vec![format!("another process still holds {}", file.display())])
    }

    fn cannot_write(&self, error: &io::Error) -> Vec<String> {
        vec![format!("cannot write to {}: {error}", self.0.display())]
    }

    /// Names the Kubernetes versions that are here already.
    pub(super) fn describe_versions(&self) -> Option<String> {
        let names = fs::read_dir(&self.0)
            .ok()?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let versions = names.filter_map(|name| name.strip_prefix("kubernetes-")?.parse().ok());
        let versions = list_versions(versions)?;
        Some(format!("available in {}: {versions}", self.0.display()))
    }
}

/// Checks that each program of the package runs, and is of the package's version.
fn verify(package: Package, bin: &Path) -> Result<(), String> {
    for program in package.programs() {
        let release = program.release_in(bin)?;
        if package
            .version()
            .is_some_and(|version| release.minor() != version)
        {
            return Err(format!("its {program} is version {release}"));
        }
    }
    Ok(())
}

fn replace(folder: &Path, with: &Path) -> io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::rename(with, folder)
}
