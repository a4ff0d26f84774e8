//! Where missing programs come from.

mod conda;
mod debian;
mod download;
mod official;

use std::{
    fmt,
    path::{Path, PathBuf},
};

pub(super) use self::official::Releases;
use crate::program::Package;

/// The sources that this machine can use.
#[derive(Clone, Debug)]
pub(super) struct Sources {
    pub(super) conda: Option<PathBuf>,
    pub(super) debian: bool,
    pub(super) releases: Releases,
}

impl Sources {
    pub(super) fn on(path: &[PathBuf]) -> Self {
        let find = |name: &str| {
            path.iter()
                .map(|folder| folder.join(name))
                .find(|file| file.is_file())
        };
        Self {
            conda: ["micromamba", "mamba", "conda"].into_iter().find_map(find),
            debian: find("apt-get").is_some() && Path::new(debian::KEYRING).is_file(),
            releases: Releases::default(),
        }
    }

    /// The sources to try for a package, best first.
    pub(super) fn of(&self, package: Package) -> Vec<Source<'_>> {
        let conda = self.conda.as_deref().map(Source::Conda);
        let official = Some(Source::Official(&self.releases));
        let order = match package {
            // conda-forge's etcd is too old for streaming lists, so it is the last resort.
            Package::Etcd => [self.debian.then_some(Source::Debian), official, conda],
            _ => [conda, official, None],
        };
        order.into_iter().flatten().collect()
    }
}

pub(super) enum Source<'a> {
    Conda(&'a Path),
    Debian,
    Official(&'a Releases),
}

impl Source<'_> {
    /// Puts the package's programs into `prefix/bin`. `prefix` does not exist yet.
    pub(super) fn install(&self, package: Package, prefix: &Path) -> Result<(), String> {
        match self {
            Self::Conda(client) => conda::install(client, package, prefix),
            Self::Debian => debian::install_etcd(prefix),
            Self::Official(releases) => releases.install(package, prefix),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Conda(_) => "conda-forge",
            Self::Debian => "Debian 13",
            Self::Official(_) => "the official releases",
        })
    }
}
