//! When an open watch or tunnel must end. Its client then asks again, and is judged anew.

use std::sync::Arc;

use kubeveil_translate::ApiRequest;

use super::caller::Caller;
use super::services::Services;
use crate::directory::{Directory, TenantEntry};
use crate::model::rbac::Action;

/// Which of the tenant-wide rights that a stream may rely on its caller holds.
type Rights = [bool; 3];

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
    [
        action.is_some_and(|action| caller.would_everywhere(tenant, directory, action)),
        action.is_some_and(|action| caller.is_bound_to(tenant, directory, action)),
        caller.grants_in(tenant).next().is_some(),
    ]
}

/// The credential has been revoked, its tenant is gone or suspended, or one of those rights is
/// gone.
async fn of_rights(directory: &Directory, caller: &Caller, request: &ApiRequest, mut held: Rights) {
    let mut changes = directory.changes(&caller.tenant.name);
    // A tenant that was fetched from the host a moment ago may not be in the directory yet.
    let mut is_known = false;
    loop {
        match directory.any_tenant(caller.tenant.name.as_str()) {
            Some(tenant) => {
                let now = rights(directory, caller, &tenant, request);
                let has_lost = held.iter().zip(now).any(|(before, now)| *before && !now);
                if has_lost
                    || tenant.uid != caller.tenant.uid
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
