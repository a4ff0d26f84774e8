//! The `Tenant` resource. Its schema is `manifests/crd.yaml`.

mod adoption;
mod inheritance;
mod issued;
mod ledger;
mod name;
mod rules;
mod sleep;
mod unreadable;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::{CustomResource, ResourceExt};
pub use kubeveil_program::guards::{Allow, Exemption};
use serde::{Deserialize, Serialize};

pub(crate) use self::adoption::{Adoption, AdoptionPhase};
pub(crate) use self::inheritance::follow_template;
pub(crate) use self::issued::IssuedCredential;
pub(crate) use self::ledger::{Ledger, Reservation};
pub use self::name::{InvalidTenantName, TenantName};
pub use self::rules::{CopyKind, CopySource, Placement, Restrictions, Toleration};
pub(crate) use self::rules::{rule_annotations, rule_keys};
use self::sleep::SleepPolicy;
pub(crate) use self::sleep::{Sleep, SleepCause, SleepPhase};
use super::crd_budget::CrdBudget;
use super::labels::TENANT_FINALIZER;

/// The namespaces that every tenant has, as it sees them.
pub(crate) const DEFAULT_NAMESPACES: [&str; 2] = ["default", "kube-system"];
/// The user of a kubeconfig that names none.
pub(crate) const ADMIN_USER: &str = "admin";
/// The group, as the tenant sees it, that always holds [`ADMIN_ROLE`].
pub(crate) const ADMIN_GROUP: &str = "kubeveil:admins";
/// The value of [`Access::role`] that stands for our own ClusterRole, and also manages namespaces.
pub(crate) const ADMIN_ROLE: &str = "admin";
/// The condition that says whether the tenant is usable.
pub(crate) const READY: &str = "Ready";

// The reasons for not being ready that waiting does not cure.
pub(crate) const CONFLICT_REASON: &str = "NamespaceConflict";
pub(crate) const RULE_REASON: &str = "RuleUnmet";
pub(crate) const SUSPENDED_REASON: &str = "Suspended";
pub(crate) const TEMPLATE_REASON: &str = "TemplateRefused";

const DEFAULT_NAMESPACE_LIMIT: u32 = 200;
const DEFAULT_OBJECT_LIMIT: u64 = 50_000;

/// Resource names with their amounts, each a number or a string such as `"512Mi"`.
pub type Quantities = BTreeMap<String, serde_json::Value>;

/// What a tenant may do. The default value is a valid spec.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubeveil.dev",
    version = "v1alpha1",
    kind = "Tenant",
    status = "TenantStatus",
    schema = "disabled"
)]
#[kube(doc = "A team's own view of the host cluster.", derive = "PartialEq")]
#[serde(remote = "Self", default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TenantSpec {
    /// Roles that hold in all of the tenant's namespaces, present and future.
    #[serde(skip_serializing_if = "is_default")]
    pub access: Vec<Access>,
    /// How many namespaces it may have. The default is 200.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_limit: Option<u32>,
    /// How many objects it may have in all its namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub object_limit: Option<u32>,
    /// How many CRDs of its own it may have. The default is 100, of 10 MiB together.
    #[serde(skip_serializing_if = "is_default")]
    pub crd_limit: CrdBudget,
    /// The Pod Security level of its namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_security: PodSecurity,
    /// The hard limits of a ResourceQuota in each namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_quota: Quantities,
    /// Hard limits on the sum over all its namespaces.
    #[serde(skip_serializing_if = "is_default")]
    pub quota: Quantities,
    /// The resources of containers that name none.
    #[serde(skip_serializing_if = "is_default")]
    pub container_defaults: ContainerDefaults,
    /// What it may use, though tenants in general may not.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Allow,
    /// All that it may use, of what tenants in general may.
    #[serde(skip_serializing_if = "is_default")]
    pub restrict: Restrictions,
    /// Where all of its new pods run.
    #[serde(skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// The host's Secrets and ConfigMaps that each of its namespaces has a copy of.
    #[serde(skip_serializing_if = "is_default")]
    pub copies: Vec<CopySource>,
    /// `Some(false)` leaves its new pods with the host's names, DNS and API server.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_view: Option<bool>,
    /// The template in the gateway's configuration that fills in, once, the fields that are not
    /// set.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<String>,
    /// Whether later changes of the template reach it too.
    #[serde(skip_serializing_if = "is_default")]
    pub follow_template: bool,
    /// The values that it has from the template that it follows.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) inherited: Option<serde_json::Value>,
    /// The user of the host who may extend and delete it, and get its kubeconfigs, without the verb
    /// `manage`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    /// When it is deleted, with all that it has.
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: Option<Time>,
    /// Whether its credentials are refused. Its data stays, and its pods go on running.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: bool,
    /// Labels that all its namespaces have, and that it cannot change.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sleep: SleepPolicy,
    /// Whether the host refuses to delete it.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    #[serde(skip)]
    pub(crate) unreadable: Option<unreadable::Unreadable>,
}

/// A role for some of the tenant's identities. All names are as the tenant sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Access {
    /// `admin` for the tenant's admin role, or the name of a ClusterRole of the host.
    pub role: String,
    /// The users that hold the role.
    pub users: Vec<String>,
    /// The groups that hold the role.
    pub groups: Vec<String>,
    /// The service accounts that hold the role.
    pub service_accounts: Vec<ServiceAccountRef>,
}

/// A service account of the tenant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceAccountRef {
    /// Its namespace, as the tenant sees it.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// A level of the Pod Security Standards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PodSecurity {
    /// No restriction: the tenant can take over nodes.
    Privileged,
    /// No known privilege escalation.
    #[default]
    Baseline,
    /// Hardened pods only.
    Restricted,
}

/// The defaults of a LimitRange.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ContainerDefaults {
    /// The default requests.
    pub requests: Quantities,
    /// The default limits.
    pub limits: Quantities,
}

/// What the gateway observed, and whose credentials are revoked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TenantStatus {
    /// The Tenant's own UID, once its prefix was found free. A create cannot set the status, and a
    /// status that is restored from a backup names another UID.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted_uid: Option<String>,
    /// `Ready` and `RolesResolved`.
    pub conditions: Vec<Condition>,
    /// How many namespaces the tenant has.
    pub namespaces: u32,
    /// For each user, the time up to which issued credentials are refused. It is kept here, and not
    /// in the spec, so that replacing the object from a file cannot undo a revocation.
    pub revocations: BTreeMap<String, MicroTime>,
    /// The UIDs of the Tenants that it was restored from, whose client certificates it accepts.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) former_uids: Vec<String>,
    /// Set from before the first of its RoleBindings is taken out of force until the last is back.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) bindings_suspended: bool,
    /// The shared API groups in which it has made CRDs. Those names stay its own when the CRDs are
    /// gone, since its roles and owner references must not change their meaning.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) taken_groups: Vec<String>,
    /// The namespaces that keep their names on the host.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) adopted: BTreeMap<String, Adoption>,
    /// The names that are too long for the prefix, and when each was last given to a namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) long_names: BTreeMap<String, Time>,
    /// Set from a change of the adopted namespaces until `names_version` has been raised past it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) renaming: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) names_version: Option<String>,
    /// Set while it has more objects than `spec.objectLimit` allows.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) full: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) credentials: BTreeMap<String, IssuedCredential>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) last_used: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sleep: Option<Sleep>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) woken_at: Option<Time>,
    /// Why a pod that was put away for a sleep has not come back.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unrestored: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) quota: Option<Ledger>,
}

impl TenantSpec {
    /// The names of the copies that each new pod pulls its images with.
    pub(crate) fn pull_secrets(&self) -> impl Iterator<Item = &str> {
        let marked = self.copies.iter().filter(|source| source.pull_secret);
        marked.map(|source| source.name.as_str())
    }

    /// Whether the gateway adds anything to its new pods, besides their view.
    pub(crate) fn has_pod_defaults(&self) -> bool {
        !is_default(&self.placement) || self.pull_secrets().next().is_some()
    }

    pub(crate) fn effective_object_limit(&self) -> u64 {
        self.object_limit.map_or(DEFAULT_OBJECT_LIMIT, u64::from)
    }

    pub(crate) fn effective_namespace_limit(&self) -> usize {
        self.namespace_limit.unwrap_or(DEFAULT_NAMESPACE_LIMIT) as usize
    }
}

impl Tenant {
    /// Whether the gateway has made everything that the current spec asks for.
    pub fn is_ready(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self.is_admitted()
            && self.condition(READY).is_some_and(|ready| {
                ready.status == "True" && ready.observed_generation == self.metadata.generation
            })
    }

    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status
            .as_ref()?
            .conditions
            .iter()
            .find(|condition| condition.type_ == kind)
    }

    /// Whether the namespaces with its prefix are its own. The finalizer alone proves nothing:
    /// manifests get copied.
    pub(crate) fn is_admitted(&self) -> bool {
        let admitted = self
            .status
            .as_ref()
            .and_then(|status| status.admitted_uid.as_ref());
        self.has_finalizer() && admitted.is_some() && admitted == self.metadata.uid.as_ref()
    }

    /// Whether it has more objects than `spec.objectLimit` allows.
    pub(crate) fn is_full(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.full)
    }

    pub(crate) fn taken_groups(&self) -> &[String] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.taken_groups)
    }

    /// For an object that the host should delete along with this Tenant.
    pub(crate) fn owner_reference(&self) -> serde_json::Value {
        serde_json::json!({
            "apiVersion": "kubeveil.dev/v1alpha1",
            "kind": "Tenant",
            "name": self.metadata.name,
            "uid": self.metadata.uid,
        })
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.finalizers()
            .iter()
            .any(|finalizer| finalizer == TENANT_FINALIZER)
    }

    /// Its own UID and those that it has taken over. A client certificate must name one of them.
    pub(crate) fn credential_uids(&self) -> impl Iterator<Item = &String> {
        let former = self.status.iter().flat_map(|status| &status.former_uids);
        self.metadata.uid.iter().chain(former)
    }

    /// The time up to which credentials that were issued to `user` are refused.
    pub(crate) fn revoked_until(&self, user: &str) -> Option<std::time::SystemTime> {
        Some(self.status.as_ref()?.revocations.get(user)?.0.into())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_format() {
        let stored: serde_json::Value =
            serde_saphyr::from_str(include_str!("v1alpha1.yaml")).unwrap();
        let tenant: Tenant = serde_json::from_value(stored.clone()).unwrap();
        assert!(tenant.is_admitted());
        assert_eq!(serde_json::to_value(tenant).unwrap(), stored);
    }
}
