//! Downloads a file, and checks it against its published SHA-256 sum.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Http(Agent);

impl Http {
    pub(super) fn new() -> Self {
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

    pub(super) fn text(&self, url: &str) -> Result<String, String> {
        let body = self
            .0
            .get(url)
            .call()
            .and_then(|response| response.into_body().read_to_string());
        body.map_err(|error| format!("{url}: {error}"))
    }

    /// The verified content of `url`, in a nameless file in `folder`.
    pub(super) fn download(
        &self,
        url: &str,
        sums_url: &str,
        folder: &Path,
    ) -> Result<File, String> {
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

/// Saves a body in a nameless file while it logs the progress, and returns its SHA-256 sum too.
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
    let sum = hash.finalize();
    let hex = sum.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok((file, hex))
}
