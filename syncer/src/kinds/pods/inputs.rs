//! What the translation of a pod reads, gathered first so that it can be a pure function.

use kubeveil_program::guards::Allow;
use serde_json::Value;

use crate::{Names, kinds::common::References};

/// What a pod's translation depends on, besides the pod.
pub(super) struct PodInputs<'a> {
    pub(super) names: &'a Names,
    pub(super) references: &'a References,
    pub(super) api_ip: &'a str,
    pub(super) dns_ip: Option<String>,
    /// The Services that the pod gets variables for.
    pub(super) services: Vec<Value>,
    /// Every virtual Namespace, if the pod's affinity needs them.
    pub(super) namespaces: Vec<Value>,
    pub(super) hosts_image: &'a str,
    pub(super) node_selector: &'a [(String, String)],
    pub(super) tolerations: &'a [Value],
    pub(super) allow: &'a Allow,
    pub(super) maps_accounts: bool,
    pub(super) maps_priorities: bool,
}
