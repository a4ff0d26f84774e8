//! `kubectl auth whoami` and `can-i`. The host answers for what it authorizes, and we for what we
//! do.

use http::StatusCode;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Resource, Verb, WrittenRules};
use serde_json::{Value, json};

use super::caller::Caller;
use super::services::Services;
use super::{discovery, refusals};
use crate::directory::Directory;
use crate::kinds::Review;
use crate::model::rbac::Action;
use crate::model::schema::{OBJECT_VERBS, Way};

pub(super) async fn serve(
    services: &Services,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
    review: Review,
) -> Result<Response, Status> {
    if call.request.verb != Verb::Create || resource.name.is_some() {
        return Err(refusals::no_such_method());
    }

    // The host decodes and validates the question, in any encoding, and repeats it in its answer.
    let mut answer: Value = caller.route(&services.upstream).json(call).await?;
    match review {
        Review::WhoAmI => answer["status"] = json!({"userInfo": caller.user}),
        Review::CanI => {
            if let Some(allowed) = own_verdict(&services.directory, caller, &answer["spec"])? {
                answer["status"] = json!({"allowed": allowed});
            }
        }
        Review::Rules => {
            if let Some(Value::Array(rules)) = answer.pointer_mut("/status/resourceRules") {
                rules.retain(|rule| rule["resources"] != json!([WrittenRules::RESOURCE]));
                rules.extend(own_rules(&services.directory, caller));
            }
        }
    }
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}

/// `None` where the host's verdict stands.
fn own_verdict(
    directory: &Directory,
    caller: &Caller,
    spec: &Value,
) -> Result<Option<bool>, Status> {
    let Some(attributes) = spec.get("resourceAttributes") else {
        let field = |name| {
            spec["nonResourceAttributes"][name]
                .as_str()
                .unwrap_or_default()
        };
        return Ok((!discovery::allows(field("verb"), field("path"))).then_some(false));
    };

    let field = |name| attributes[name].as_str().filter(|text| !text.is_empty());
    let action = Action {
        verb: field("verb").unwrap_or_default(),
        group: field("group").unwrap_or_default(),
        plural: field("resource").unwrap_or_default(),
        subresource: field("subresource"),
        name: field("name"),
    };

    if action.verb == "impersonate" && action.group.is_empty() && caller.is_admin() {
        return Ok(Some(true));
    }
    let Some(way) = caller.schema.way(action.group, action.plural)? else {
        // A real cluster goes by the roles, whether or not the CRD is there yet.
        let is_granted = caller.is_admin() || caller.is_bound_to(&caller.tenant, directory, action);
        return Ok(Some(caller.schema.is_own_group(action.group) && is_granted));
    };
    Ok(match way {
        Way::Refused => Some(false),
        Way::OwnInCluster => Some(caller.may_everywhere(directory, action)),
        Way::Forwarded | Way::Own if caller.may_everywhere(directory, action) => Some(true),
        Way::Forwarded | Way::Own | Way::Review => None,
        _ if !caller.schema.offers(action)? => Some(false),
        _ if caller.may_in_cluster(directory, action) => Some(true),
        // The object is a real one of the host, where a RoleBinding may allow reading it.
        Way::Prefixed if action.verb == "get" => None,
        Way::Prefixed | Way::Filtered | Way::Stored => Some(false),
    })
}

/// The caller's rights on the resources that the gateway authorizes. The host knows none of them.
fn own_rules(directory: &Directory, caller: &Caller) -> Vec<Value> {
    let mut rules = Vec::new();
    for resource in caller.schema.cluster_scoped() {
        let is_held = |verb: &&str| {
            let action = Action::new(verb, resource.group, resource.plural);
            caller.schema.offers(action) == Ok(true) && caller.may_in_cluster(directory, action)
        };
        let verbs: Vec<_> = OBJECT_VERBS.into_iter().filter(is_held).collect();
        if !verbs.is_empty() && !matches!(resource.way, Way::Review | Way::Refused) {
            rules.push(json!({
                "verbs": verbs,
                "apiGroups": [resource.group],
                "resources": [resource.plural],
            }));
        }
    }
    rules
}
