//! Makes the kubeconfig of a tenant's user: in the command line, or in the gateway for those who
//! cannot read the CA.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::ResourceExt;
use kubeveil_certs::{Authorities, ClientIdentity, Credential, TenantBinding};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::record::ServerTrust;
use crate::model::host_names::SERVICE_ACCOUNT_PREFIX;
use crate::model::tenant::{ADMIN_GROUP, ADMIN_USER, IssuedCredential, Tenant};

const DEFAULT_SECONDS: u64 = 30 * 24 * 3600;

/// Whose credential is wanted. It is also the body of the gateway's route for this.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Wanted {
    /// `None` for the tenant's admin.
    pub(crate) user: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) expiration_seconds: u64,
}

/// A kubeconfig, and the end of its credential.
pub(crate) struct Issued {
    pub(crate) kubeconfig: Value,
    pub(crate) not_after: SystemTime,
    /// For [`record_issue`](super::record_issue).
    pub(crate) record: IssuedCredential,
}

impl Default for Wanted {
    fn default() -> Self {
        Self {
            user: None,
            groups: Vec::new(),
            expiration_seconds: DEFAULT_SECONDS,
        }
    }
}

impl Wanted {
    pub(crate) fn check(&self) -> Result<()> {
        let is_account = self
            .user
            .as_ref()
            .is_some_and(|user| user.starts_with(SERVICE_ACCOUNT_PREFIX));
        // Neither `revoke` nor deleting the account would end such a certificate.
        ensure!(
            !is_account,
            "a service account logs in with a token; get one with `kubectl create token`"
        );
        ensure!(
            self.user.is_some() || self.groups.is_empty(),
            "groups need a user"
        );
        ensure!(
            self.user
                .iter()
                .chain(&self.groups)
                .all(|name| is_subject(name)),
            SUBJECT_RULE
        );
        ensure!(
            (1..=u32::MAX.into()).contains(&self.expiration_seconds),
            "the lifetime is out of range"
        );
        Ok(())
    }

    /// The names in the kubeconfig differ for each tenant and user, so that files can be merged.
    pub(crate) fn issue(
        &self,
        tenant: &Tenant,
        cas: &Authorities,
        server: &str,
        trust: &ServerTrust,
    ) -> Result<Issued> {
        self.check()?;
        let name = tenant.name_any();
        ensure!(
            tenant.metadata.deletion_timestamp.is_none(),
            "the tenant {name} is being deleted"
        );

        let identity = match &self.user {
            Some(user) => ClientIdentity::new(user, &self.groups),
            None => ClientIdentity::new(ADMIN_USER, [ADMIN_GROUP]),
        };
        let uid = tenant.uid().context("the host gave the tenant no UID")?;
        let issued_at = now_after_revocation(tenant, &identity.user);
        let binding = TenantBinding::new(&name, uid, issued_at);
        let context = format!("{}@{name}", identity.user);
        let lifetime = Duration::from_secs(self.expiration_seconds);
        let credential = cas
            .signing()
            .issue_client(&identity.clone().bound_to(binding), lifetime)?;

        let mut cluster = json!({"server": server});
        if let Some(pem) = trust.pem(&cas.server_trust_pem()) {
            cluster["certificate-authority-data"] = STANDARD.encode(pem).into();
        }
        Ok(Issued {
            kubeconfig: kubeconfig(&name, &context, &cluster, &credential),
            not_after: credential.info().not_after,
            record: IssuedCredential {
                user: identity.user,
                groups: identity.groups,
                issued_at: MicroTime(issued_at.try_into()?),
                expires_at: Time(credential.info().not_after.try_into()?),
            },
        })
    }
}

fn kubeconfig(tenant: &str, context: &str, cluster: &Value, credential: &Credential) -> Value {
    let cluster_name = format!("kubeveil-{tenant}");
    let user = json!({
        "client-certificate-data": STANDARD.encode(credential.certificate_pem()),
        "client-key-data": STANDARD.encode(credential.key_pem()),
    });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster_name, "cluster": cluster}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": cluster_name, "user": context}}],
        "current-context": context,
    })
}

pub(crate) const SUBJECT_RULE: &str =
    "a name is not empty, and has no control characters or spaces around it";

pub(crate) fn is_subject(name: &str) -> bool {
    !name.is_empty() && name.trim() == name && !name.contains(char::is_control)
}

/// The time of a user's last revocation may come from a machine whose clock is ahead of ours.
pub(crate) fn now_after_revocation(tenant: &Tenant, user: &str) -> SystemTime {
    let now = SystemTime::now();
    tenant
        .revoked_until(user)
        .map_or(now, |until| now.max(until + Duration::from_millis(1)))
}
