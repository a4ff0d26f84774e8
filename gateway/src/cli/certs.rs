use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, bail};
use clap::Subcommand;
use kube::Client;
use kubeveil_certs::CertificateInfo;

use super::output;
use crate::host::record;
use crate::pki::{self, Keys};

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
    Finish,
}

impl Command {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Status(options) => status(client, options).await,
            Self::RotateCa(Step::Start { ca_dir }) => {
                let next = ca_dir.as_deref().map_or_else(pki::generate_ca, pki::files::read_ca)?;
                let start = |keys: &mut Keys| {
                    if keys.previous.is_some() {
                        bail!("a rotation is under way; end it with `kubeveil certs rotate-ca finish`");
                    }
                    if keys.signing == next {
                        bail!("that CA is in use already");
                    }
                    keys.start_rotation(next.clone())
                };
                pki::secret::update(client, start).await?;
                output::print(
                    "rotation started; hand out new kubeconfigs, then run `kubeveil certs rotate-ca finish`\n",
                )
            }
            Self::RotateCa(Step::Finish) => {
                pki::secret::update(client, Keys::finish_rotation).await?;
                output::print("rotation finished; only the new CA is trusted\n")
            }
        }
    }
}

async fn status(client: &Client, options: output::Options) -> Result<()> {
    let keys = pki::secret::load(client).await?;
    let mut rows =
        vec![row("signing CA", keys.signing.info().not_after, keys.signing.info().subject.clone())];
    for certificate in keys.trusted.certificates() {
        let info = CertificateInfo::from_der(certificate)?;
        if info != *keys.signing.info() {
            let is_previous = keys.previous.as_ref().is_some_and(|previous| *previous.info() == info);
            rows.push(row(
                if is_previous { "previous CA" } else { "trusted CA" },
                info.not_after,
                info.subject,
            ));
        }
    }
    let endpoint = record::endpoint(client).await?;
    rows.extend(endpoint.map(|endpoint| row("serving", endpoint.expires.into(), endpoint.sans.join(","))));
    let items = rows.iter().map(|[what, expires, _, names]| {
        let names: Vec<_> = if what == "serving" { names.split(',').collect() } else { vec![names] };
        serde_json::json!({"certificate": what, "expires": expires, "names": names})
    });
    let data = serde_json::json!({"items": Vec::from_iter(items), "rotating": keys.previous.is_some()});
    options.print(&data, || output::table(["CERTIFICATE", "EXPIRES", "REMAINING", "NAMES"], rows))?;
    if keys.previous.is_some() {
        eprintln!(
            "A rotation is under way. Once everyone has a new kubeconfig, run `kubeveil certs rotate-ca finish`."
        );
    }
    Ok(())
}

fn row(what: &str, expires: SystemTime, names: String) -> [String; 4] {
    let remaining =
        expires.duration_since(SystemTime::now()).map_or_else(|_| "expired".into(), output::roughly);
    [what.into(), humantime::format_rfc3339_seconds(expires).to_string(), remaining, names]
}
