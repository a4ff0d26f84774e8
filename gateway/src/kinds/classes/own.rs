//! What a tenant's IngressClasses and PriorityClasses have in common. Each is a real one of the
//! host, in disguise and under the tenant's prefix.

use futures_util::future::BoxFuture;
use kubeveil_controller::{Json, Resource};
use kubeveil_program::dns_names;
use kubeveil_proxy::Status;
use kubeveil_translate::ClassKind;
use serde_json::Value;

use crate::kinds::contract::{
    Admission, BuiltIns, Context, Invalid, Stored, StoredRefusal, StoredWrite, require,
};
use crate::kinds::disguise::{self, Disguise};
use crate::model::api_groups::{group_prefix, owner_of_group};
use crate::model::tenant::TenantName;

/// Of each kind. Every replica keeps their names in memory.
const MAX_CLASSES: usize = 100;
const NAMES: [&str; 2] = ["metadata.name", "metadata.generateName"];

/// What is particular to one kind of class.
pub(super) trait Class: Sync {
    const KIND: ClassKind;
    const RESOURCE: Resource;
    const DISGUISE: Disguise;

    fn decode(message: &[u8]) -> Option<Value>;

    /// Checks the moved fields, and gives the `disguised` class those that the host requires.
    fn complete(
        context: &Context,
        write: StoredWrite<'_>,
        disguised: &mut Value,
    ) -> Result<(), Invalid>;

    fn fill_cells(class: &Value, cells: &mut [Value]);

    /// How a class, as it will be stored, does less than it says.
    fn warnings(_stored: &Value) -> Vec<String> {
        Vec::new()
    }
}

pub(super) struct Own<C>(pub(super) C);

impl<C: Class> Stored for Own<C> {
    fn resource(&self) -> Resource {
        C::RESOURCE
    }

    fn built_ins(&self, _context: &Context) -> Option<BuiltIns> {
        Some(BuiltIns {
            has_name: |context, name| context.tenant.classes.is_the_hosts(C::KIND, name),
            may_include: |context, name| {
                owner_of_group(name).is_none() && !context.tenant.classes.owns(C::KIND, name)
            },
            includes: |_| true,
            can_be_replaced: false,
            refusal: "this class is the host's, and tenants can only read it; give your own another name",
        })
    }

    fn host_name(&self, tenant: &TenantName, name: &str) -> String {
        group_prefix(tenant) + name
    }

    fn is_owned_by(&self, tenant: &TenantName, host_name: &str) -> bool {
        host_name.starts_with(&group_prefix(tenant))
    }

    fn label_selector_to_host(&self, selector: &str) -> Option<String> {
        Some(disguise::selector_to_host(selector))
    }

    fn decode(&self, message: &[u8]) -> Option<Value> {
        C::decode(message)
    }

    fn to_host(&self, context: &Context, write: StoredWrite<'_>) -> Result<Value, StoredRefusal> {
        let tenant = &context.tenant.name;
        let mut class = C::DISGUISE.put_on(tenant, write)?;
        // With the prefix, the host would take a name that starts with a hyphen.
        let name = write.new.name();
        require(
            name.is_empty() || dns_names::is_subdomain(name),
            NAMES[0],
            &format!("Invalid value: {name:?}: must be a lowercase RFC 1123 subdomain"),
        )?;
        C::complete(context, write, &mut class)?;
        if write.old.is_none() && context.directory.classes().count(C::KIND, tenant) >= MAX_CLASSES
        {
            return Err(StoredRefusal::Forbidden(format!(
                "exceeded quota: a tenant may have {MAX_CLASSES} of these"
            )));
        }
        for path in NAMES {
            if !class.text(path).is_empty() {
                class.set(path, self.host_name(tenant, class.text(path)));
            }
        }
        Ok(class)
    }

    fn to_virtual(&self, context: &Context, class: &mut Value) {
        C::DISGUISE.take_off(class);
        let prefix = group_prefix(&context.tenant.name);
        for path in NAMES {
            if let Some(Value::String(name)) = class.at_mut(path) {
                *name = name.replacen(&prefix, "", 1);
            }
        }
    }

    fn text_to_virtual(&self, tenant: &TenantName, text: &str) -> String {
        disguise::text_to_virtual(text).replace(&group_prefix(tenant), "")
    }

    fn fill_cells(&self, class: &Value, cells: &mut [Value]) {
        C::fill_cells(class, cells);
    }

    fn admit<'a>(
        &self,
        _context: &'a Context,
        stored: &'a Value,
    ) -> BoxFuture<'a, Result<Admission, StoredRefusal>> {
        let admission = Admission {
            warnings: C::warnings(stored),
            ..Admission::default()
        };
        Box::pin(async { Ok(admission) })
    }

    /// The next object may name the class, and what that name means depends on the directory.
    fn derive<'a>(
        &self,
        context: &'a Context,
        host_name: &'a str,
        version: Option<u64>,
    ) -> BoxFuture<'a, Result<(), Status>> {
        let classes = context.directory.classes();
        Box::pin(async move {
            classes.catch_up(C::KIND, host_name, version).await;
            Ok(())
        })
    }
}

/// The host cannot see a change of a field that has moved into an annotation.
pub(super) fn require_unchanged(
    write: StoredWrite<'_>,
    field: &str,
    value: &Value,
) -> Result<(), Invalid> {
    let is_unchanged = write.old.is_none_or(|old| old.shown.at(field) == value);
    require(
        is_unchanged,
        field,
        "Forbidden: may not be changed in an update",
    )
}
