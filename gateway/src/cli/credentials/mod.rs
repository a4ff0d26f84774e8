//! Hands out a tenant's credentials, and takes them back.

mod merge;
mod remote;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use clap::builder::BoolishValueParser;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::values::ServerUrl;
use super::{output, tenant, values};
use crate::host::record::{self, Endpoint, ServerTrust};
use crate::host::{self, Client, Host, HostError};
use crate::model::host_names::SERVICE_ACCOUNT_PREFIX;
use crate::model::tenant::{READY, Tenant, TenantName};
use crate::pki;
use crate::pki::kubeconfig::{Wanted, now_after_revocation};

#[derive(Args)]
pub(super) struct Kubeconfig {
    /// The tenant
    pub(super) tenant: TenantName,
    /// The gateway's URL [default: the one that `serve` has recorded]
    #[arg(long, env = "KUBEVEIL_SERVER", value_name = "URL")]
    pub(super) server: Option<ServerUrl>,
    /// The user, who has only the rights that the tenant grants [default: the tenant's admin]
    #[arg(long, env = "KUBEVEIL_USER", value_name = "NAME", value_parser = values::subject)]
    pub(super) user: Option<String>,
    /// A group of that user; repeat it for more. kubeveil:admins makes an admin
    #[arg(
        long,
        env = "KUBEVEIL_GROUP",
        value_name = "NAME",
        value_parser = values::subject,
        requires = "user"
    )]
    pub(super) group: Vec<String>,
    /// How long the credential is valid
    #[arg(
        long,
        env = "KUBEVEIL_TTL",
        default_value = "720h",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    pub(super) ttl: Duration,
    /// Do not print it, but add it as a context to your own: $KUBECONFIG, or else ~/.kube/config
    #[arg(long, env = "KUBEVEIL_MERGE", value_parser = BoolishValueParser::new())]
    pub(super) merge: bool,
}

#[derive(Args)]
pub(super) struct Revoke {
    /// The tenant
    tenant: TenantName,
    /// The user; the tenant's admin is `admin`
    #[arg(long, env = "KUBEVEIL_USER", value_name = "NAME", value_parser = values::subject)]
    user: String,
}

impl Kubeconfig {
    pub(super) async fn run(self, host: &Host) -> Result<()> {
        let merges = self.merge;
        let kubeconfig = self.issue(host).await?;
        if !merges {
            return output::print(output::yaml(&kubeconfig)?);
        }

        let file = merge::merge(&kubeconfig)?;
        let context = shlex::try_quote(kubeconfig.text("current-context"))?;
        output::print(format!(
            "added to {}; switch with `kubectl config use-context {context}`\n",
            file.display()
        ))
    }

    /// Signs the credential here if the caller may read the CA, and otherwise asks the gateway.
    pub(super) async fn issue(self, host: &Host) -> Result<Value> {
        let wanted = Wanted {
            user: self.user,
            groups: self.group,
            expiration_seconds: self.ttl.as_secs().max(1),
        };
        wanted.check()?;

        let client = &host.client;
        host::require_installed(client).await?;
        let name = &self.tenant;
        let tenant = tenant::get(client, &self.tenant).await?;
        warn_unless_ready(name, &tenant);

        let endpoint = record::endpoint(client).await?;
        let server = choose_server(self.server, endpoint.as_ref())?;
        let keys = match (pki::secret::load(client).await, &endpoint) {
            (Err(error), Some(endpoint)) if is_forbidden(&error) => {
                tracing::debug!("asking the gateway: {error}");
                return remote::ask(&host.config, endpoint, &server.text, name, &wanted).await;
            }
            (keys, _) => keys?,
        };

        let trust = endpoint.map_or(ServerTrust::Gateway, |endpoint| endpoint.trust);
        let issued = wanted.issue(&tenant, &keys.cas, &server.text, &trust)?;
        if issued.not_after == keys.cas.signing().info().not_after {
            eprintln!(
                "warning: the credential ends with the CA, at {}",
                humantime::format_rfc3339_seconds(issued.not_after)
            );
        }
        match pki::record_issue(client, &tenant, issued.record).await {
            // The right to read the CA is all that issuing needs.
            Err(error) if is_forbidden(&error) => {
                eprintln!("warning: `kubeveil tenant credentials` will not list it: {error}")
            }
            recorded => recorded?,
        }
        Ok(issued.kubeconfig)
    }
}

impl Revoke {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        if self.user.starts_with(SERVICE_ACCOUNT_PREFIX) {
            bail!(
                "a service account's tokens cannot be revoked here; delete the service account, \
                 which ends them all"
            );
        }

        host::require_installed(client).await?;
        let name = &self.tenant;
        let tenant = tenant::get(client, &self.tenant).await?;

        let until = MicroTime(now_after_revocation(&tenant, &self.user).try_into()?);
        let patch = json!({"status": {"revocations": {&self.user: until}}});
        client.tenants().merge_status(name.as_str(), &patch).await?;
        warn_unless_known(name, &tenant, &self.user);
        output::print(format!(
            "the credentials that {} has for tenant {name} are revoked\n",
            self.user
        ))
    }
}

/// The revocation stands all the same: the gateway cannot list the users of an identity provider.
fn warn_unless_known(name: &TenantName, tenant: &Tenant, user: &str) {
    let holders = tenant.credentials().map(|(_, credential)| &credential.user);
    let granted = tenant.spec.access.iter().flat_map(|access| &access.users);
    if !holders.chain(granted).any(|known| known == user) {
        eprintln!(
            "warning: tenant {name} knows no user {user:?}; check the spelling with `kubeveil \
             tenant credentials {name}`. Users of OIDC or a front proxy, and kubeconfigs from \
             before 0.2.0, are not listed there"
        );
    }
}

fn warn_unless_ready(name: &TenantName, tenant: &Tenant) {
    if !tenant.is_ready() && tenant.metadata.deletion_timestamp.is_none() {
        let why = tenant
            .condition(READY)
            .map_or("no gateway has seen it", |ready| &ready.message);
        eprintln!("warning: the tenant {name} is not ready: {why}");
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<HostError>()
        .is_some_and(|error| error.is(403))
}

/// The URL for the kubeconfig: the given one, or else the one that `serve` has recorded.
fn choose_server(given: Option<ServerUrl>, endpoint: Option<&Endpoint>) -> Result<ServerUrl> {
    let Some(endpoint) = endpoint else {
        return given.context(
            "no gateway has run on this host yet; start `kubeveil serve`, or give --server",
        );
    };

    let server = match given {
        Some(server) => server,
        None => {
            let url = &endpoint.url;
            let unusable = |_| anyhow!("the recorded URL {url} is unusable; give --server");
            url.parse().map_err(unusable)?
        }
    };
    if !endpoint.covers(&server.host) {
        let host = &server.host;
        eprintln!(
            "warning: the gateway's certificate does not cover {host}; run `kubeveil serve \
             --tls-san {host}`"
        );
    }
    Ok(server)
}
