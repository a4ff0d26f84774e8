//! Label selectors over namespaces, whose labels may be stored under inert keys.

use kubeveil_translate::{ApiRequest, Verb};
use kubeveil_view::Share;

use crate::kinds::contract::Context;
use crate::model::inert::key_to_host;
use crate::model::labels::TENANT_LABEL;
use crate::model::markers::{POD_SECURITY_LABEL, is_gateways};
use crate::model::selector::requirements;

/// Each key that is looked for under both of its names doubles the lists at the host.
const MAX_SPLIT_KEYS: usize = 3;

/// Moves the requirements that may concern an inert label from the request into the share.
pub(super) fn share_for(context: &Context, request: &mut ApiRequest) -> Share {
    let given = request.query.get("labelSelector").unwrap_or_default();
    let given = given.to_owned();
    let is_reserved = |key| context.provisioner.is_reserved_key(&context.tenant, key);
    let mut all = requirements(&given);
    all.sort_by_key(|requirement| !is_reserved(key_of(requirement)));

    let mut kept = Vec::new();
    let mut selectors = vec![format!("{TENANT_LABEL}={}", context.tenant.name)];
    for requirement in all {
        let key = key_of(requirement);
        let inert = key_to_host(key);
        let mapped = requirement.replacen(key, &inert, 1);
        if key.is_empty() || is_gateways(key) || key == POD_SECURITY_LABEL {
            kept.push(requirement.to_owned());
        } else if request.verb == Verb::List && selectors.len() < 1 << MAX_SPLIT_KEYS {
            let split = |rest: &String| {
                [
                    format!("{requirement},!{inert},{rest}"),
                    format!("{mapped},{inert},{rest}"),
                ]
            };
            selectors = selectors.iter().flat_map(split).collect();
        } else if is_reserved(key) {
            // One watch of the host has one selector, and so follows what the tenant has written.
            kept.push(mapped);
        } else {
            kept.push(requirement.to_owned());
        }
    }
    if !given.is_empty() {
        request.query.set("labelSelector", kept.join(","));
    }

    let everything = Share::namespaces(&context.translator);
    let share = Share::new(move |name| everything.contains(name));
    selectors.into_iter().fold(share, Share::selected_by)
}

fn key_of(requirement: &str) -> &str {
    let is_delimiter = |character: char| "=!()<>".contains(character) || character.is_whitespace();
    let mut words = requirement.split(is_delimiter);
    words.find(|word| !word.is_empty()).unwrap_or_default()
}
