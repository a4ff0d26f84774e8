//! What the roles and the bindings have in common, as stored kinds.

use futures_util::future::BoxFuture;
use kubeveil_controller::{Json, Resource};
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use super::content::Content;
use super::{effect, encoding};
use crate::host::resources::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES};
use crate::kinds::contract::{Admission, BuiltIns, Context, Stored, StoredRefusal, StoredWrite};
use crate::model::host_names::{owner_of, stored_prefix};
use crate::model::rbac::{RbacKind, is_built_in};
use crate::model::schema::what_is_cut;
use crate::model::stored::stored_field;
use crate::model::tenant::TenantName;

pub(super) struct Inert(pub(super) &'static dyn Content);

impl Stored for Inert {
    fn resource(&self) -> Resource {
        match self.0.kind() {
            RbacKind::Role => CLUSTER_ROLES,
            RbacKind::Binding => CLUSTER_ROLE_BINDINGS,
        }
    }

    /// A real cluster also lets others write what stays within the rights that they hold.
    fn verb_to_write(&self) -> Option<(&'static str, &'static str)> {
        Some(match self.0.kind() {
            RbacKind::Role => ("escalate", "clusterroles"),
            RbacKind::Binding => ("bind", "clusterroles"),
        })
    }

    fn built_ins(&self, _context: &Context) -> Option<BuiltIns> {
        (self.0.kind() == RbacKind::Role).then_some(BuiltIns {
            has_name: |context, name| context.directory.is_built_in_role(name),
            may_include: |_, name| owner_of(name).is_none(),
            includes: is_built_in,
            can_be_replaced: false,
            refusal: "the built-in ClusterRoles are the host's, and tenants can only read them",
        })
    }

    fn host_name(&self, tenant: &TenantName, name: &str) -> String {
        stored_prefix(tenant) + name
    }

    fn is_owned_by(&self, tenant: &TenantName, host_name: &str) -> bool {
        host_name.starts_with(&stored_prefix(tenant))
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        self.0.decode(message)
    }

    fn to_host(&self, context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal> {
        let stored = encoding::encode(self.0, &context.tenant.name, write.new.clone())?;
        self.0.validate(context, write).map(|()| stored)
    }

    fn to_virtual(&self, context: &Context, object: &mut Value) {
        if encoding::decode(&context.tenant.name, self.0.fields(), object) {
            self.0.to_virtual(context, object);
        }
    }

    /// With what the tenant aggregates into it, and without the host's other API groups.
    fn show_built_in(&self, context: &Context, role: &mut Value) {
        if role.has("rules") && context.directory.is_built_in_role(role.name()) {
            role["rules"] = json!(
                *context
                    .directory
                    .declared_rules(&context.tenant.name, role.name())
            );
        }
    }

    fn admit<'a>(
        &self,
        context: &'a Context,
        stored: &'a Value,
    ) -> BoxFuture<'a, Result<Admission, StoredRefusal>> {
        let rules: Vec<_> = stored_field(stored, "rules").unwrap_or_default();
        let warnings = Vec::from_iter(what_is_cut(&rules, &context.schema));
        Box::pin(async {
            Ok(Admission {
                warnings,
                ..Admission::default()
            })
        })
    }

    fn text_to_virtual(&self, tenant: &TenantName, text: &str) -> String {
        text.replace(&stored_prefix(tenant), "")
    }

    fn fill_cells(&self, object: &Value, cells: &mut [Value]) {
        self.0.fill_cells(object, cells);
    }

    fn derive<'a>(
        &self,
        context: &'a Context,
        host_name: &'a str,
        version: Option<u64>,
    ) -> BoxFuture<'a, Result<(), Status>> {
        Box::pin(effect::settle(context, self.0.kind(), host_name, version))
    }
}
