//! Which releases of a program will do, and where on the machine there is one.

use std::path::{Path, PathBuf};

use crate::{Error, KubernetesVersion, Program, version::Release};

/// The first etcd whose progress notifications let the API server serve streaming lists.
pub(super) const GOOD_ETCD: Release = Release(3, 5, 13);
const OLDEST_HELM: Release = Release(3, 0, 0);

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) program: Program,
    /// `None` if any version will do.
    pub(super) version: Option<KubernetesVersion>,
}

impl Wanted {
    /// The release in `folder`, or an error that says what is there instead.
    pub(super) fn require_in(self, folder: &Path) -> Result<Release, Error> {
        let program = self.program;
        let found = match program.release_in(folder) {
            Ok(release) if self.accepts(release) => return Ok(release),
            Ok(release) => format!("available there: {}", release.minor()),
            Err(cause) => cause,
        };

        let wanted = match self.version {
            Some(version) => format!("{program} {version}"),
            None => program.to_string(),
        };

        Err(Error::NotInFolder {
            folder: folder.to_owned(),
            wanted,
            found,
        })
    }

    /// The first of `folders` with a release that will do, or else a line for each other release.
    pub(super) fn search<'a>(
        self,
        folders: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<(PathBuf, Release), Vec<String>> {
        let program = self.program;
        let mut old_etcd = None;
        let mut others = Vec::new();
        for folder in folders.filter(|folder| folder.join(program.name()).is_file()) {
            match program.release_in(folder) {
                // An old etcd works, so it is used if no later folder has a good one.
                Ok(release) if program == Program::Etcd && release < GOOD_ETCD => {
                    old_etcd.get_or_insert((folder.clone(), release));
                }
                Ok(release) if self.accepts(release) => return Ok((folder.clone(), release)),
                Ok(release) => {
                    let version = release.minor();
                    others.push(format!("available in {}: {version}", folder.display()));
                }
                Err(cause) => tracing::warn!("passing over a program that does not work: {cause}"),
            }
        }
        old_etcd.ok_or(others)
    }

    fn accepts(self, release: Release) -> bool {
        match self.program {
            Program::Helm => release >= OLDEST_HELM,
            _ => self
                .version
                .is_none_or(|version| release.minor() == version),
        }
    }
}
