//! An authenticated member of a tenant, and the rights that it holds across that tenant.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kubeveil_proxy::{Identity, Proof, Route, Status, Token, Upstream, User};
use kubeveil_translate::{NameMap, Translator};

use crate::directory::{Directory, Grant, Resources, TenantEntry};
use crate::model::host_names::{SERVICE_ACCOUNT_PREFIX, kinds_role, service_account};
use crate::model::rbac::{Action, allows_path};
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
    /// Where those two came from.
    pub(super) resources: Arc<Resources>,
    /// As the tenant knows it.
    pub(super) user: User,
    host_user: HostUser,
    identity: Identity,
    pub(super) proof: Proof,
    /// Whether `identity` is a token that the host has issued.
    has_own_token: bool,
}

/// How a caller has come, and how it goes on to the host.
struct Credential {
    host_user: HostUser,
    identity: Identity,
    proof: Proof,
    has_own_token: bool,
}

/// By this group the host's flow control knows tenants. No tenant's name for a group maps to it.
const TENANTS_GROUP: &str = "kubeveil:tenants";

/// A user as the host knows it. The right to impersonate is as strong as cluster-admin, so the only
/// ways to make one confine every name to the tenant, and only this type becomes an [`Identity`].
#[derive(Clone)]
struct HostUser(User);

impl HostUser {
    fn impersonation(&self, further_group: Option<String>) -> Result<Identity, Status> {
        let Self(user) = self;
        let groups = user
            .groups
            .iter()
            .cloned()
            .chain(further_group)
            .chain([TENANTS_GROUP.into()]);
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
        match service_account(&user.name).filter(|_| user.groups.is_empty()) {
            Some((namespace, _)) => user.groups = service_account_groups(namespace),
            None if user.groups.iter().any(|group| group == AUTHENTICATED) => {}
            None => user.groups.push(AUTHENTICATED.into()),
        }
        Self::exactly(tenant, user, proof)
    }

    /// Like [`Self::user`], with no group added.
    pub(super) fn exactly(
        tenant: Arc<TenantEntry>,
        user: User,
        proof: Proof,
    ) -> Result<Self, Status> {
        let resources = tenant.resources();
        let translator = &resources.translator;
        let groups = user
            .groups
            .iter()
            .map(|group| translator.group_to_host(group))
            .collect::<Result<Vec<_>, _>>()?;
        let host_user = HostUser(User::new(translator.user_to_host(&user.name)?, groups));
        let identity = host_user.impersonation(None)?;
        Ok(Self::of(
            tenant,
            resources,
            user,
            Credential {
                host_user,
                identity,
                proof,
                has_own_token: false,
            },
        ))
    }

    /// A service account, which reaches the host by its own token. `reviewed` is what the host says
    /// of it.
    pub(super) fn service_account(
        tenant: Arc<TenantEntry>,
        reviewed: &User,
        token: &Token,
    ) -> Result<Self, Status> {
        let account = virtual_account(&tenant, &reviewed.name)
            .ok_or_else(|| Status::unauthorized("the token is not of this tenant"))?;
        let mut user = reviewed.clone();
        user.name = account.name;
        user.groups = account.groups;
        let identity = Identity::token(token)?;
        let common =
            [SERVICE_ACCOUNTS, AUTHENTICATED].map(|group| tenant.names.subject_to_host(group));
        let host_user = HostUser(User::new(
            &reviewed.name,
            [&reviewed.groups[..], &common].concat(),
        ));
        let credential = Credential {
            host_user,
            identity,
            proof: Proof::Reviewed(token.clone()),
            has_own_token: true,
        };
        let resources = tenant.resources();
        Ok(Self::of(tenant, resources, user, credential))
    }

    /// A service account by impersonation, or `None` for a caller who goes that way already.
    ///
    /// The host knows nothing of a tenant's `system:authenticated` and `system:serviceaccounts`, so a
    /// token alone does not have the rights that are bound to those.
    pub(super) fn with_common_groups(&self) -> Option<Self> {
        if !self.has_own_token {
            return None;
        }
        let credential = Credential {
            host_user: self.host_user.clone(),
            identity: self.host_user.impersonation(None).ok()?,
            proof: self.proof.clone(),
            has_own_token: false,
        };
        Some(Self::of(
            self.tenant.clone(),
            self.resources.clone(),
            self.user.clone(),
            credential,
        ))
    }

    /// The same caller, with the resources that its tenant has now.
    pub(super) fn with_current_schema(&self) -> Self {
        let credential = Credential {
            host_user: self.host_user.clone(),
            identity: self.identity.clone(),
            proof: self.proof.clone(),
            has_own_token: self.has_own_token,
        };
        Self::of(
            self.tenant.clone(),
            self.tenant.resources(),
            self.user.clone(),
            credential,
        )
    }

    fn of(
        tenant: Arc<TenantEntry>,
        resources: Arc<Resources>,
        user: User,
        credential: Credential,
    ) -> Self {
        Self(Arc::new(Member {
            tenant,
            schema: resources.schema.clone(),
            translator: resources.translator.clone(),
            resources,
            user,
            host_user: credential.host_user,
            identity: credential.identity,
            proof: credential.proof,
            has_own_token: credential.has_own_token,
        }))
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

    /// With the rights on all of its tenant's own kinds. Get it through a `Permission`.
    pub(super) fn identity_for_own_kinds(&self) -> Result<Identity, Status> {
        self.host_user
            .impersonation(Some(kinds_role(&self.tenant.name)))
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
        self.is_bound_by(tenant, directory, |rules| action.is_allowed_by_any(rules))
    }

    /// Whether one of those gives it this verb on a URL that is no resource. Programs in the tenant
    /// guard their own paths by such rules.
    pub(super) fn is_bound_to_path(&self, directory: &Directory, verb: &str, path: &str) -> bool {
        self.is_bound_by(&self.tenant, directory, |rules| {
            allows_path(rules, verb, path)
        })
    }

    fn is_bound_by(
        &self,
        tenant: &TenantEntry,
        directory: &Directory,
        allows: impl Fn(&[PolicyRule]) -> bool,
    ) -> bool {
        let HostUser(user) = &self.host_user;
        directory.own_bindings(tenant).iter().any(|(_, binding)| {
            binding.subjects.include(&user.name, &user.groups)
                && allows(&directory.declared_rules(&tenant.name, &binding.role))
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
        let is_within_ceiling = self
            .schema
            .ceiling()
            .is_ok_and(|ceiling| action.is_allowed_by_any(ceiling));
        let allows = |grant: &Grant| {
            if grant.is_admin() {
                return is_within_ceiling;
            }
            let rules = directory.cluster_role_rules(grant.cluster_role());
            // A role of the host reaches one of the tenant's own groups only by `*`.
            let group = self.translator.names().api_group_to_host(action.group);
            rules.is_some_and(|rules| {
                Action {
                    group: &group,
                    ..action
                }
                .is_allowed_by_any(&rules)
            }) || (is_within_ceiling
                && action.is_allowed_by_any(
                    &directory.aggregated_into(&tenant.name, grant.cluster_role()),
                ))
        };
        self.grants_in(tenant).any(allows)
            || (is_within_ceiling && self.is_bound_to(tenant, directory, action))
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

/// One of the tenant's service accounts as it knows it, from the host's name. `None` for any other user.
pub(super) fn virtual_account(tenant: &TenantEntry, host_name: &str) -> Option<User> {
    let (namespace, name) = service_account(host_name)?;
    let namespace = tenant.names.namespace_to_virtual(namespace)?;
    Some(User::new(
        format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}"),
        service_account_groups(namespace),
    ))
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
