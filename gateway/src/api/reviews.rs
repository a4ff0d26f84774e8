//! Who somebody in the tenant is, and what they may do. The host answers for what it authorizes, and we
//! for what we do.

use http::{Method, StatusCode};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Route, Status, User};
use kubeveil_translate::{Resource, Verb, WrittenRules};
use serde_json::{Value, json};

use super::caller::{Caller, virtual_account};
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
    require_create(call, resource)?;
    let wider = caller.with_common_groups();
    let caller = wider.as_ref().unwrap_or(caller);

    // The host decodes and validates the question, in any encoding, and repeats it in its answer.
    let mut answer: Value = caller.route(&services.upstream).json(call).await?;
    match review {
        Review::WhoAmI => answer["status"] = json!({"userInfo": caller.user}),
        Review::CanI => {
            if let Some(allowed) = own_verdict(&services.directory, caller, &answer["spec"])? {
                answer["status"] = json!({"allowed": allowed});
            }
        }
        // These two need a permission, and so have functions of their own.
        Review::Token | Review::Access => return Err(refusals::no_such_path()),
        Review::Rules => {
            if let Some(Value::Array(rules)) = answer.pointer_mut("/status/resourceRules") {
                rules.retain(|rule| rule["resources"] != json!([WrittenRules::RESOURCE]));
                rules.extend(own_rules(&services.directory, caller));
            }
        }
    }
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}

/// A token that is not of this tenant's service accounts gets the answer that a made-up one does.
pub(super) async fn token(
    as_gateway: Route<'_>,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
) -> Result<Response, Status> {
    require_create(call, resource)?;
    let mut answer: Value = as_gateway.json(call).await?;
    let own = virtual_account(&caller.tenant, answer.text("status.user.username"));
    match own.filter(|_| answer.at("status.authenticated") == true) {
        Some(account) => {
            answer.set("status.user.username", account.name);
            answer.set("status.user.groups", account.groups);
        }
        None => answer["status"] = json!({"user": {}, "error": "invalid bearer token"}),
    }
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}

/// Asks the question as the user that it is about, who is mapped into the tenant like any other.
pub(super) async fn access(
    services: &Services,
    as_gateway: Route<'_>,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
) -> Result<Response, Status> {
    require_create(call, resource)?;
    // The host decodes and validates the question. Its verdict is about the host's names, and is dropped.
    let mut answer: Value = as_gateway.json(call).await?;
    let spec = &answer["spec"];
    let name = Some(spec.text("user"))
        .filter(|name| !name.is_empty())
        .unwrap_or("system:anonymous");
    let groups = Vec::from_iter(spec.items("groups").iter().filter_map(Value::as_str));
    let subject = Caller::exactly(
        caller.tenant.clone(),
        User::new(name, groups),
        caller.proof.clone(),
    )?;

    let directory = &services.directory;
    let verdict = if let Some(url) = spec.get("nonResourceAttributes") {
        let (verb, path) = (url.text("verb"), url.text("path"));
        Some(
            subject.is_admin()
                || discovery::allows(verb, path)
                || subject.is_bound_to_path(directory, verb, path),
        )
    } else {
        own_verdict(directory, &subject, spec)?
    };
    let is_allowed = match verdict {
        Some(is_allowed) => is_allowed,
        None => {
            let url = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
            let mut review = Call::new(Method::POST, url)?.in_trace_of(call);
            review
                .set_json(&json!({"spec": {"resourceAttributes": spec["resourceAttributes"]}}))?;
            let of_host: Value = subject.route(&services.upstream).json(&review).await?;
            of_host.at("status.allowed") == true
        }
    };
    answer["status"] = json!({"allowed": is_allowed});
    Ok(Body::json_response(StatusCode::CREATED, &answer))
}

fn require_create(call: &Call, resource: &Resource) -> Result<(), Status> {
    if call.request.verb != Verb::Create || resource.name.is_some() {
        return Err(refusals::no_such_method());
    }
    Ok(())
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
        // A Role can name a resource that nobody serves too, and the host knows of that.
        return Ok(
            match (caller.schema.is_own_group(action.group), is_granted) {
                (true, false) if !action.group.contains(':') => None,
                (is_own, is_granted) => Some((is_own || action.plural == "*") && is_granted),
            },
        );
    };
    Ok(match way {
        Way::OwnInCluster => Some(caller.may_everywhere(directory, action)),
        Way::Forwarded | Way::Own if caller.may_everywhere(directory, action) => Some(true),
        Way::Review if action.plural.starts_with("self") => None,
        Way::Forwarded | Way::Own => None,
        _ if !caller.schema.offers(action)? => Some(false),
        _ if caller.may_in_cluster(directory, action) => Some(true),
        // The object is a real one of the host, where a RoleBinding may allow reading it.
        Way::Prefixed if action.verb == "get" => None,
        Way::Prefixed | Way::Filtered | Way::Stored | Way::Review => Some(false),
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
        if !verbs.is_empty() && resource.way != Way::Review {
            rules.push(json!({
                "verbs": verbs,
                "apiGroups": [resource.group],
                "resources": [resource.plural],
            }));
        }
    }
    rules
}
