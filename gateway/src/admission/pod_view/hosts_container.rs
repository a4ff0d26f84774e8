//! What the init container that writes a pod's `/etc/hosts` asks of its node.
//!
//! A pod holds the larger of what its init containers and its other containers request. With the
//! first container's amounts, ours would keep them held after that container has been resized.

use kubeveil_controller::Json;
use kubeveil_program::pod;
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use crate::host::resources::LIMIT_RANGES;
use crate::host::{Client, objects};
use crate::quota::amount;

/// With less, the container runtime takes seconds to start it.
const ENOUGH: [(&str, &str); 3] = [
    ("cpu", "50m"),
    ("memory", "32Mi"),
    ("ephemeral-storage", "16Mi"),
];

/// Lowers each amount that the container has to what is enough, or to the least that a LimitRange
/// allows.
pub(super) async fn shrink(
    client: &Client,
    host_namespace: &str,
    pod: &mut Value,
) -> Result<(), Status> {
    let first = pod
        .pointer_mut("/spec/initContainers/0")
        .filter(|first| first["name"] == pod::HOSTS_CONTAINER);
    let Some(Value::Object(bounds)) = first.and_then(|ours| ours.get_mut("resources")) else {
        return Ok(());
    };

    let ranges = objects::list(client, &LIMIT_RANGES, host_namespace).await;
    let ranges = ranges.map_err(|error| Status::unavailable(format!("{error:#}")))?;
    for (resource, enough) in ENOUGH {
        let least = least_allowed(&ranges, resource, enough);
        for amounts in bounds.values_mut() {
            if let Some(given) = amounts.get_mut(resource)
                && size(given) > size(&least)
            {
                given.clone_from(&least);
            }
        }
    }
    Ok(())
}

/// The largest of `enough` and the minimums that the LimitRanges set for a container.
fn least_allowed(ranges: &[Value], resource: &str, enough: &str) -> Value {
    ranges
        .iter()
        .flat_map(|range| range.items("spec.limits"))
        .filter(|limit| limit["type"] == "Container")
        .map(|limit| limit["min"][resource].clone())
        .chain([json!(enough)])
        .max_by_key(size)
        .unwrap_or_default()
}

fn size(quantity: &Value) -> u128 {
    amount::parse(quantity).unwrap_or_default()
}
