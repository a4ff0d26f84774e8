//! ClusterRoleBindings.

use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use kubeveil_controller::Json;
use kubeveil_program::dns_names;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{content, effect, protobuf};
use crate::guards::{LimitReached, MAX_COPIES};

use crate::kinds::contract::{Context, Invalid, StoredRefusal, StoredWrite, require};
use crate::model::host_names::NO_STORED_OBJECT;
use crate::model::rbac::{RBAC_GROUP, RbacKind};
use crate::model::stored::name_problem;

const ROLE_NAME: &str = "roleRef.name";

pub(super) struct Bindings;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    subjects: Option<Vec<Subject>>,
    role_ref: Option<RoleRef>,
}

impl content::Content for Bindings {
    fn kind(&self) -> RbacKind {
        RbacKind::Binding
    }

    fn fields(&self) -> &'static [&'static str] {
        &["roleRef", "subjects"]
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        protobuf::binding(message)
    }

    fn to_host(&self, content: Value) -> Result<Value, Invalid> {
        let mut binding: Content = content::parse(content)?;
        for (index, subject) in binding.subjects.iter_mut().flatten().enumerate() {
            check_subject(subject, |name| format!("subjects[{index}].{name}"))?;
        }
        if let Some(role) = &binding.role_ref {
            check_role(role)?;
        }
        let mut content = content::canonical(&binding);
        if content.has("roleRef") {
            content.set("roleRef.apiGroup", RBAC_GROUP);
        }
        Ok(content)
    }

    fn fill_inert(&self, stored: &mut Value) {
        stored["roleRef"] =
            json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": NO_STORED_OBJECT});
    }

    fn fill_cells(&self, binding: &Value, cells: &mut [Value]) {
        if let [role, _age, users, groups, accounts] = cells {
            *role = format!("ClusterRole/{}", binding.text(ROLE_NAME)).into();
            *users = subjects_cell(binding, "User");
            *groups = subjects_cell(binding, "Group");
            *accounts = subjects_cell(binding, "ServiceAccount");
        }
    }

    fn validate(&self, context: &Context, write: StoredWrite<'_>) -> Result<(), StoredRefusal> {
        let invalid = |why| Err(StoredRefusal::Invalid(Invalid::new("roleRef", why)));
        let role = write.new.at(ROLE_NAME);
        match write.old.map(|old| &old.shown) {
            Some(old) if old.at(ROLE_NAME) == role || (role.is_null() && write.is_partial) => {
                Ok(())
            }
            Some(_) => invalid("Invalid value: cannot change roleRef"),
            None if role.is_null() => invalid("Required value"),
            None => {
                let bindings = effect::check_room(context, RbacKind::Binding)? + 1;
                let namespaces = context.directory.namespaces_of(&context.tenant.name).len();
                if bindings * namespaces > MAX_COPIES {
                    return Err(StoredRefusal::Forbidden(LimitReached::Copies.to_string()));
                }
                Ok(())
            }
        }
    }
}

/// A subject that the host would refuse in a RoleBinding must not get that far.
fn check_subject(subject: &mut Subject, field: impl Fn(&str) -> String) -> Result<(), Invalid> {
    require(!subject.name.is_empty(), &field("name"), "Required value")?;
    let group = subject.api_group.as_deref().unwrap_or_default();
    match &*subject.kind {
        "ServiceAccount" => {
            let has_namespace = subject
                .namespace
                .as_ref()
                .is_some_and(|name| !name.is_empty());
            require(
                dns_names::is_subdomain(&subject.name),
                &field("name"),
                "Invalid value: must be a DNS subdomain",
            )?;
            require(has_namespace, &field("namespace"), "Required value")?;
            require(
                group.is_empty(),
                &field("apiGroup"),
                "Unsupported value: must be empty",
            )
        }
        "User" | "Group" => {
            check_group(group, &field("apiGroup"))?;
            subject.api_group = Some(RBAC_GROUP.into());
            Ok(())
        }
        _ => Err(Invalid::new(
            &field("kind"),
            "Unsupported value: must be ServiceAccount, User or Group",
        )),
    }
}

/// The type of `apiGroup` differs between versions of k8s-openapi, so it is read as JSON.
fn check_role(role: &RoleRef) -> Result<(), Invalid> {
    check_group(json!(role).text("apiGroup"), "roleRef.apiGroup")?;
    require(
        role.kind == "ClusterRole",
        "roleRef.kind",
        "Unsupported value: must be ClusterRole",
    )?;
    name_problem(&role.name).map_or(Ok(()), |why| Err(Invalid::new(ROLE_NAME, why)))
}

fn check_group(group: &str, field: &str) -> Result<(), Invalid> {
    require(
        group.is_empty() || group == RBAC_GROUP,
        field,
        &format!("Unsupported value: must be {RBAC_GROUP}"),
    )
}

fn subjects_cell(binding: &Value, kind: &str) -> Value {
    let subjects = binding
        .items("subjects")
        .iter()
        .filter(|subject| subject["kind"] == kind);
    let names = subjects.map(|subject| match kind {
        "ServiceAccount" => format!("{}/{}", subject.text("namespace"), subject.text("name")),
        _ => subject.text("name").into(),
    });
    names.collect::<Vec<_>>().join(", ").into()
}
