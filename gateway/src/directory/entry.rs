//! What the directory keeps of a Tenant: the object, its name map, and who holds which role.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use kubeveil_translate::NameMap;

use super::classes::Classes;
use super::presence::Presence;
use super::schema::{Resources, Schemas};
use crate::model::classes::ClassNames;
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, TenantNames, service_account};
use crate::model::markers::Markers;
use crate::model::tenant::{ADMIN_GROUP, ADMIN_ROLE, Access, Tenant, TenantName, TenantSpec};

/// One version of one tenant, in the form that requests need.
#[derive(Debug)]
pub(crate) struct TenantEntry {
    pub(crate) name: TenantName,
    /// Tells it from an earlier tenant of the same name.
    pub(crate) uid: String,
    /// For all but API groups, whose names follow the schema: see [`Self::resources`].
    pub(crate) names: Arc<TenantNames>,
    pub(crate) classes: Arc<ClassNames>,
    pub(crate) presence: Arc<Presence>,
    grants: Vec<Grant>,
    object: Tenant,
    schemas: Arc<Schemas>,
    /// Made when they are first needed, and anew when they are out of date.
    resources: ArcSwapOption<Resources>,
}

/// A role of the Tenant's spec, and who has it.
#[derive(Debug, PartialEq)]
pub(crate) struct Grant {
    role: String,
    pub(crate) subjects: Subjects,
}

/// Identities of one tenant, under the host's names.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Subjects {
    pub(crate) users: BTreeSet<String>,
    pub(crate) groups: BTreeSet<String>,
    /// Pairs of namespace and name.
    pub(crate) service_accounts: BTreeSet<(String, String)>,
}

impl TenantEntry {
    pub(super) fn new(
        mut object: Tenant,
        schemas: Arc<Schemas>,
        known: Arc<Classes>,
    ) -> Option<Self> {
        let name: TenantName = object.metadata.name.as_ref()?.parse().ok()?;
        object.metadata.annotations = None;
        let classes = Arc::new(ClassNames::new(&name, &object.spec.allow, known));
        let names = Arc::new(
            TenantNames::of(&name)
                .ok()?
                .listing(&object)
                .with_classes(classes.clone()),
        );
        let grants = grants(&names, &object.spec);
        Some(Self {
            name,
            uid: object.metadata.uid.clone()?,
            names,
            classes,
            presence: Arc::default(),
            grants,
            object,
            schemas,
            resources: ArcSwapOption::empty(),
        })
    }

    /// The Tenant, without annotations and managed fields.
    pub(crate) fn object(&self) -> &Tenant {
        &self.object
    }

    pub(crate) fn spec(&self) -> &TenantSpec {
        &self.object.spec
    }

    /// The resources that it has now.
    pub(crate) fn resources(&self) -> Arc<Resources> {
        if let Some(known) = self
            .resources
            .load_full()
            .filter(|known| self.has_resources(known))
        {
            return known;
        }
        let taken = self.object.taken_groups();
        let resources = Arc::new(self.schemas.resources(&self.name, &self.names, taken));
        self.resources.store(Some(resources.clone()));
        resources
    }

    /// Whether `resources`, which came from this entry, are still its own.
    pub(crate) fn has_resources(&self, resources: &Resources) -> bool {
        self.schemas.is_current(&self.name, resources)
    }

    /// The labels and annotations that its namespaces must have.
    pub(crate) fn markers(&self) -> Markers {
        Markers::of(&self.name, &self.object)
    }

    /// Whether it has more objects than its limit allows.
    pub(crate) fn is_full(&self) -> bool {
        self.object.is_full()
    }

    /// Whether the tenant is being deleted.
    pub(crate) fn is_terminating(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// The last time of issue that `kubeveil revoke` covers for `user`, as the tenant knows it.
    pub(crate) fn revoked_until(&self, user: &str) -> Option<SystemTime> {
        self.object.revoked_until(user)
    }

    /// Whether the tenant existed at `time`. A token from before that may be meant for an earlier
    /// one of its name.
    pub(crate) fn existed_at(&self, time: SystemTime) -> bool {
        self.object
            .metadata
            .creation_timestamp
            .as_ref()
            .is_some_and(|created| SystemTime::from(created.0) <= time)
    }

    /// One grant for each role. The admin role is always there, and last. A suspended tenant has
    /// only that, held by nobody.
    pub(crate) fn grants(&self) -> &[Grant] {
        &self.grants
    }
}

impl PartialEq for TenantEntry {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

impl Grant {
    /// Whether this is the admin role, which also manages namespaces.
    pub(crate) fn is_admin(&self) -> bool {
        self.role == ADMIN_ROLE
    }

    /// The host's ClusterRole behind this role.
    pub(crate) fn cluster_role(&self) -> &str {
        if self.is_admin() {
            ADMIN_CLUSTER_ROLE
        } else {
            &self.role
        }
    }
}

impl Subjects {
    /// Adds those that `access` names in the tenant's terms.
    pub(super) fn add(&mut self, names: &TenantNames, access: &Access) {
        // A service account and its group follow their namespace. Any other name gets the tenant's
        // prefix.
        let to_host = |subject: &str, account_form: &str| match subject.strip_prefix(account_form) {
            Some(rest) => {
                let (namespace, name) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
                format!("{account_form}{}{name}", names.host_namespace(namespace))
            }
            None => names.subject_to_host(subject),
        };

        for user in &access.users {
            self.users.insert(to_host(user, "system:serviceaccount:"));
        }
        for group in &access.groups {
            self.groups
                .insert(to_host(group, "system:serviceaccounts:"));
        }
        for account in &access.service_accounts {
            let namespace = names.host_namespace(&account.namespace);
            self.service_accounts
                .insert((namespace, account.name.clone()));
        }
    }

    /// Whether it names a caller, given as the host sees it. This is just what the host concludes
    /// from the RoleBinding.
    pub(crate) fn include(&self, host_user: &str, host_groups: &[impl AsRef<str>]) -> bool {
        let account = service_account(host_user);
        self.users.contains(host_user)
            || host_groups
                .iter()
                .any(|group| self.groups.contains(group.as_ref()))
            || self
                .service_accounts
                .iter()
                .any(|(namespace, name)| account == Some((namespace, name)))
    }
}

fn grants(names: &TenantNames, spec: &TenantSpec) -> Vec<Grant> {
    let mut by_role = BTreeMap::<&str, Subjects>::new();
    let admins = by_role.entry(ADMIN_ROLE).or_default();
    if !spec.suspended {
        admins.groups.insert(names.subject_to_host(ADMIN_GROUP));
        for access in &spec.access {
            by_role.entry(&access.role).or_default().add(names, access);
        }
    }

    let mut grants: Vec<_> = by_role
        .into_iter()
        .map(|(role, subjects)| Grant {
            role: role.into(),
            subjects,
        })
        .collect();
    grants.sort_by_key(Grant::is_admin);
    grants
}

#[cfg(test)]
impl TenantEntry {
    /// The tenant `acme`, with these fields beside its metadata.
    pub(crate) fn example(mut fields: serde_json::Value) -> Self {
        fields["metadata"] = serde_json::json!({"name": "acme", "uid": "1"});
        let schema = crate::model::schema::Schema::new(&Default::default(), Vec::new()).unwrap();
        Self::new(
            serde_json::from_value(fields).unwrap(),
            Schemas::new(schema).into(),
            Arc::default(),
        )
        .unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use serde_json::json;

    use super::*;

    #[test]
    fn access_entries_never_name_anyone_outside_the_tenant() {
        let tenant = TenantEntry::example(json!({"spec": {"access": [
            {"role": "view", "users": ["ann", "system:serviceaccount:ci:bot"]},
            {"role": "view", "groups": [
                "system:authenticated",
                "system:serviceaccounts",
                "system:serviceaccounts:ci",
            ]},
            {"role": "admin", "serviceAccounts": [{"namespace": "ci", "name": "deployer"}]},
        ]}}));
        let roles = |user, groups: &[&str]| -> Vec<_> {
            tenant
                .grants()
                .iter()
                .filter(|grant| grant.subjects.include(user, groups))
                .map(Grant::cluster_role)
                .collect()
        };
        assert_eq!(
            roles("kubeveil:acme:ann", &["kubeveil:acme:kubeveil:admins"]),
            ["view", ADMIN_CLUSTER_ROLE]
        );
        assert_eq!(roles("system:serviceaccount:acme--ci:bot", &[]), ["view"]);
        assert_eq!(roles("x", &["system:serviceaccounts:acme--ci"]), ["view"]);
        assert_eq!(
            roles("system:serviceaccount:acme--ci:deployer", &[]),
            [ADMIN_CLUSTER_ROLE]
        );
        let outside = [
            "system:authenticated",
            "system:serviceaccounts",
            "system:serviceaccounts:ci",
            "kubeveil:admins",
        ];
        assert!(
            roles("ann", &outside).is_empty()
                && roles("system:serviceaccount:ci:deployer", &outside).is_empty()
        );
    }

    #[test]
    fn a_revocation_covers_one_user_up_to_its_time() {
        let tenant = TenantEntry::example(
            json!({"spec": {}, "status": {"revocations": {"ann": "1970-01-01T00:00:01.500000Z"}}}),
        );
        let at = |millis| UNIX_EPOCH + Duration::from_millis(millis);
        assert_eq!(tenant.revoked_until("ann"), Some(at(1500)));
        assert_eq!(tenant.revoked_until("bob"), None);
    }
}
