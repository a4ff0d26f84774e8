//! The parts of a Tenant's spec that hold for all of its pods and namespaces.

use std::collections::BTreeMap;

use kubeveil_controller::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::is_default;

/// Where all of a tenant's new pods run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Placement {
    /// Added to each pod's node selector. A pod cannot ask for other values.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// Added to each pod's tolerations.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// The RuntimeClass of the pods that name none.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime_class: Option<String>,
}

/// A pod's toleration of the taints with one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Toleration {
    /// The taint's key.
    pub key: String,
    /// `Exists`, or by default `Equal`.
    #[serde(skip_serializing_if = "is_default")]
    pub operator: Option<String>,
    /// The taint's value.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// The taint's effect. The default is any.
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<String>,
}

/// All that a tenant may use, of what tenants in general may. `None` restricts nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Restrictions {
    /// Registries, or paths within them, that its images come from.
    #[serde(skip_serializing_if = "is_default")]
    pub registries: Option<Vec<String>>,
    /// The StorageClasses of its claims.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_classes: Option<Vec<String>>,
    /// The host's IngressClasses that its Ingresses may have. `<none>` allows one with no class.
    #[serde(skip_serializing_if = "is_default")]
    pub ingress_classes: Option<Vec<String>>,
    /// The RuntimeClasses of its pods. `<none>` allows a pod with no class.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime_classes: Option<Vec<String>>,
}

/// An object of the host, of which each of a tenant's namespaces has a copy under the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CopySource {
    /// Its kind.
    pub kind: CopyKind,
    /// The host's namespace that has it.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Whether each new pod gets this Secret among its `imagePullSecrets`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_secret: bool,
}

/// The kinds that can be copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CopyKind {
    /// A ConfigMap.
    ConfigMap,
    /// A Secret.
    Secret,
}

impl Toleration {
    /// As the admission policy `kubeveil-pods` spells a pod's toleration, to compare the two.
    fn spelled_out(&self) -> String {
        let operator = self.operator.as_deref().unwrap_or("Equal");
        let value = self.value.as_deref().unwrap_or_default();
        let effect = self.effect.as_deref().unwrap_or_default();
        format!("{}:{operator}:{value}:{effect}", self.key)
    }
}

/// The annotations through which the admission policies learn a tenant's rules, with their comma
/// lists. An empty text stands for no annotation.
pub(crate) fn rule_annotations(
    placement: &Placement,
    restrict: &Restrictions,
) -> [(&'static str, String); 6] {
    let only = |names: &Option<Vec<String>>| match names.as_deref() {
        None => String::new(),
        Some([]) => ",".into(),
        Some(names) => names.join(","),
    };
    let labels = placement.node_selector.iter();
    let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
    let tolerations = Vec::from_iter(placement.tolerations.iter().map(Toleration::spelled_out));
    [
        ("kubeveil.dev/placed-labels", labels.join(",")),
        ("kubeveil.dev/placed-tolerations", tolerations.join(",")),
        ("kubeveil.dev/only-registries", only(&restrict.registries)),
        (
            "kubeveil.dev/only-storage-classes",
            only(&restrict.storage_classes),
        ),
        (
            "kubeveil.dev/only-ingress-classes",
            only(&restrict.ingress_classes),
        ),
        (
            "kubeveil.dev/only-runtime-classes",
            only(&restrict.runtime_classes),
        ),
    ]
}

/// The keys of [`rule_annotations`].
pub(crate) fn rule_keys() -> [&'static str; 6] {
    rule_annotations(&Placement::default(), &Restrictions::default()).map(|(key, _)| key)
}

impl Placement {
    /// Takes out of a pod's spec what this has added, so that a pod which is made from it gets the
    /// placement of its own time.
    pub(crate) fn take_off(&self, spec: &mut Value) {
        if let Some(Value::Object(selector)) = spec.at_mut("nodeSelector") {
            selector.retain(|key, _| !self.node_selector.contains_key(key));
        }
        spec.retain("tolerations", |given| {
            !self.tolerations.iter().any(|added| json!(added) == *given)
        });
        if spec["runtimeClassName"] == json!(self.runtime_class) {
            spec.remove("runtimeClassName");
        }
    }
}
