//! `kubeveil check`: tries manifests as a tenant, by dry runs through the gateway.

mod findings;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_program::host_config;
use serde_json::json;

use self::findings::{Finding, Verdict};

use self::trial::Trial;
use super::session::Session;
use super::values::ServerUrl;
use super::{HostArgs, file, output};
use crate::host::bound_tenant;
use crate::model::tenant::TenantName;

const PARALLEL_TRIALS: usize = 4;

const CREDENTIAL_TTL: Duration = Duration::from_secs(15 * 60);

#[derive(Args)]
pub(super) struct Check {
    /// A YAML or JSON file with objects, or - for standard input
    #[arg(long, short, env = "KUBEVEIL_FILENAME", value_name = "FILE")]
    filename: PathBuf,
    /// The tenant [default: the one whose kubeconfig this is]
    #[arg(long, short, env = "KUBEVEIL_TENANT", value_name = "NAME")]
    tenant: Option<TenantName>,
    /// The namespace of objects that name none
    #[arg(
        long,
        short,
        env = "KUBEVEIL_NAMESPACE",
        default_value = "default",
        value_name = "NAME"
    )]
    namespace: String,
    /// The gateway's URL, with the host's kubeconfig [default: the one that `serve` has recorded]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL")]
    server: Option<ServerUrl>,
    #[command(flatten)]
    options: output::Options,
}

impl Check {
    pub(super) async fn run(self, host: HostArgs) -> Result<()> {
        let objects =
            file::read(&self.filename).with_context(|| self.filename.display().to_string())?;
        let session = as_tenant(host, self.tenant, self.server).await?;
        let trial = Trial::prepare(&session, &objects, &self.namespace).await?;
        let trials = objects.iter().map(|object| trial.run(object));
        let findings: Vec<Finding> = stream::iter(trials)
            .buffered(PARALLEL_TRIALS)
            .try_concat()
            .await?;

        let count = |verdict| {
            findings
                .iter()
                .filter(|found| found.verdict == verdict)
                .count()
        };
        let refused = count(Verdict::Refused);
        let data = json!({"objects": objects.len(), "findings": findings});
        self.options.print(&data, || {
            let summary = format!(
                "{} objects: {refused} refusals, {} warnings, {} not checked\n",
                objects.len(),
                count(Verdict::Warning),
                count(Verdict::Unchecked)
            );
            findings
                .iter()
                .map(Finding::text)
                .chain([summary])
                .collect()
        })?;
        ensure!(refused == 0, "the tenant would be refused some of this");
        Ok(())
    }
}

/// A tenant's kubeconfig as it is. With the host's, a new one for the tenant's admin.
async fn as_tenant(
    host: HostArgs,
    tenant: Option<TenantName>,
    server: Option<ServerUrl>,
) -> Result<Session> {
    let given = host_config(host.kubeconfig.as_deref(), host.context.as_deref()).await?;
    let Some(tenant) = tenant.filter(|name| bound_tenant(&given).as_deref() != Some(name.as_str()))
    else {
        return Session::open(given).await;
    };
    Session::as_admin(&host.connect().await?, &tenant, server, CREDENTIAL_TTL).await
}
