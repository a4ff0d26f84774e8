//! Takes a suspended tenant's own RoleBindings out of force, and puts them back.
//!
//! Admission cannot refuse a read, so that is the one way to stop a token at the host. Each subject
//! is renamed in place, to a name that nobody has and that no tenant may write.

use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kubeveil_controller::Scope;

use super::Provisioner;
use crate::directory::TenantEntry;
use crate::host::resources::ROLE_BINDINGS;
use crate::host::{Api, HostError, Outcome, poll_until};
use crate::model::host_names::namespace_of_subject;
use crate::model::labels::GUARD_LABEL;
use crate::model::rbac::RBAC_GROUP;
use crate::model::tenant::TenantName;

const PREFIX: &str = "kubeveil-suspended:";

impl Provisioner {
    /// Returns once one look at each namespace has found nothing left to change.
    pub(crate) async fn settle_suspension(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let adopted = tenant.object().held_namespaces();
        let change = |subject: &mut Subject| {
            if tenant.spec().suspended {
                suspend(subject, &adopted)
            } else {
                resume(subject)
            }
        };

        let mut outcome = Ok(());
        for (namespace, _) in self.directory.namespaces_of(&tenant.name) {
            let api = self.client.api(&ROLE_BINDINGS).within(&namespace).typed();
            let action = format!("update the RoleBindings in {namespace}");
            let settled = poll_until(&action, || change_subjects(&api, change, &action)).await;
            outcome = outcome.and(settled);
        }
        outcome
    }
}

/// One pass over the RoleBindings that are not guards. Returns whether none needed the change.
async fn change_subjects(
    api: &Api<RoleBinding>,
    change: impl Fn(&mut Subject),
    action: &str,
) -> Result<bool, HostError> {
    let not_guards = Scope::labelled(format!("!{GUARD_LABEL}"));
    let mut is_settled = true;
    let mut outcome = Ok(());
    for mut binding in api.select(not_guards).await.trying_to(action)? {
        let before = binding.subjects.clone();
        for subject in binding.subjects.iter_mut().flatten() {
            change(subject);
        }
        if binding.subjects != before {
            is_settled = false;
            outcome = api.replace(&binding).await.unless_raced().and(outcome);
        }
    }
    outcome.map(|()| is_settled)
}

/// Subjects that the host's operators have bound for themselves stay in force.
pub(super) fn suspend(subject: &mut Subject, adopted: &[&str]) {
    if !belongs_to_a_tenant(subject, adopted) {
        return;
    }

    // Only an account's namespace means anything, and only that is certain to have no colon.
    let namespace = if subject.kind == "ServiceAccount" {
        before_colon(subject.namespace.as_deref().unwrap_or_default())
    } else {
        ""
    };
    let name = format!("{PREFIX}{}:{namespace}:{}", subject.kind, subject.name);
    *subject = Subject {
        api_group: Some(RBAC_GROUP.into()),
        kind: "Group".into(),
        name,
        namespace: None,
    };
}

fn belongs_to_a_tenant(subject: &Subject, adopted: &[&str]) -> bool {
    match namespace_of_subject(subject, "") {
        // Without a namespace, the account is in that of the binding.
        Some("") => subject.kind == "ServiceAccount",
        Some(namespace) => {
            TenantName::prefix_of(namespace).is_some() || adopted.contains(&namespace)
        }
        None => subject.name.starts_with("kubeveil:"),
    }
}

fn before_colon(text: &str) -> &str {
    text.split(':').next().unwrap_or_default()
}

pub(super) fn resume(subject: &mut Subject) {
    let parts = subject
        .name
        .strip_prefix(PREFIX)
        .map(|rest| rest.splitn(3, ':').collect::<Vec<_>>());
    if let Some(&[kind, namespace, name]) = parts.as_deref() {
        *subject = Subject {
            api_group: (kind != "ServiceAccount").then(|| RBAC_GROUP.into()),
            kind: kind.into(),
            name: name.into(),
            namespace: (!namespace.is_empty()).then(|| namespace.into()),
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stored_format() {
        for (stored, original) in [
            (
                "ServiceAccount:acme--shop:ci",
                json!({"kind": "ServiceAccount", "namespace": "acme--shop", "name": "ci"}),
            ),
            (
                "User::kubeveil:acme:ann",
                json!({"apiGroup": RBAC_GROUP, "kind": "User", "name": "kubeveil:acme:ann"}),
            ),
        ] {
            let mut subject: Subject = serde_json::from_value(original.clone()).unwrap();
            suspend(&mut subject, &[]);
            assert_eq!(
                (&*subject.kind, &subject.name),
                ("Group", &format!("kubeveil-suspended:{stored}"))
            );
            resume(&mut subject);
            assert_eq!(json!(subject), original);
        }
    }
}
