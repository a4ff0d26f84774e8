use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, bail};
use clap::Subcommand;
use clap::builder::BoolishValueParser;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kubeveil_certs::{Authorities, CertificateAuthority};

use super::output;
use crate::admission::POD_CA_ANNOTATION;
use crate::host::{call, record};
use crate::pki;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the CAs and the serving certificate, with their names and expiry
    Status(output::Options),
    /// Replace the CA in two steps, with an overlap in which old and new kubeconfigs both work
    #[command(subcommand)]
    RotateCa(Step),
}

#[derive(Subcommand)]
pub(super) enum Step {
    /// Issue kubeconfigs from a new CA, and keep accepting the old one
    Start {
        /// Use the CA in this folder (tls.crt and tls.key) instead of a generated one
        #[arg(long, env = "KUBEVEIL_CA_DIR", value_name = "DIR")]
        ca_dir: Option<PathBuf>,
    },
    /// Drop the old CA. Kubeconfigs from before `start` stop working
    Finish {
        /// Even if tenants' pods from before `start` still run, which then cannot reach the API
        #[arg(long, env = "KUBEVEIL_FORCE", value_parser = BoolishValueParser::new())]
        force: bool,
    },
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Status(options) => status(client, options).await,
            Self::RotateCa(Step::Start { ca_dir }) => {
                let next = ca_dir
                    .as_deref()
                    .map_or_else(pki::generate_ca, CertificateAuthority::from_folder)?;
                pki::secret::update(client, |cas| cas.start_rotation(next.clone())).await?;
                output::print(
                    "rotation started; hand out new kubeconfigs, then run `kubeveil certs rotate-ca finish`\n",
                )
            }
            Self::RotateCa(Step::Finish { force }) => {
                if !force {
                    refuse_while_pods_need_the_old_ca(client).await?;
                }
                pki::secret::update(client, Authorities::finish_rotation).await?;
                output::print("rotation finished; only the new CA is trusted\n")
            }
        }
    }
}

/// Many clients read their CA once, so a new one in the file would not be enough.
async fn refuse_while_pods_need_the_old_ca(client: &Client) -> Result<()> {
    let cas = pki::secret::load(client).await?.cas;
    let Some(old) = cas.previous() else {
        return Ok(());
    };
    let (old, new) = (old.certificate_pem(), cas.signing().certificate_pem());
    let api = Api::<Pod>::all(client.clone());
    let mut params = ListParams::default()
        .fields("status.phase!=Succeeded,status.phase!=Failed")
        .limit(500);
    loop {
        let page = call("list pods", api.list_metadata(&params)).await?;
        let lacks_it = |trust: &String| trust.contains(&old) && !trust.contains(&new);
        if let Some(pod) = page.iter().find(|pod| {
            pod.annotations()
                .get(POD_CA_ANNOTATION)
                .is_some_and(lacks_it)
        }) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            bail!(
                "pods from before the rotation, such as {namespace}/{name}, trust only the old CA; replace them, or give --force"
            );
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

async fn status(client: &Client, options: output::Options) -> Result<()> {
    let keys = pki::secret::load(client).await?;
    let cas = keys.cas.describe()?.into_iter();
    let mut rows: Vec<_> = cas
        .map(|(part, info)| row(part, info.not_after, info.subject))
        .collect();
    let endpoint = record::endpoint(client).await?;
    rows.extend(
        endpoint.map(|endpoint| row("serving", endpoint.expires.into(), endpoint.sans.join(","))),
    );
    let items = rows.iter().map(|[what, expires, _, names]| {
        let names: Vec<_> = if what == "serving" {
            names.split(',').collect()
        } else {
            vec![names]
        };
        serde_json::json!({"certificate": what, "expires": expires, "names": names})
    });
    let data = serde_json::json!({"items": Vec::from_iter(items), "rotating": keys.cas.previous().is_some()});
    options.print(&data, || {
        output::table(["CERTIFICATE", "EXPIRES", "REMAINING", "NAMES"], rows)
    })?;
    if keys.cas.previous().is_some() {
        eprintln!(
            "A rotation is under way. Once everyone has a new kubeconfig, run `kubeveil certs rotate-ca finish`."
        );
    }
    Ok(())
}

fn row(what: &str, expires: SystemTime, names: String) -> [String; 4] {
    let remaining = expires
        .duration_since(SystemTime::now())
        .map_or_else(|_| "expired".into(), output::roughly);
    [
        what.into(),
        humantime::format_rfc3339_seconds(expires).to_string(),
        remaining,
        names,
    ]
}
