//! The Tenant that a backup is restored to: its spec, and the credentials that it takes over.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::format::Header;
use crate::cli::{output, tenant};
use crate::host::Client;
use crate::host::revocations::{self, Revocations};
use crate::model::host_names::AGGREGATING_ROLES;
use crate::model::tenant::{PodSecurity, TenantName, TenantSpec};

/// A tenant that exists keeps its own settings.
pub(super) async fn create_unless_present(
    client: &Client,
    name: &TenantName,
    header: &Header,
    is_accepted: bool,
) -> Result<()> {
    if let Some(found) = tenant::find(client, name).await? {
        // A pipeline may have taken the name of a deleted tenant.
        if let Some(owner) = &found.spec.owner
            && header.spec["owner"] != **owner
            && !is_accepted
        {
            bail!(
                "the tenant {name} belongs to {owner:?}, who would get the backup's Secrets; to go on, add --accept-settings"
            );
        }
        eprintln!("The tenant {name} exists, and keeps its settings and the objects that it has.");
        return Ok(());
    }

    let mut spec = spec_of(header).with_context(|| {
        format!("cannot use the backup's settings; first run `kubeveil tenant create {name}`")
    })?;
    spec = if header.tenant == name.as_str() {
        without_template(spec)
    } else {
        for_clone(spec)
    };
    if spec
        .expires_at
        .take_if(|end| end.0 <= Timestamp::now())
        .is_some()
    {
        eprintln!("The backup's expiry has passed, so the tenant gets none.");
    }

    let wider = beyond_defaults(&spec);
    if !is_accepted && wider != json!({}) {
        bail!(
            "the backup's settings allow more than a new tenant's, and whoever had the file could \
             have written them:\n{}\nto grant them, add --accept-settings; to choose others, first \
             run `kubeveil tenant create {name}`",
            output::yaml(&wider)?.trim_end()
        );
    }
    tenant::create(client, name, spec).await.map(drop)
}

/// Without what belongs to the original alone. Its Ingress hosts would draw its traffic.
pub(super) fn for_clone(mut spec: TenantSpec) -> TenantSpec {
    spec.owner = None;
    spec.expires_at = None;
    spec.protected = false;
    spec.allow.ingress_hosts.clear();
    without_template(spec)
}

/// The spec has all its values by now. A template would fill in those that the original had set to
/// their defaults, and may not exist on this host.
fn without_template(mut spec: TenantSpec) -> TenantSpec {
    spec.template = None;
    spec.follow_template = false;
    spec.inherited = None;
    spec
}

/// A setting that this release does not know may be a limit, so it is not dropped.
fn spec_of(header: &Header) -> Result<TenantSpec> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(path.to_string());
    let spec = TenantSpec::deserialize(serde_ignored::Deserializer::new(&header.spec, &mut note))?;
    ensure!(
        unknown.is_empty(),
        "this release does not know {}",
        unknown.join(", ")
    );
    Ok(spec)
}

/// The settings that are not known to stay within what any tenant has.
fn beyond_defaults(spec: &TenantSpec) -> Value {
    let plain = TenantSpec::default();
    let is_harmless = |field: &str| match field {
        "containerDefaults" | "expiresAt" | "namespaceQuota" | "protected" | "quota"
        | "restrict" | "sleep" => true,
        "access" => spec
            .access
            .iter()
            .all(|access| AGGREGATING_ROLES.contains(&&*access.role)),
        "namespaceLimit" => spec.effective_namespace_limit() <= plain.effective_namespace_limit(),
        "objectLimit" => spec.effective_object_limit() <= plain.effective_object_limit(),
        "podSecurity" => spec.pod_security != PodSecurity::Privileged,
        _ => false,
    };
    let mut fields = json!(spec);
    if let Value::Object(fields) = &mut fields {
        fields.retain(|field, _| !is_harmless(field));
    }
    fields
}

/// The credentials that a restored tenant takes over, with all that was revoked of them.
pub(super) struct Inheritance {
    uids: Vec<String>,
    revocations: Vec<Revocations>,
}

impl Inheritance {
    /// It changes nothing. The file only names the UIDs, and the host's record vouches for them.
    pub(super) async fn find(client: &Client, name: &TenantName, header: &Header) -> Result<Self> {
        ensure!(
            header.tenant == name.as_str(),
            "--keep-credentials needs the backup's own name, {:?}",
            header.tenant
        );

        let present = tenant::find(client, name).await?;
        let recorded = revocations::read(client, name).await?;
        let is_known = |uid: &String| {
            recorded.contains_key(uid)
                || present
                    .iter()
                    .any(|tenant| tenant.credential_uids().any(|own| own == uid))
        };
        ensure!(
            header.uids.iter().all(is_known),
            "cannot keep the credentials: this host has no record of the tenant's deletion, and so \
             of what was revoked after the backup; leave --keep-credentials out, and hand out new \
             kubeconfigs"
        );
        // A user who was revoked in a later tenant of this name stays revoked too.
        Ok(Self {
            uids: header.uids.clone(),
            revocations: recorded.into_values().collect(),
        })
    }

    /// One write brings the credentials and their revocations.
    pub(super) async fn take(self, client: &Client, name: &TenantName) -> Result<()> {
        const ATTEMPTS: usize = 10;
        for _ in 0..ATTEMPTS {
            let tenant = tenant::get(client, name).await?;
            let mut status = tenant.status.clone().unwrap_or_default();
            for (user, until) in self.revocations.iter().flatten() {
                let known = status
                    .revocations
                    .entry(user.clone())
                    .or_insert(until.clone());
                known.0 = known.0.max(until.0);
            }
            let is_new = |uid: &&String| !tenant.credential_uids().any(|own| own == *uid);
            status
                .former_uids
                .extend(self.uids.iter().filter(is_new).cloned());

            // With the resourceVersion, a revocation of this very moment is not overwritten.
            let patch = json!({
                "metadata": {"resourceVersion": tenant.resource_version()},
                "status": {"formerUids": status.former_uids, "revocations": status.revocations},
            });
            let stored = match client.tenants().merge_status(name.as_str(), &patch).await {
                Err(error) if error.is(409) => continue,
                stored => stored?,
            };
            ensure!(
                self.uids
                    .iter()
                    .all(|uid| stored.credential_uids().any(|own| own == uid)),
                "the host's Tenant CRD is out of date; run `kubeveil init`"
            );
            return Ok(revocations::forget(client, name, &self.uids).await?);
        }
        bail!("cannot keep the credentials: the tenant {name} keeps changing; try again")
    }
}
