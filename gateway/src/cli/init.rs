//! `kubeveil init`: installs or upgrades what the gateway needs on the host.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::BoolishValueParser;
use kubeveil_certs::CertificateAuthority;

use super::{HostArgs, output, upgrade, values};
use crate::host::{self, Client, record};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::host_rules::HostRules;
use crate::pki;
use crate::serve::ConfigSource;

#[derive(Args)]
pub(super) struct Init {
    /// Print the manifests and change nothing. It needs no host
    #[arg(long, env = "KUBEVEIL_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// The configuration file to install for [default: what `serve` has last run with]
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Sign with the CA in this folder (tls.crt and tls.key) instead of a generated one
    #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
    ca_dir: Option<PathBuf>,
    /// If a later release has installed, change nothing and succeed, as an init container should
    #[arg(long, env = "KUBEVEIL_KEEP_NEWER", value_parser = BoolishValueParser::new())]
    keep_newer: bool,
    /// Upgrade though safer defaults cut off or refuse what tenants use. Without it, init lists
    /// that and stops
    #[arg(long, env = "KUBEVEIL_ACCEPT_NEW_DEFAULTS", value_parser = BoolishValueParser::new())]
    accept_new_defaults: bool,
    /// How long to wait for an object that must be gone before it is made again
    #[arg(
        long,
        env = "KUBEVEIL_TIMEOUT",
        default_value = "2m",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    timeout: Duration,
}

impl Init {
    pub(super) async fn run(self, host: HostArgs) -> Result<()> {
        let ca = self
            .ca_dir
            .as_deref()
            .map(CertificateAuthority::from_folder)
            .transpose()?;
        let rules = HostRules::from(&*ConfigSource::open(self.config.as_deref())?.current());
        if self.dry_run {
            return print_manifests(&rules);
        }

        let client = host.connect().await?.client;
        let recorded = if self.config.is_none() {
            record::rules(&client).await?
        } else {
            None
        };
        let rules = recorded.unwrap_or(rules);

        upgrade::prepare(&client, &rules, self.accept_new_defaults).await?;
        match host::install(&client, &rules, self.timeout).await? {
            Err(_) if self.keep_newer => {
                return output::print(
                    "a later release of kubeveil is installed, and stays as it is\n",
                );
            }
            installed => installed?,
        }
        ensure_ca(&client, ca).await?;
        output::print("kubeveil is installed; next, run `kubeveil serve`\n")
    }
}

fn print_manifests(rules: &HostRules) -> Result<()> {
    let manifests = host::all_manifests(rules)?;
    let documents: Vec<_> = manifests.iter().map(output::yaml).collect::<Result<_>>()?;
    output::print(documents.join("---\n"))?;
    eprintln!(
        "Without --dry-run, init also makes the Secret kubeveil-ca and the ConfigMap \
         kubeveil-gateway in {SYSTEM_NAMESPACE}."
    );
    Ok(())
}

/// Stores `ca`, or a generated one, unless the host has a CA already.
pub(super) async fn ensure_ca(client: &Client, ca: Option<CertificateAuthority>) -> Result<()> {
    let keys = pki::secret::create(client, ca.clone()).await?;
    if ca.is_some_and(|ca| !keys.cas.trusts(&ca)) {
        bail!(
            "the host has another CA already; change it with `kubeveil certs rotate-ca start \
             --ca-dir DIR`"
        );
    }
    Ok(())
}
