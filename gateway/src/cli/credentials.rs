//! Hands out a tenant's credentials, and takes them back.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::Patch;
use kube::{Client, ResourceExt};
use kubeveil_certs::{ClientIdentity, Credential, San, TenantBinding};
use serde_json::json;

use super::values::{self, ServerUrl};
use super::{output, tenant};
use crate::host::record::{self, Endpoint, ServerTrust};
use crate::host::{self, call};
use crate::pki;
use crate::tenant::{ADMIN_GROUP, ADMIN_USER, READY, Tenant, TenantName};

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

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
    #[arg(long, env = "KUBEVEIL_GROUP", value_name = "NAME", value_parser = values::subject, requires = "user")]
    pub(super) group: Vec<String>,
    /// How long the credential is valid
    #[arg(long, env = "KUBEVEIL_TTL", default_value = "720h", value_name = "DURATION", value_parser = values::duration)]
    pub(super) ttl: Duration,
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
    pub(super) async fn render(self, client: &Client) -> Result<String> {
        // Neither `revoke` nor deleting the account would end such a certificate.
        if self.user.as_ref().is_some_and(|user| user.starts_with(SERVICE_ACCOUNT_PREFIX)) {
            bail!("a service account logs in with a token; get one with `kubectl create token`");
        }
        host::require_installed(client).await?;
        let (name, tenant) = (&self.tenant, tenant::get(client, &self.tenant).await?);
        if tenant.metadata.deletion_timestamp.is_some() {
            bail!("the tenant {name} is being deleted");
        }
        if !tenant.is_ready() {
            let why = tenant.condition(READY).map_or("no gateway has seen it", |ready| &ready.message);
            eprintln!("warning: the tenant {name} is not ready yet: {why}");
        }
        let endpoint = record::endpoint(client).await?;
        let server = choose_server(self.server, endpoint.as_ref())?;
        let keys = pki::secret::load(client).await?;
        let trust = match endpoint.map_or(ServerTrust::Gateway, |endpoint| endpoint.trust) {
            ServerTrust::Gateway => Some(keys.cas.server_trust_pem()),
            ServerTrust::Provided(pem) => Some(pem),
            ServerTrust::System => None,
        };

        let identity = match self.user {
            Some(user) => ClientIdentity::new(user, self.group),
            None => ClientIdentity::new(ADMIN_USER, [ADMIN_GROUP]),
        };
        let uid = tenant.uid().context("the host gave the tenant no UID")?;
        let binding = TenantBinding::new(name.as_str(), uid, now_after_revocation(&tenant, &identity.user));
        let context = format!("{}@{name}", identity.user);
        let credential = keys.cas.signing().issue_client(&identity.bound_to(binding), self.ttl)?;
        if credential.info().not_after == keys.cas.signing().info().not_after {
            eprintln!(
                "warning: the credential ends with the CA, at {}",
                humantime::format_rfc3339_seconds(credential.info().not_after)
            );
        }
        kubeconfig(name, &context, &server.text, trust, &credential)
    }
}

impl Revoke {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        if self.user.starts_with(SERVICE_ACCOUNT_PREFIX) {
            bail!(
                "a service account's tokens cannot be revoked here; delete the service account, which ends them all"
            );
        }
        host::require_installed(client).await?;
        let (name, tenant) = (&self.tenant, tenant::get(client, &self.tenant).await?);
        let until = MicroTime(now_after_revocation(&tenant, &self.user).try_into()?);
        let patch = Patch::Merge(json!({"status": {"revocations": {&self.user: until}}}));
        call(
            format!("update the tenant {name}"),
            tenant::api(client).patch_status(name.as_str(), &Default::default(), &patch),
        )
        .await?;
        output::print(format!("the credentials that {} has for tenant {name} are revoked\n", self.user))
    }
}

/// The time of a user's last revocation may come from a machine whose clock is ahead of ours.
fn now_after_revocation(tenant: &Tenant, user: &str) -> SystemTime {
    let now = SystemTime::now();
    tenant.revoked_until(user).map_or(now, |until| now.max(until + Duration::from_millis(1)))
}

fn choose_server(given: Option<ServerUrl>, endpoint: Option<&Endpoint>) -> Result<ServerUrl> {
    let Some(endpoint) = endpoint else {
        return given
            .context("no gateway has run on this host yet; start `kubeveil serve`, or give --server");
    };
    let recorded = || {
        endpoint
            .url
            .parse()
            .map_err(|_| anyhow!("the recorded URL {} is unusable; give --server", endpoint.url))
    };
    let server = given.map_or_else(recorded, Ok)?;
    if !endpoint.sans.iter().filter_map(|san| san.parse::<San>().ok()).any(|san| san.covers(&server.host)) {
        let host = &server.host;
        eprintln!(
            "warning: the gateway's certificate does not cover {host}; run `kubeveil serve --tls-san {host}`"
        );
    }
    Ok(server)
}

/// The names differ for each tenant and user, so that several such files can be merged.
fn kubeconfig(
    tenant: &TenantName,
    context: &str,
    server: &str,
    trust: Option<String>,
    credential: &Credential,
) -> Result<String> {
    let (cluster_name, mut cluster) = (format!("kubeveil-{tenant}"), json!({"server": server}));
    if let Some(pem) = trust {
        cluster["certificate-authority-data"] = STANDARD.encode(pem).into();
    }
    let user = json!({
        "client-certificate-data": STANDARD.encode(credential.certificate_pem()),
        "client-key-data": STANDARD.encode(credential.key_pem()),
    });
    output::yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster_name, "cluster": cluster}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": cluster_name, "user": context}}],
        "current-context": context,
    }))
}
