//! When an open watch or tunnel must end. Its client then asks again, and is judged anew.

use std::sync::Arc;

use kubeveil_translate::{ApiRequest, Verb};

use super::caller::Caller;
use super::services::Services;
use crate::directory::{Directory, TenantEntry};
use crate::model::host_names::service_account;
use crate::model::rbac::Action;

/// The tenant-wide rights on which a stream may rely, and whether its caller holds each.
#[derive(Clone, Copy)]
struct Rights {
    in_every_namespace: bool,
    by_own_binding: bool,
    has_role_in_spec: bool,
}

impl Rights {
    fn lacks_any_of(self, earlier: Self) -> bool {
        (earlier.in_every_namespace && !self.in_every_namespace)
            || (earlier.by_own_binding && !self.by_own_binding)
            || (earlier.has_role_in_spec && !self.has_role_in_spec)
    }
}

/// Call it before the request is authorized, so that no right can go unnoticed in between.
pub(super) fn of_stream(
    services: Arc<Services>,
    caller: Caller,
    request: ApiRequest,
) -> impl Future<Output = ()> {
    let at_first = rights(&services.directory, &caller, &caller.tenant, &request);
    async move {
        tokio::select! {
            () = caller.proof.lapsed(&services.tokens) => {}
            () = of_rights(&services.directory, &caller, &request, at_first) => {}
        }
    }
}

fn rights(
    directory: &Directory,
    caller: &Caller,
    tenant: &TenantEntry,
    request: &ApiRequest,
) -> Rights {
    let action = Action::of(request);
    Rights {
        in_every_namespace: action
            .is_some_and(|action| caller.would_everywhere(tenant, directory, action)),
        by_own_binding: action.is_some_and(|action| caller.is_bound_to(tenant, directory, action)),
        has_role_in_spec: caller.grants_in(tenant).next().is_some(),
    }
}

/// Whether a watch would go on under names for API groups that have changed their meaning.
fn is_misnaming(caller: &Caller, tenant: &TenantEntry, request: &ApiRequest) -> bool {
    request.verb == Verb::Watch
        && tenant.resources().schema.shared_groups() != caller.schema.shared_groups()
}

/// Whether a watch of nodes would go on with a share that is no longer the tenant's.
fn has_other_nodes(caller: &Caller, tenant: &TenantEntry, request: &ApiRequest) -> bool {
    tenant.spec().allow.all_nodes != caller.tenant.spec().allow.all_nodes
        && request
            .resource()
            .is_some_and(|resource| resource.plural.ends_with("nodes"))
}

/// Whether a watch lacks a long name, or a stream is in or from a namespace that has been released.
/// A watch that an adoption concerns gets 410 instead: see [`super::adoptions`].
fn has_other_namespaces(caller: &Caller, tenant: &TenantEntry, request: &ApiRequest) -> bool {
    let is_released = |name: &str| {
        caller.tenant.names.adopted().contains(name) && !tenant.names.adopted().contains(name)
    };
    if service_account(&caller.user.name).is_some_and(|(namespace, _)| is_released(namespace)) {
        return true;
    }
    let namespace = request
        .resource()
        .and_then(|resource| resource.namespace.as_deref());
    if request.verb != Verb::Watch {
        return namespace.is_some_and(is_released);
    }
    namespace.is_none_or(|name| tenant.names.is_long(name))
        && !tenant
            .object()
            .long_names()
            .eq(caller.tenant.object().long_names())
}

/// Returns once the credential is revoked, its tenant is gone or suspended, or a right is lost.
async fn of_rights(directory: &Directory, caller: &Caller, request: &ApiRequest, mut held: Rights) {
    let mut changes = directory.changes(&caller.tenant.name);
    // A tenant that was fetched from the host a moment ago may not be in the directory yet.
    let mut is_known = false;
    loop {
        match directory.any_tenant(caller.tenant.name.as_str()) {
            Some(tenant) => {
                let now = rights(directory, caller, &tenant, request);
                if now.lacks_any_of(held)
                    || tenant.uid != caller.tenant.uid
                    || is_misnaming(caller, &tenant, request)
                    || has_other_nodes(caller, &tenant, request)
                    || has_other_namespaces(caller, &tenant, request)
                    || caller.check_proof(&tenant).is_err()
                {
                    return;
                }
                held = now;
                is_known = true;
            }
            None if is_known => return,
            None => {}
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}
