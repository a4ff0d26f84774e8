//! An authenticated member of a tenant, and the rights that it holds across that tenant.

use std::sync::Arc;

use kubeveil_proxy::{Identity, Proof, Route, Status, Token, Upstream, User};
use kubeveil_translate::{NameMap, Translator};

use crate::directory::{Directory, Grant, TenantEntry};
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, service_account};
use crate::model::rbac::Action;
use crate::model::schema::Schema;

pub(super) const AUTHENTICATED: &str = "system:authenticated";
const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";

#[derive(Clone)]
pub(crate) struct Caller(Arc<Member>);

pub(crate) struct Member {
    pub(super) tenant: Arc<TenantEntry>,
    /// As it was when the caller was authenticated.
    pub(super) schema: Arc<Schema>,
    pub(super) translator: Translator,
    /// As the tenant knows it.
    pub(super) user: User,
    host_user: HostUser,
    identity: Identity,
    pub(super) proof: Proof,
}

/// By this group the host's flow control knows tenants. No tenant's name for a group maps to it.
const TENANTS_GROUP: &str = "kubeveil:tenants";

/// A user as the host knows it. The right to impersonate is as strong as cluster-admin, so the only
/// ways to make one confine every name to the tenant, and only this type becomes an [`Identity`].
struct HostUser(User);

impl HostUser {
    fn impersonation(&self) -> Result<Identity, Status> {
        let Self(user) = self;
        let groups = user.groups.iter().cloned().chain([TENANTS_GROUP.into()]);
        Identity::impersonate(&User::new(user.name.clone(), Vec::from_iter(groups)))
    }
}

impl Caller {
    /// A user who reaches the host by impersonation.
    pub(super) fn user(
        tenant: Arc<TenantEntry>,
        mut user: User,
        proof: Proof,
    ) -> Result<Self, Status> {
        let schema = tenant.schema();
        let translator = Translator::new(schema.translation().clone(), tenant.names.clone());

        let groups = match service_account(&user.name).filter(|_| user.groups.is_empty()) {
            // Only the group of its namespace goes to the host. By no other can a tenant's binding
            // reach the account's real token, and impersonating it must give the same rights.
            Some((namespace, _)) => {
                user.groups = service_account_groups(namespace);
                &user.groups[1..2]
            }
            None => {
                if !user.groups.iter().any(|group| group == AUTHENTICATED) {
                    user.groups.push(AUTHENTICATED.into());
                }
                &user.groups[..]
            }
        };
        let groups = groups
            .iter()
            .map(|group| translator.group_to_host(group))
            .collect::<Result<Vec<_>, _>>()?;
        let host_user = HostUser(User::new(translator.user_to_host(&user.name)?, groups));
        let identity = host_user.impersonation()?;
        Ok(Self(Arc::new(Member {
            tenant,
            schema,
            translator,
            user,
            host_user,
            identity,
            proof,
        })))
    }

    /// A service account, which reaches the host by its own token. `reviewed` is what the host says
    /// of it.
    pub(super) fn service_account(
        tenant: Arc<TenantEntry>,
        reviewed: &User,
        token: &Token,
    ) -> Result<Self, Status> {
        let account = service_account(&reviewed.name).and_then(|(namespace, name)| {
            Some((tenant.names.namespace_to_virtual(namespace)?, name))
        });
        let (namespace, name) =
            account.ok_or_else(|| Status::unauthorized("the token is not of this tenant"))?;

        let mut user = reviewed.clone();
        user.name = format!("system:serviceaccount:{namespace}:{name}");
        user.groups = service_account_groups(namespace);
        let schema = tenant.schema();
        let translator = Translator::new(schema.translation().clone(), tenant.names.clone());

        let identity = Identity::token(token)?;
        let host_user = HostUser(User::new(&reviewed.name, &reviewed.groups));
        Ok(Self(Arc::new(Member {
            tenant,
            schema,
            translator,
            user,
            host_user,
            identity,
            proof: Proof::Reviewed(token.clone()),
        })))
    }
}

impl Member {
    /// To the host, as this caller and under its tenant's names.
    pub(super) fn route<'a>(&'a self, host: &'a Upstream) -> Route<'a> {
        Route::new(host, &self.identity).translated(&self.translator)
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether it has the admin role, which may also impersonate.
    pub(super) fn is_admin(&self) -> bool {
        self.grants_in(&self.tenant).any(Grant::is_admin)
    }

    /// Whether the Tenant's spec gives it any role, and so lets it read what is cluster-scoped.
    pub(super) fn is_tenant_wide(&self) -> bool {
        self.grants_in(&self.tenant).next().is_some()
    }

    /// Whether it may do this to a cluster-scoped resource, as far as tenants can at all.
    pub(super) fn may_in_cluster(&self, directory: &Directory, action: Action<'_>) -> bool {
        let by_spec = if action.is_read() {
            self.is_tenant_wide()
        } else {
            self.is_admin()
        };
        by_spec || self.is_bound_to(&self.tenant, directory, action)
    }

    /// Whether a ClusterRoleBinding of the tenant's own gives it a role that says so.
    pub(super) fn is_bound_to(
        &self,
        tenant: &TenantEntry,
        directory: &Directory,
        action: Action<'_>,
    ) -> bool {
        let HostUser(user) = &self.host_user;
        directory.own_bindings(tenant).iter().any(|(_, binding)| {
            binding.subjects.include(&user.name, &user.groups)
                && action.is_allowed_by_any(&directory.declared_rules(&tenant.name, &binding.role))
        })
    }

    /// Whether a role that it has across the tenant allows this in every namespace.
    pub(super) fn may_everywhere(&self, directory: &Directory, action: Action<'_>) -> bool {
        self.would_everywhere(&self.tenant, directory, action)
    }

    /// Like [`may_everywhere`](Self::may_everywhere), under another version of the caller's tenant.
    pub(super) fn would_everywhere(
        &self,
        tenant: &TenantEntry,
        directory: &Directory,
        action: Action<'_>,
    ) -> bool {
        let allows = |role| {
            directory
                .cluster_role_rules(role)
                .is_some_and(|rules| action.is_allowed_by_any(&rules))
        };
        self.grants_in(tenant)
            .any(|grant| allows(grant.cluster_role()))
            || (allows(ADMIN_CLUSTER_ROLE) && self.is_bound_to(tenant, directory, action))
    }

    pub(super) fn grants_in<'a>(
        &'a self,
        tenant: &'a TenantEntry,
    ) -> impl Iterator<Item = &'a Grant> {
        let HostUser(user) = &self.host_user;
        tenant
            .grants()
            .iter()
            .filter(|grant| grant.subjects.include(&user.name, &user.groups))
    }

    /// Refuses a credential that `kubeveil revoke` has ended, and any of a suspended tenant.
    pub(super) fn check_proof(&self, tenant: &TenantEntry) -> Result<(), Status> {
        if tenant.spec().suspended {
            return Err(Status::forbidden("the tenant is suspended"));
        }
        if self.proof.is_revoked(|user| tenant.revoked_until(user)) {
            return Err(Status::unauthorized("this credential has been revoked"));
        }
        Ok(())
    }
}

impl std::ops::Deref for Caller {
    type Target = Member;

    fn deref(&self) -> &Member {
        &self.0
    }
}

fn service_account_groups(namespace: &str) -> Vec<String> {
    vec![
        SERVICE_ACCOUNTS.into(),
        format!("{SERVICE_ACCOUNTS}:{namespace}"),
        AUTHENTICATED.into(),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_name_in_a_credential_reaches_the_host_as_it_is() {
        let user = User::new(
            "system:node:x",
            ["system:masters", "system:serviceaccounts:kube-system"],
        );
        let tenant = Arc::new(TenantEntry::example(json!({"spec": {}})));
        let caller = Caller::user(tenant, user, Proof::Reviewed("unused".into())).unwrap();
        let groups = [
            "kubeveil:acme:system:masters",
            "system:serviceaccounts:acme--kube-system",
            "kubeveil:acme:system:authenticated",
        ];
        assert_eq!(
            caller.host_user.0,
            User::new("kubeveil:acme:system:node:x", groups)
        );
        assert!(!caller.is_tenant_wide());
    }
}
