//! Downloads from each project's own releases, checked against the SHA-256 sums published beside
//! them.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, Instant},
};

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

use crate::{
    KubernetesVersion,
    binaries::{Program, program::Package},
    version::Release,
};

const ETCD: &str = "v3.5.21";
const HELM: &str = "v3.19.0";
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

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
        let os = if OS == "macos" { "darwin" } else { OS };
        let arch = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let bin = prefix.join("bin");
        fs::create_dir_all(&bin)
            .map_err(|error| format!("cannot make {}: {error}", bin.display()))?;
        let http = Http::new();
        match package {
            Package::Server(version) | Package::Client(version) => {
                let release = self.latest_patch(&http, version)?;
                package.programs().iter().try_for_each(|&program| {
                    let url = format!("{}/v{release}/bin/{os}/{arch}/{program}", self.kubernetes);
                    let file = http.download(&url, &format!("{url}.sha256"), prefix)?;
                    save(file, program, &bin)
                        .map_err(|error| format!("cannot save {program}: {error}"))
                })
            }
            Package::Etcd => {
                let folder = format!("{}/{ETCD}", self.etcd);
                let url = format!("{folder}/etcd-{ETCD}-{os}-{arch}.tar.gz");
                unpack(
                    http.download(&url, &format!("{folder}/SHA256SUMS"), prefix)?,
                    Program::Etcd,
                    &bin,
                )
            }
            Package::Helm => {
                let url = format!("{}/helm-{HELM}-{os}-{arch}.tar.gz", self.helm);
                unpack(
                    http.download(&url, &format!("{url}.sha256sum"), prefix)?,
                    Program::Helm,
                    &bin,
                )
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

struct Http(Agent);

impl Http {
    fn new() -> Self {
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(kubeveil_certs::crypto_provider())
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(Duration::from_secs(15)))
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_per_read(Some(Duration::from_secs(60)));
        // Tests serve the releases on loopback, which must not go through the user's proxy.
        let config = if cfg!(test) {
            config.proxy(None)
        } else {
            config
        };
        Self(config.build().into())
    }

    fn text(&self, url: &str) -> Result<String, String> {
        let body = self
            .0
            .get(url)
            .call()
            .and_then(|response| response.into_body().read_to_string());
        body.map_err(|error| format!("{url}: {error}"))
    }

    /// The verified content of `url`, in a nameless file in `folder`.
    fn download(&self, url: &str, sums_url: &str, folder: &Path) -> Result<File, String> {
        let name = url.rsplit('/').next().unwrap_or(url);
        let sums = self.text(sums_url)?;
        let expected =
            checksum_of(name, &sums).ok_or_else(|| format!("{sums_url} has no sum for {name}"))?;
        let body = self
            .0
            .get(url)
            .call()
            .map_err(|error| format!("{url}: {error}"))?
            .into_body();
        let size = body.content_length();
        let (file, actual) = receive(body.into_reader(), name, size, folder)
            .map_err(|error| format!("{url}: {error}"))?;
        if !actual.eq_ignore_ascii_case(expected) {
            return Err(format!(
                "{url} has the checksum {actual}, but {expected} was published"
            ));
        }
        Ok(file)
    }
}

/// Reads a lone sum, or the lines that `sha256sum` prints.
fn checksum_of<'a>(name: &str, sums: &'a str) -> Option<&'a str> {
    sums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next()?;
        words
            .next()
            .is_none_or(|file| file.trim_start_matches('*') == name)
            .then_some(sum)
    })
}

fn receive(
    mut body: impl Read,
    name: &str,
    size: Option<u64>,
    folder: &Path,
) -> io::Result<(File, String)> {
    let mut file = tempfile::tempfile_in(folder)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    let mut received = 0;
    let mut reported = Instant::now();
    while let length @ 1.. = body.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        file.write_all(&buffer[..length])?;
        received += length;
        if reported.elapsed() >= PROGRESS_EVERY {
            let total = size
                .map(|size| format!(" of {}", size >> 20))
                .unwrap_or_default();
            tracing::info!("{name}: {}{total} MiB", received >> 20);
            reported = Instant::now();
        }
    }
    file.rewind()?;
    Ok((
        file,
        hash.finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
    ))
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
