//! The certificates with which the proxy reaches the upstream, from files or from an exec plugin.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::ExecConfig;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use crate::Error;
use crate::error::BoxError;

pub(super) const FILE_INTERVAL: Duration = Duration::from_secs(10);
pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(1);
pub(super) const PLUGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// For a plugin's certificate that names no expiry.
const PLUGIN_INTERVAL: Duration = Duration::from_secs(3600);

/// The certificates as they were at one moment, as PEM.
#[derive(Clone)]
pub(super) struct TlsFiles {
    /// Only where the authorities are a file that can change, as in a pod.
    pub(super) authorities: Option<Vec<u8>>,
    pub(super) certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
    good_for: Duration,
}

impl TlsFiles {
    /// Reads the certificates. An exec plugin that gave no token must give a certificate.
    pub(super) async fn read(config: &kube::Config, has_no_token: bool) -> Result<Self, Error> {
        let authorities = data_or_file(None, config.root_cert_file.as_deref()).await?;
        let user = &config.auth_info;
        if let Some(plugin) = user.exec.as_ref().filter(|_| has_no_token) {
            return Self::from_plugin(plugin, authorities).await;
        }

        let certificate_path = user.client_certificate.as_deref().map(Path::new);
        let certificate =
            data_or_file(user.client_certificate_data.as_deref(), certificate_path).await?;
        let key_data = user
            .client_key_data
            .as_ref()
            .map(ExposeSecret::expose_secret);
        let key = data_or_file(key_data, user.client_key.as_deref().map(Path::new)).await?;
        if certificate.is_some() != key.is_some() {
            return Err(Error::kubeconfig(
                "its user",
                "a client certificate and its key must be given together",
            ));
        }

        Ok(Self {
            authorities,
            certificate_and_key: certificate.zip(key),
            good_for: FILE_INTERVAL,
        })
    }

    async fn from_plugin(plugin: &ExecConfig, authorities: Option<Vec<u8>>) -> Result<Self, Error> {
        let output = timeout(PLUGIN_TIMEOUT, run_plugin(plugin))
            .await
            .unwrap_or_else(|_| Err("no answer within 60 s".into()))
            .map_err(|cause| Error::kubeconfig("its exec plugin", cause))?;
        let good_for = output.good_for();
        let certificate = output.client_certificate_data.into();
        let key = output.client_key_data.into();
        Ok(Self {
            authorities,
            certificate_and_key: Some((certificate, key)),
            good_for,
        })
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.authorities == other.authorities
            && self.certificate_and_key == other.certificate_and_key
    }

    pub(super) fn check_at(&self) -> Instant {
        Instant::now() + self.good_for
    }
}

async fn data_or_file(base64: Option<&str>, path: Option<&Path>) -> Result<Option<Vec<u8>>, Error> {
    match (base64.filter(|data| !data.is_empty()), path) {
        (Some(data), _) => {
            let decoded = STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
            // The decoder's own error would quote a byte of the key.
            decoded
                .map(Some)
                .map_err(|_| Error::kubeconfig("its client certificate or key", "not base64"))
        }
        (None, Some(path)) => tokio::fs::read(path)
            .await
            .map(Some)
            .map_err(|cause| Error::kubeconfig(&path.to_string_lossy(), cause)),
        (None, None) => Ok(None),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginCertificate {
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<String>,
}

impl PluginCertificate {
    /// Two thirds of the time that is left.
    fn good_for(&self) -> Duration {
        let expiry = self
            .expiration_timestamp
            .as_ref()
            .and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let left = expiry.map(|expiry| {
            SystemTime::from(expiry)
                .duration_since(SystemTime::now())
                .unwrap_or_default()
        });
        left.map_or(PLUGIN_INTERVAL, |left| (left * 2 / 3).max(RETRY_INTERVAL))
    }
}

async fn run_plugin(plugin: &ExecConfig) -> Result<PluginCertificate, BoxError> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: PluginCertificate,
    }

    let output = plugin_command(plugin)?.output().await?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{}: {}", output.status, complaint.trim()).into());
    }

    // serde's message could quote the key.
    let credential = serde_json::from_slice::<ExecCredential>(&output.stdout);
    Ok(credential
        .map_err(|_| "it printed neither a token nor a certificate and key")?
        .status)
}

/// The plugin's command, with what the exec credential protocol tells it through the environment.
fn plugin_command(plugin: &ExecConfig) -> Result<Command, BoxError> {
    let cluster = plugin
        .cluster
        .as_ref()
        .filter(|_| plugin.provide_cluster_info);
    let info = serde_json::json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": false, "cluster": cluster},
    });

    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| entry.get("name").zip(entry.get("value")));

    let mut command = Command::new(plugin.command.as_deref().ok_or("it has no command")?);
    command
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    Ok(command)
}
