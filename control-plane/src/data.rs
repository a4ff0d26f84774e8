//! The data folder: `etcd/`, `pki/`, `logs/`, `admin.kubeconfig`, `etcd-url`, and `version`, the
//! newest Kubernetes to write it.

use std::{
    fs::{DirBuilder, File},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use crate::{Error, KubernetesVersion, error::Doing, lock};

/// A data folder that no other control plane uses.
#[derive(Debug)]
pub(crate) struct DataDir {
    root: PathBuf,
    _lock: File,
}

impl DataDir {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let root = path::absolute(folder).doing(|| format!("resolve {}", folder.display()))?;
        make_private(&root)?;
        // A control plane that has just been killed may take a moment to release the lock.
        let lock = lock::acquire(&root.join("lock"), Duration::from_secs(2));
        let lock = lock
            .doing(|| format!("lock {}", root.display()))?
            .ok_or_else(|| Error::DataInUse(root.clone()))?;
        for name in ["pki", "logs"] {
            make_private(&root.join(name))?;
        }
        Ok(Self { root, _lock: lock })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn check_version(&self, running: KubernetesVersion) -> Result<(), Error> {
        KubernetesVersion::stored_in(&self.root)?
            .map_or(Ok(()), |stored| running.may_follow(stored, &self.root))
    }

    /// To be called before that version's API server first runs.
    pub(crate) fn record_version(&self, version: KubernetesVersion) -> Result<(), Error> {
        Ok(kubeveil_certs::write_private(
            self.root.join("version"),
            format!("{version}\n"),
        )?)
    }
}

fn make_private(folder: &Path) -> Result<(), Error> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .doing(|| format!("make {}", folder.display()))
}

// Here and not beside the type, since `Error` names versions and `version` must not import it.
impl FromStr for KubernetesVersion {
    type Err = Error;

    /// Reads `1.34` or `v1.34`. A patch number is refused, since it would not be honoured.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).ok_or_else(|| Error::InvalidVersion(text.to_owned()))
    }
}

impl KubernetesVersion {
    /// Fails unless this version may run on data that `stored` wrote. The error names `place`.
    pub fn may_follow(self, stored: Self, place: &Path) -> Result<(), Error> {
        let folder = place.to_owned();
        let running = self;
        if stored > running {
            Err(Error::DataTooNew {
                folder,
                stored,
                running,
            })
        } else if stored.next() < running {
            Err(Error::DataTooOld {
                folder,
                stored,
                running,
            })
        } else {
            Ok(())
        }
    }

    /// The version that the control plane in this data folder last ran, if one has.
    pub fn stored_in(data_dir: &Path) -> Result<Option<Self>, Error> {
        let path = data_dir.join("version");
        match kubeveil_certs::read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => {
                let version = read.doing(|| format!("read {}", path.display()))?.parse();
                version.map(Some).map_err(|error: Error| Error::Damaged {
                    what: path.display().to_string(),
                    cause: error.into(),
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_moves_forward_by_one_minor_version_at_most() {
        let folder = tempfile::tempdir().unwrap();
        let data = DataDir::open(folder.path()).unwrap();
        let open = |minor| data.check_version(KubernetesVersion::new(1, minor));
        data.record_version(KubernetesVersion::new(1, 32)).unwrap();
        assert!(matches!(open(31), Err(Error::DataTooNew { .. })));
        assert!(
            open(34)
                .unwrap_err()
                .to_string()
                .ends_with("to 1.33 before 1.34")
        );
        open(32).unwrap();
        open(33).unwrap();
    }

    #[test]
    fn the_version_file_may_have_a_byte_order_mark_and_crlf() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("version"), "\u{feff}1.34\r\n").unwrap();
        let stored = KubernetesVersion::stored_in(folder.path()).unwrap();
        assert_eq!(stored, Some(KubernetesVersion::new(1, 34)));
    }
}
