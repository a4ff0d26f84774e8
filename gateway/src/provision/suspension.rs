//! Takes a suspended tenant's own RoleBindings out of force, and puts them back.
//!
//! Admission cannot refuse a read, so that is the one way to stop a token at the host. Each subject
//! is renamed in place, to a name that nobody has and that no tenant may write.

use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::Provisioner;
use super::guard::GUARD_LABEL;
use crate::directory::TenantEntry;
use crate::host::{HostError, call, poll_until};

const PREFIX: &str = "kubeveil-suspended:";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

impl Provisioner {
    /// Returns once one look at each namespace has found nothing left to change.
    pub(crate) async fn settle_suspension(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let change = if tenant.spec().suspended {
            suspend
        } else {
            resume
        };
        let own = ListParams::default().labels(&format!("!{GUARD_LABEL}"));
        let mut outcome = Ok(());
        for (namespace, _) in self.directory.namespaces_of(&tenant.name) {
            let api = Api::<RoleBinding>::namespaced(self.client.clone(), &namespace);
            let action = format!("update the RoleBindings in {namespace}");
            let pass = || async {
                let (mut is_settled, mut outcome) = (true, Ok(()));
                for mut binding in call(&action, api.list(&own)).await? {
                    let before = binding.subjects.clone();
                    binding.subjects.iter_mut().flatten().for_each(change);
                    if binding.subjects != before {
                        is_settled = false;
                        match call(
                            &action,
                            api.replace(&binding.name_any(), &Default::default(), &binding),
                        )
                        .await
                        {
                            Err(error) if !error.is(404) && !error.is(409) => outcome = Err(error),
                            _ => {}
                        }
                    }
                }
                outcome.map(|()| is_settled)
            };
            outcome = outcome.and(poll_until(&action, pass).await);
        }
        outcome
    }
}

/// What the host's operators have bound for themselves stays.
fn suspend(subject: &mut Subject) {
    let namespace = subject.namespace.as_deref().unwrap_or_default();
    let is_a_tenants = |name: &str| {
        name.split(':')
            .next()
            .is_some_and(|namespace| namespace.contains("--"))
    };
    let account = ["system:serviceaccount:", "system:serviceaccounts:"]
        .iter()
        .find_map(|form| subject.name.strip_prefix(form));
    let is_own = match &*subject.kind {
        "ServiceAccount" => namespace.is_empty() || is_a_tenants(namespace),
        _ => subject.name.starts_with("kubeveil:") || account.is_some_and(is_a_tenants),
    };
    if is_own {
        // Only an account's namespace means anything, and only that is certain to have no colon.
        let namespace = if subject.kind == "ServiceAccount" {
            namespace.split(':').next().unwrap_or_default()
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
}

fn resume(subject: &mut Subject) {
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
            suspend(&mut subject);
            assert_eq!(
                (&*subject.kind, &subject.name),
                ("Group", &format!("kubeveil-suspended:{stored}"))
            );
            resume(&mut subject);
            assert_eq!(json!(subject), original);
        }
    }
}
