//! What a backup asks of a resource: its paths, its sort, and when its objects are restored.

use kubeveil_controller::{Json, Resource};
use serde_json::Value;

use crate::cli::session::{escape, root_of};
use crate::guards::STARTER_NAME;
use crate::kinds::stored_resources;
use crate::model::api_groups::is_reserved_group;
use crate::model::workload::pod_spec_path;

/// The order of a restore. Nothing runs before all that it would look for, or make anew, is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Namespaces,
    /// Before the tenant's other policies, to which the gateway fits it.
    StarterPolicies,
    /// CRDs, classes and ClusterRoles.
    Definitions,
    Accounts,
    Bindings,
    /// Before custom resources, for which a controller of the host's would make new Secrets.
    Data,
    CustomResources,
    /// After the claims that a LimitRange might refuse by now, and before the pods that need it.
    LimitRanges,
    /// Before the operators that would make them again.
    OwnedWorkloads,
    Workloads,
    /// Ingresses, which lead to the workloads, and quotas, which might refuse some of them by now.
    Surroundings,
    /// Last, since they refuse writes until their pods run.
    Webhooks,
}

pub(super) trait Kind {
    fn group(&self) -> &str;
    /// Whether a CRD defines it.
    fn is_custom(&self) -> bool;
    /// Whether the gateway holds its objects in another form, and so keeps their field managers.
    fn is_stored(&self) -> bool;
    /// Whether an owner reference names an object of this resource, in whichever version.
    fn is_kind_of(&self, reference: &Value) -> bool;
    /// `PLURAL[.GROUP]`
    fn qualified(&self) -> String;
    /// `PLURAL[.GROUP]/[NAMESPACE/]NAME`, as `--skip` takes it.
    fn describe(&self, object: &Value) -> String;
    /// The path of its objects in one namespace, or with an empty name in all.
    fn collection(&self, namespace: &str) -> String;
    fn path(&self, namespace: &str, name: &str) -> String;
    fn stage(&self, object: &Value) -> Stage;
}

impl Kind for Resource {
    fn group(&self) -> &str {
        self.group_version().0
    }

    fn is_custom(&self) -> bool {
        !is_reserved_group(self.group())
    }

    fn is_stored(&self) -> bool {
        !self.namespaced && stored_resources().contains(self)
    }

    fn is_kind_of(&self, reference: &Value) -> bool {
        reference.text("kind") == self.kind && group_of(reference) == self.group()
    }

    fn qualified(&self) -> String {
        match self.group() {
            "" => self.plural.to_string(),
            group => format!("{}.{group}", self.plural),
        }
    }

    fn describe(&self, object: &Value) -> String {
        format!(
            "{}/{}",
            self.qualified(),
            kubeveil_controller::Key::of(object)
        )
    }

    fn collection(&self, namespace: &str) -> String {
        let root = root_of(&self.api_version);
        let plural = escape(&self.plural);
        if self.namespaced && !namespace.is_empty() {
            return format!("{root}/namespaces/{}/{plural}", escape(namespace));
        }
        format!("{root}/{plural}")
    }

    fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), escape(name))
    }

    fn stage(&self, object: &Value) -> Stage {
        if self.is_custom() {
            return Stage::CustomResources;
        }
        match &*self.plural {
            "namespaces" => Stage::Namespaces,
            "networkpolicies" if object.name() == STARTER_NAME => Stage::StarterPolicies,
            "roles" | "serviceaccounts" => Stage::Accounts,
            "clusterrolebindings" | "rolebindings" => Stage::Bindings,
            "limitranges" => Stage::LimitRanges,
            "ingresses" | "resourcequotas" => Stage::Surroundings,
            "mutatingwebhookconfigurations" | "validatingwebhookconfigurations" => Stage::Webhooks,
            _ if !self.namespaced => Stage::Definitions,
            _ if pod_spec_path(object).is_none() => Stage::Data,
            _ if owners(object).is_empty() => Stage::Workloads,
            _ => Stage::OwnedWorkloads,
        }
    }
}

/// The API group of an object, or of a reference to one.
pub(super) fn group_of(object: &Value) -> &str {
    let api_version = object.text("apiVersion");
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(super) fn owners(object: &Value) -> &[Value] {
    object.items("metadata.ownerReferences")
}

pub(super) fn managers(object: &Value) -> &[Value] {
    object.items("metadata.managedFields")
}
