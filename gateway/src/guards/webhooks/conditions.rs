//! Which of the host's calls a tenant's webhook may see.
//!
//! It sees its tenant's own, and those by which the host's controllers make workloads from the tenant's
//! templates. The admission policies judge these as they do the tenant's. It sees no other: not the
//! kubelet's, the scheduler's, a drain's, the garbage collector's, the gateway's, nor any in which the
//! host trusts its controller, such as the write of an EndpointSlice or the binding of a claim.

use kubeveil_controller::Json;
use kubeveil_translate::NameMap;
use serde_json::{Value, json};

use crate::directory::TenantEntry;
use crate::model::api_groups::group_prefix;
use crate::model::cel::append_to;
use crate::model::host_names::SERVICE_ACCOUNT_PREFIX;

const FROM_TEMPLATES: [&str; 4] = [
    "/persistentvolumeclaims",
    "/pods",
    "apps/replicasets",
    "batch/jobs",
];
/// What in CEL goes over a list, or makes a long one from little.
const LOOPS: [&str; 13] = [
    "all",
    "distinct",
    "exists",
    "existsOne",
    "exists_one",
    "filter",
    "map",
    "range",
    "sortBy",
    "split",
    "transformList",
    "transformMap",
    "transformMapEntry",
];
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLERS: &str = "system:serviceaccount:kube-system:";

/// Who has made a call that a tenant's webhook may see.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Tenant,
    /// It has a few workers for all tenants.
    Controller,
}

/// For which calls the host evaluates a tenant's match conditions. For others they count as true.
#[derive(Clone, Copy)]
pub(super) enum Evaluated {
    Always,
    ForTenant,
}

/// `request` is that of an AdmissionReview. The host has checked this already, by [`condition`].
pub(crate) fn origin(tenant: &TenantEntry, request: &Value) -> Option<Origin> {
    let user = request.text("userInfo.username");
    if own_users(tenant).any(|start| user.starts_with(&start)) {
        return Some(Origin::Tenant);
    }
    let resource = format!(
        "{}/{}",
        request.text("resource.group"),
        request.text("resource.resource")
    );
    let is_made = request["operation"] == "CREATE" && request.text("subResource").is_empty();
    let is_controller = user == CONTROLLER_MANAGER || user.starts_with(CONTROLLERS);
    (is_controller && is_made && FROM_TEMPLATES.contains(&&*resource)).then_some(Origin::Controller)
}

/// One expression for ours and all of the tenant's match conditions.
///
/// Ours is first, and the rest is not evaluated where it is false. As a condition of its own, one of
/// the tenant's could use up the cost limit, and so fail a call that it must not see.
pub(super) fn condition(tenant: &TenantEntry, written: &[Value], scope: Evaluated) -> String {
    let tests =
        own_users(tenant).map(|start| format!("request.userInfo.username.startsWith('{start}')"));
    let by_tenant = format!("({})", Vec::from_iter(tests).join(" || "));
    let by_controller = format!(
        "(request.operation == 'CREATE' && request.?subResource.orValue('') == '' \
         && request.resource.group + '/' + request.resource.resource in {} \
         && (request.userInfo.username == '{CONTROLLER_MANAGER}' || request.userInfo.username.startsWith('{CONTROLLERS}')))",
        json!(FROM_TEMPLATES)
    );
    // The host has compiled each by itself, so its brackets match. It may end in a comment.
    let theirs = written.iter().map(|one| {
        format!(
            " && ({}\n)",
            in_virtual_names(tenant, one.text("expression"))
        )
    });
    let theirs = String::from_iter(theirs);
    match scope {
        Evaluated::Always => format!("({by_tenant} || {by_controller}){theirs}"),
        Evaluated::ForTenant => format!("{by_controller} || ({by_tenant}{theirs})"),
    }
}

/// Whether a controller of the host may have to wait while this webhook's conditions are evaluated.
pub(super) fn costs_controllers(webhook: &Value) -> bool {
    let is_template = |resource: &Value| {
        let plural = resource
            .as_str()
            .and_then(|text| text.split('/').next())
            .unwrap_or_default();
        plural == "*"
            || FROM_TEMPLATES
                .iter()
                .any(|one| one.rsplit('/').next() == Some(plural))
    };
    let rules = webhook.items("rules");
    !webhook.items("matchConditions").is_empty()
        && rules
            .iter()
            .flat_map(|rule| rule.items("resources"))
            .any(is_template)
}

/// Whether its conditions may take longer than a pass over the object, as loops within loops do.
pub(super) fn may_be_slow(webhook: &Value) -> bool {
    let words = webhook.items("matchConditions").iter().flat_map(|one| {
        one.text("expression")
            .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
    });
    words.filter(|word| LOOPS.contains(word)).count() > 1
}

/// What the host's names for the tenant's users and service accounts start with.
fn own_users(tenant: &TenantEntry) -> impl Iterator<Item = String> {
    let adopted = tenant
        .object()
        .held_namespaces()
        .into_iter()
        .map(|name| format!("{name}:"));
    let accounts = [tenant.name.namespace_prefix()].into_iter().chain(adopted);
    let accounts = accounts.map(|start| format!("{SERVICE_ACCOUNT_PREFIX}{start}"));
    [tenant.names.subject_to_host("")]
        .into_iter()
        .chain(accounts)
}

/// Takes the prefix off wherever the expression reads a name by its plain path.
fn in_virtual_names(tenant: &TenantEntry, expression: &str) -> String {
    let without = |prefix: &str| format!(".replace('{prefix}', '', 1)");
    let prefix = tenant.name.namespace_prefix();
    // A long name is spelled out only for an expression that names it, so that none grows much.
    let named = tenant
        .object()
        .long_names()
        .filter(|name| expression.contains(name));
    let lengthened = String::from_iter(named.map(|name| {
        format!(
            ".replace('{}', '{name}', 1)",
            tenant.names.host_namespace(name)
        )
    }));
    let namespace = format!("{lengthened}{}", without(&prefix));
    let users = without(&tenant.names.subject_to_host(""));
    let subject = format!("{users}{lengthened}.replace(':{prefix}', ':', 1)");

    let namespaces = [
        "request.namespace",
        "object.metadata.namespace",
        "oldObject.metadata.namespace",
    ];
    let groups = [
        "request.kind.group",
        "request.resource.group",
        "request.requestKind.group",
        "request.requestResource.group",
        "object.apiVersion",
        "oldObject.apiVersion",
    ];
    let edited = append_to(expression, &namespaces, &namespace);
    let optional = [
        "request.?namespace",
        "object.metadata.?namespace",
        "oldObject.metadata.?namespace",
    ];
    let edited = append_to(
        &edited,
        &optional,
        &format!(".optMap(name, name{namespace})"),
    );
    let edited = append_to(&edited, &groups, &without(&group_prefix(&tenant.name)));
    let edited = append_to(&edited, &["request.userInfo.username"], &subject);
    append_to(
        &edited,
        &["request.userInfo.groups"],
        &format!(".map(group, group{subject})"),
    )
}
