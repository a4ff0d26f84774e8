//! The RoleBindings that tie an adopted namespace and the rest of its tenant together.

use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::ResourceExt;
use kubeveil_controller::Scope;

use crate::guards::suspension::{resume, suspend};
use crate::host::resources::{NAMESPACES, ROLE_BINDINGS};
use crate::host::{Client, HostError, Outcome, poll_until};
use crate::model::host_names::{namespace_of_subject, owner_of};
use crate::model::labels::{GUARD_LABEL, TENANT_LABEL};
use crate::model::tenant::TenantName;

/// Has the bindings in a tenant's namespaces, but for those in `except`, name the service accounts
/// of the host's namespace `to` in place of those of `from`. To the tenant they read as before.
pub(crate) async fn rename_accounts(
    client: &Client,
    tenant: &TenantName,
    (from, to): (&str, &str),
    except: &[&str],
) -> Result<(), HostError> {
    let rename = |stored: &mut Subject| {
        let mut subject = stored.clone();
        resume(&mut subject);
        let is_suspended = subject != *stored;
        if namespace_of_subject(&subject, "") != Some(from) {
            return;
        }
        if subject.kind == "ServiceAccount" {
            subject.namespace = Some(to.into());
        } else {
            let mut parts = Vec::from_iter(subject.name.split(':'));
            parts[2] = to;
            subject.name = parts.join(":");
        }
        if is_suspended {
            suspend(&mut subject, &[to]);
        }
        *stored = subject;
    };

    let labelled = Scope::labelled(format!("{TENANT_LABEL}={tenant}"));
    for namespace in client
        .api(&NAMESPACES)
        .metadata_only()
        .select(labelled)
        .await?
    {
        let name = kubeveil_controller::Json::name(&namespace);
        if !except.contains(&name) {
            rewrite(client, name, |binding| {
                binding.subjects.iter_mut().flatten().for_each(rename);
                true
            })
            .await?;
        }
    }
    Ok(())
}

/// Takes the tenant's users, its roles and the accounts of its other namespaces out of the bindings
/// of one that leaves. `held` are the adopted ones that stay.
pub(super) async fn remove_tenant(
    client: &Client,
    tenant: &TenantName,
    namespace: &str,
    held: &[&str],
) -> Result<(), HostError> {
    let is_tenants = |subject: &Subject| match namespace_of_subject(subject, namespace) {
        Some(other) => {
            held.contains(&other) || TenantName::prefix_of(other) == Some(tenant.as_str())
        }
        None => subject.name.starts_with(&format!("kubeveil:{tenant}:")),
    };
    rewrite(client, namespace, |binding| {
        let mut is_emptied = false;
        if let Some(subjects) = &mut binding.subjects {
            subjects.iter_mut().for_each(resume);
            subjects.retain(|subject| !is_tenants(subject));
            is_emptied = subjects.is_empty();
        }
        !is_emptied && owner_of(&binding.role_ref.name).as_ref() != Some(tenant)
    })
    .await
}

/// Changes each binding that is no guard, or deletes it where `change` returns false. Returns once
/// a look at all of them has found nothing left to do.
async fn rewrite(
    client: &Client,
    namespace: &str,
    change: impl Fn(&mut RoleBinding) -> bool,
) -> Result<(), HostError> {
    let api = client
        .api(&ROLE_BINDINGS)
        .within(namespace)
        .typed::<RoleBinding>();
    poll_until(
        format!("update the RoleBindings in {namespace}"),
        || async {
            let mut is_settled = true;
            for stored in api
                .select(Scope::labelled(format!("!{GUARD_LABEL}")))
                .await?
            {
                let mut binding = stored.clone();
                let is_kept = change(&mut binding);
                if !is_kept {
                    // A binding that a finalizer holds would go on granting its role.
                    binding.metadata.finalizers = None;
                }
                if binding != stored {
                    api.replace(&binding).await.unless_raced()?;
                }
                if !is_kept {
                    api.delete(&binding.name_any()).await?;
                }
                is_settled &= is_kept && binding == stored;
            }
            Ok(is_settled)
        },
    )
    .await
}
