//! `kubeveil doctor`. It changes nothing.

mod configuration;
mod crds;
mod endpoint;
mod installation;
mod rights;

use anyhow::{Result, ensure};
use clap::Args;
use kubeveil_controller::Key;
use serde::Serialize;
use serde_json::json;

use super::values::ServerUrl;
use super::{HostArgs, output, values};

#[derive(Args)]
pub(super) struct Doctor {
    /// The URL to try [default: the one that `serve` has recorded]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL")]
    server: Option<ServerUrl>,
    /// The account that runs `serve` [default: that of the gateway's Deployment, or else your own]
    #[arg(
        long,
        env = "KUBEVEIL_SERVICE_ACCOUNT",
        value_name = "NAMESPACE/NAME",
        value_parser = values::namespaced_name
    )]
    service_account: Option<Key>,
    #[command(flatten)]
    options: output::Options,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Debug, Serialize)]
struct Verdict {
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

impl Doctor {
    pub(super) async fn run(self, host: HostArgs) -> Result<()> {
        let findings = self.examine(host).await;
        self.options
            .print(&json!({"findings": findings}), || text(&findings))?;

        let failed = findings
            .iter()
            .filter(|finding| finding.verdict.status == Status::Failed)
            .count();
        ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
        Ok(())
    }

    /// Makes the checks, but stops where all further ones would fail for the same cause.
    async fn examine(&self, host: HostArgs) -> Vec<Finding> {
        let host = match host.connect().await {
            Ok(host) => host,
            Err(error) => {
                let remedy = "give a kubeconfig with which `kubectl version` reaches the host";
                return vec![Finding {
                    check: "host",
                    verdict: Verdict::failed(format!("{error:#}"), remedy),
                }];
            }
        };

        let client = &host.client;
        let mut findings = vec![Finding::new("host", installation::host(&host).await)];
        if let Err(error) = crate::host::require_installed(client).await {
            let verdict = Verdict::failed(
                format!("{error:#}"),
                "as a cluster admin, run `kubeveil init`",
            );
            findings.push(Finding {
                check: "installation",
                verdict,
            });
            return findings;
        }

        findings.extend([
            Finding::new("installation", installation::objects(client).await),
            Finding::new("configuration", configuration::check(client).await),
            Finding::new(
                "rights",
                rights::check(client, self.service_account.clone()).await,
            ),
            Finding::new("ca", endpoint::ca(client).await),
            Finding::new("certificate", endpoint::certificate(client).await),
            Finding::new(
                "endpoint",
                endpoint::handshake(client, self.server.clone()).await,
            ),
            Finding::new("tenants", installation::tenants(client).await),
            Finding::new("crds", crds::check(client).await),
        ]);
        findings
    }
}

impl Finding {
    fn new(check: &'static str, outcome: Result<Verdict>) -> Self {
        let remedy = "this check could not be made; \
                      mend that cause, or run `kubeveil doctor` as a cluster admin";
        Self {
            check,
            verdict: outcome.unwrap_or_else(|error| Verdict::failed(format!("{error:#}"), remedy)),
        }
    }
}

impl Verdict {
    fn ok(message: impl Into<String>) -> Self {
        Self {
            status: Status::Ok,
            message: message.into(),
            remedy: None,
        }
    }

    fn warning(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            status: Status::Warning,
            message: message.into(),
            remedy: Some(remedy.into()),
        }
    }

    fn failed(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            status: Status::Failed,
            ..Self::warning(message, remedy)
        }
    }
}

fn text(findings: &[Finding]) -> String {
    let mut rows = Vec::new();
    for Finding { check, verdict } in findings {
        let status = format!("{:?}", verdict.status);
        rows.push([(*check).into(), status, verdict.message.clone()]);
        if let Some(remedy) = &verdict.remedy {
            rows.push([String::new(), String::new(), format!("To mend: {remedy}")]);
        }
    }
    output::table(["CHECK", "STATUS", "DETAILS"], rows)
}

/// The first few of a list that may be long.
fn some_of(items: &[String]) -> String {
    const SHOWN: usize = 4;
    match items.len().saturating_sub(SHOWN) {
        0 => items.join(", "),
        more => format!("{} and {more} more", items[..SHOWN].join(", ")),
    }
}
