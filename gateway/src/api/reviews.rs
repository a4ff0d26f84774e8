//! `kubectl auth whoami` and `can-i`. The host answers for what it authorizes, and we for what we
//! do.

use http::{Method, StatusCode};
use kubeveil_proxy::{Body, Call, Response, Route, Status};
use kubeveil_translate::{Resource, Verb};
use serde_json::{Value, json};

use super::caller::{Action, Caller};
use super::catalog::{Class, NAMESPACE_VERBS, Review};
use super::{Api, discovery, refusals};

pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
    review: Review,
) -> Result<Response, Status> {
    if call.request.verb != Verb::Create || resource.name.is_some() {
        return Err(refusals::no_such_method());
    }
    // The host decodes and validates the question, in any encoding, and repeats it in its answer.
    let mut answer: Value = caller.route(&api.host).json(call).await?;
    match review {
        Review::WhoAmI => answer["status"] = json!({"userInfo": caller.user}),
        Review::CanI => {
            if let Some(allowed) = own_verdict(api, caller, &answer["spec"])? {
                answer["status"] = json!({"allowed": allowed});
            }
        }
        Review::Rules => {
            if let Some(Value::Array(rules)) = answer.pointer_mut("/status/resourceRules") {
                rules.extend(own_rules(api, caller));
            }
        }
    }
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}

/// Asks the host whether the route's identity may do what these resource attributes say.
pub(super) async fn host_allows(route: Route<'_>, attributes: Value) -> Result<bool, Status> {
    let mut call = Call::new(
        Method::POST,
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    )?;
    call.set_json(&json!({"spec": {"resourceAttributes": attributes}}))?;
    Ok(route.json::<Value>(&call).await?["status"]["allowed"] == true)
}

/// `None` where the host's verdict stands.
fn own_verdict(api: &Api, caller: &Caller, spec: &Value) -> Result<Option<bool>, Status> {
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
    Ok(match api.catalog.class(action.group, action.plural)? {
        None | Some(Class::Refused) => Some(false),
        Some(Class::Namespaced) if caller.may_everywhere(&api.directory, action) => Some(true),
        Some(Class::Namespaced | Class::Review(_)) => None,
        Some(_) if !api.catalog.offers(action)? => Some(false),
        Some(_) if caller.may_in_cluster(&api.directory, action) => Some(true),
        Some(Class::Namespaces) if action.verb == "get" => None,
        Some(_) => Some(false),
    })
}

fn own_rules<'a>(api: &'a Api, caller: &'a Caller) -> impl Iterator<Item = Value> {
    let served_here =
        |(.., class): &(_, _, Class)| !matches!(class, Class::Review(_) | Class::Refused);
    api.catalog
        .cluster_scoped()
        .filter(served_here)
        .filter_map(|(group, plural, _)| {
            let is_held = |verb: &&str| {
                let action = Action {
                    verb,
                    group,
                    plural,
                    subresource: None,
                    name: None,
                };
                api.catalog.offers(action) == Ok(true)
                    && caller.may_in_cluster(&api.directory, action)
            };
            let verbs: Vec<_> = NAMESPACE_VERBS.into_iter().filter(is_held).collect();
            (!verbs.is_empty())
                .then(|| json!({"verbs": verbs, "apiGroups": [group], "resources": [plural]}))
        })
}
