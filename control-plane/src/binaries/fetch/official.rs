//! Downloads from each project's own releases, checked against the SHA-256 sums published beside
//! them.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use flate2::read::GzDecoder;

use super::download::Http;
use crate::{
    KubernetesVersion,
    program::{Package, Program},
    version::Release,
};

const ETCD: &str = "v3.5.21";
const HELM: &str = "v3.19.0";

/// The base URLs of the releases.
#[derive(Clone, Debug)]
pub(in crate::binaries) struct Releases {
    pub(in crate::binaries) kubernetes: String,
    pub(in crate::binaries) etcd: String,
    pub(in crate::binaries) helm: String,
}

impl Default for Releases {
    fn default() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm: "https://get.helm.sh".into(),
        }
    }
}

impl Releases {
    pub(super) fn install(&self, package: Package, prefix: &Path) -> Result<(), String> {
        let (os, arch) = go_platform();
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)
            .map_err(|error| format!("cannot make {}: {error}", bin.display()))?;
        let http = Http::new();
        match package {
            Package::Server(version) | Package::Client(version) => {
                let release = self.latest_patch(&http, version)?;
                for &program in package.programs() {
                    let url = format!("{}/v{release}/bin/{os}/{arch}/{program}", self.kubernetes);
                    let file = http.download(&url, &format!("{url}.sha256"), prefix)?;
                    save(file, program, &bin)
                        .map_err(|error| format!("cannot save {program}: {error}"))?;
                }
                Ok(())
            }
            Package::Etcd => {
                let folder = format!("{}/{ETCD}", self.etcd);
                let url = format!("{folder}/etcd-{ETCD}-{os}-{arch}.tar.gz");
                let archive = http.download(&url, &format!("{folder}/SHA256SUMS"), prefix)?;
                unpack(archive, Program::Etcd, &bin)
            }
            Package::Helm => {
                let url = format!("{}/helm-{HELM}-{os}-{arch}.tar.gz", self.helm);
                let archive = http.download(&url, &format!("{url}.sha256sum"), prefix)?;
                unpack(archive, Program::Helm, &bin)
            }
        }
    }

    fn latest_patch(&self, http: &Http, version: KubernetesVersion) -> Result<Release, String> {
        let url = format!("{}/stable-{version}.txt", self.kubernetes);
        let release =
            Release::find_in(&http.text(&url)?).filter(|release| release.minor() == version);
        release.ok_or_else(|| format!("{url} names no release of {version}"))
    }
}

/// Takes one file out of an archive. The archive's own paths never choose where anything is
/// written.
fn unpack(archive: File, program: Program, bin: &Path) -> Result<(), String> {
    let extract = || {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            if entry.header().entry_type().is_file() && entry.path()?.ends_with(program.name()) {
                return save(entry, program, bin);
            }
        }
        Err(io::Error::other("it is not in the archive"))
    };
    extract().map_err(|error| format!("cannot unpack {program}: {error}"))
}

fn save(mut content: impl Read, program: Program, bin: &Path) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(bin.join(program.name()))?;
    io::copy(&mut content, &mut file)?;
    file.sync_all()
}

/// This machine's system and processor under Go's names, which the releases use.
fn go_platform() -> (&'static str, &'static str) {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (os, arch)
}
