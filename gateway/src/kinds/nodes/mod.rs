//! The host's nodes and their metrics, where the operator shows them.

use super::contract::{Kind, Serving};

pub(super) const KINDS: &[Kind] = &[
    Kind::new("", "nodes", Serving::READ_ALL).offered_if(|config| config.read_nodes),
    Kind::new("metrics.k8s.io", "nodes", Serving::READ_ALL).offered_if(|config| config.read_nodes),
];
