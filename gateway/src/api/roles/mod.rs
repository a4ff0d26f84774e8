//! ClusterRoles and ClusterRoleBindings. The gateway acts for the tenant, on objects whose names
//! have its prefix.

mod listing;
mod patch;
mod read;
mod write;

use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Resource, Verb};
use serde_json::{Value, json};

use super::caller::{Action, Caller};
use super::{Api, copy_warnings, refusals};
use crate::roles::{self, BOOTSTRAPPING_LABEL, Kind};
use crate::tenant::TenantName;

/// One tenant's objects of one kind.
#[derive(Clone)]
struct Collection {
    api: Api,
    tenant: TenantName,
    kind: Kind,
}

pub(super) async fn serve(
    api: &Api,
    caller: &Caller,
    call: &Call,
    resource: &Resource,
    kind: Kind,
) -> Result<Response, Status> {
    let verb = call.request.verb;
    let (Some(action), None) = (Action::of(&call.request), &resource.subresource) else {
        return Err(refusals::no_such_path());
    };
    if !caller.may_in_cluster(&api.directory, action) {
        return Err(refusals::not_allowed(caller, verb, resource));
    }
    if matches!(verb, Verb::Create | Verb::Update | Verb::Patch) {
        check_escalation(api, caller, resource, kind)?;
    }
    let collection = Collection {
        api: api.clone(),
        tenant: caller.tenant.name.clone(),
        kind,
    };
    match (verb, &resource.name) {
        (Verb::Get, Some(name)) => collection.get(call, name).await,
        (Verb::List, _) => collection.list(call).await,
        (Verb::Watch, _) => collection.watch(call).await,
        (_, Some(name)) if collection.is_built_in(name) => Err(refusals::forbidden(
            resource,
            "the built-in ClusterRoles are the host's, and tenants can only read them",
        )),
        (Verb::Create, None) | (Verb::Update | Verb::Patch, Some(_)) => {
            collection.write(caller, call, resource).await
        }
        (Verb::Delete, Some(name)) => collection.delete(call, name).await,
        (Verb::DeleteCollection, None) => collection.delete_all(call).await,
        _ => Err(refusals::no_such_method()),
    }
}

/// A real cluster also lets others write what stays within the rights that they hold.
fn check_escalation(
    api: &Api,
    caller: &Caller,
    resource: &Resource,
    kind: Kind,
) -> Result<(), Status> {
    let verb = if kind == Kind::Role {
        "escalate"
    } else {
        "bind"
    };
    let action = Action {
        verb,
        group: &resource.group,
        plural: "clusterroles",
        subresource: None,
        name: None,
    };
    if caller.may_in_cluster(&api.directory, action) {
        return Ok(());
    }
    let why = format!(
        "user {:?} could gain rights by this, and needs the verb {verb} on all clusterroles",
        caller.user.name
    );
    Err(refusals::forbidden(resource, &why))
}

impl Collection {
    fn is_built_in(&self, name: &str) -> bool {
        self.kind == Kind::Role && self.api.directory.is_built_in_role(name)
    }

    fn host_name(&self, name: &str) -> String {
        if self.is_built_in(name) {
            name.into()
        } else {
            roles::stored_prefix(&self.tenant) + name
        }
    }

    /// The call in the host's names, for an answer that we can read.
    fn for_host(&self, call: &Call, name: Option<&str>) -> Result<Call, Status> {
        let mut call = call.clone();
        call.accept_only_json()?;
        if call.request.query.get("includeObject") == Some("None") {
            call.request.query.remove("includeObject");
        }
        if let Some(resource) = call.request.resource_mut() {
            resource.name = name.map(|name| self.host_name(name));
        }
        Ok(call)
    }

    /// Sends a call that is in the host's names. A failure comes out in the tenant's.
    async fn send(&self, call: &Call) -> Result<Response, Status> {
        let (head, body) = self.api.as_gateway().forward(call).await?.into_parts();
        if head.status.is_success() {
            return Ok(Response::from_parts(head, body));
        }
        let text = String::from_utf8_lossy(&body.bytes().await?)
            .replace(&roles::stored_prefix(&self.tenant), "");
        let text = text.replace("metadata.annotations.stored.kubeveil.dev/", "");
        Status::check(Response::from_parts(head, bytes::Bytes::from(text).into())).await
    }

    /// The answer for the tenant, from the host's about one object.
    async fn respond(&self, response: Response) -> Result<(Response, Value), Status> {
        let (head, body) = response.into_parts();
        let mut object: Value = body.json().await?;
        if object["kind"] == "Status" {
            let name = object
                .text("details.name")
                .replace(&roles::stored_prefix(&self.tenant), "");
            object.set("details.name", name);
        } else if !self.show(&mut object) {
            return Err(Status::new(
                StatusCode::NOT_FOUND,
                "the object is not this tenant's",
            ));
        }
        let mut response = Body::json_response(head.status, &object);
        copy_warnings(&head.headers, response.headers_mut());
        Ok((response, object))
    }

    /// Turns an object or a Table into what the tenant sees. False if that is nothing.
    fn show(&self, object: &mut Value) -> bool {
        if object["kind"] == "Table" {
            let rows = object
                .items_mut("rows")
                .iter_mut()
                .filter_map(|row| self.show_row(row).then(|| row.take()));
            object["rows"] = rows.collect();
            return !object.items("rows").is_empty();
        }
        if !roles::to_virtual(&self.tenant, object) {
            let label = Some(object.label(BOOTSTRAPPING_LABEL));
            return self.kind == Kind::Role
                && roles::is_built_in(object.text("metadata.name"), label);
        }
        if object.has("aggregationRule") {
            object["rules"] = json!(
                *self
                    .api
                    .directory
                    .declared_rules(&self.tenant, object.text("metadata.name"))
            );
        }
        true
    }

    fn show_row(&self, row: &mut Value) -> bool {
        let mut whole = json!({"metadata": row.at("object.metadata")});
        if !self.show(&mut whole) {
            return false;
        }
        self.show(&mut row["object"]);
        let subjects = |kind: &str| {
            let named = whole
                .items("subjects")
                .iter()
                .filter(|subject| subject["kind"] == kind)
                .map(|subject| match kind {
                    "ServiceAccount" => {
                        format!("{}/{}", subject.text("namespace"), subject.text("name"))
                    }
                    _ => subject.text("name").into(),
                });
            Value::from(named.collect::<Vec<_>>().join(", "))
        };
        match row.items_mut("cells") {
            [name, role, _age, users, groups, accounts] if self.kind == Kind::Binding => {
                *name = whole.at("metadata.name").clone();
                *role = format!("ClusterRole/{}", whole.text("roleRef.name")).into();
                [*users, *groups, *accounts] = ["User", "Group", "ServiceAccount"].map(subjects);
            }
            [name, ..] => *name = whole.at("metadata.name").clone(),
            [] => {}
        }
        true
    }
}
