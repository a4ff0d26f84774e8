//! When an open watch or tunnel must end. Its client then asks again, and is judged anew.

use kubeveil_translate::ApiRequest;

use super::Api;
use super::caller::{Action, Caller};
use crate::directory::{Directory, TenantEntry};

pub(super) async fn of_stream(api: Api, caller: Caller, request: ApiRequest) {
    tokio::select! {
        () = caller.proof.lapsed(&api.tokens) => {}
        () = of_rights(&api.directory, &caller, &request) => {}
    }
}

/// The credential has been revoked, its tenant is gone, or a tenant-wide role that it may rely on is.
async fn of_rights(directory: &Directory, caller: &Caller, request: &ApiRequest) {
    let rights = |tenant: &TenantEntry| {
        let everywhere =
            Action::of(request).is_some_and(|action| caller.would_everywhere(tenant, directory, action));
        (everywhere, caller.grants_in(tenant).next().is_some())
    };
    let mut changes = directory.changes();
    let at_first = rights(&caller.tenant);
    // A tenant that was fetched from the host a moment ago may not be in the directory yet.
    let mut is_known = false;
    loop {
        match directory.any_tenant(caller.tenant.name.as_str()) {
            Some(tenant) => {
                let (everywhere, anywhere) = rights(&tenant);
                let has_lost = (at_first.0 && !everywhere) || (at_first.1 && !anywhere);
                if has_lost || tenant.uid != caller.tenant.uid || caller.check_proof(&tenant).is_err() {
                    return;
                }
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
