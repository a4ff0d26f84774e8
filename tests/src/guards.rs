//! The cases of `guards.yaml`, which hold the gateway's admission policies and the syncer's checks
//! together.

use serde_json::Value;

/// An object that a tenant may not create.
pub struct GuardCase {
    /// The last part of its collection's path.
    pub resource: String,
    /// What the refusal must name.
    pub cause: String,
    /// With a name that no other case has.
    pub object: Value,
    root: String,
}

impl GuardCase {
    /// All of them, and the `allow` under which they pass.
    pub fn all() -> (Vec<Self>, Value) {
        let mut file: Value = serde_saphyr::from_str(include_str!("../guards.yaml")).unwrap();
        let cases = file["cases"]
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
            .map(|(index, case)| {
                let (root, resource) = case["path"].as_str().unwrap().rsplit_once('/').unwrap();
                let mut object = case["object"].clone();
                object["metadata"]["name"] = format!("case-{index}").into();
                Self {
                    resource: resource.into(),
                    cause: case["cause"].as_str().unwrap().into(),
                    object,
                    root: root.into(),
                }
            });
        (cases.collect(), file["allow"].take())
    }

    /// Where it is created.
    pub fn collection(&self, namespace: &str) -> String {
        format!("/{}/namespaces/{namespace}/{}", self.root, self.resource)
    }
}
