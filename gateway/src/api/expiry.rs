//! When an open watch or tunnel must end. Its client then asks again, and is judged anew.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use kubeveil_translate::ApiRequest;
use tokio::time::sleep;

use super::Api;
use super::caller::{Action, Caller, Proof};
use crate::directory::{Directory, TenantEntry};

/// Streams with the same token share one review.
const REVIEW_INTERVAL: Duration = Duration::from_secs(15);

pub(super) async fn of_stream(api: Api, caller: Caller, request: ApiRequest) {
    tokio::select! {
        () = of_proof(&api, &caller.proof) => {}
        () = of_rights(&api.directory, &caller, &request) => {}
    }
}

async fn of_proof(api: &Api, proof: &Proof) {
    match proof {
        Proof::Issued { expires_at, .. } => {
            sleep(expires_at.duration_since(SystemTime::now()).unwrap_or_default()).await
        }
        Proof::Reviewed(token) => loop {
            sleep(REVIEW_INTERVAL).await;
            // A host that is slow or down is no reason to end every stream at once.
            let review = Box::pin(tokio::time::timeout(REVIEW_INTERVAL, api.tokens.user(token))).await;
            if matches!(review, Ok(Err(status)) if status.code() == StatusCode::UNAUTHORIZED) {
                return;
            }
        },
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
