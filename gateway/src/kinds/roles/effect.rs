//! How many roles and bindings a tenant may have, and when a write of one counts.

use std::time::Duration;

use http::StatusCode;
use kubeveil_proxy::Status;
use tokio::time::timeout;

use crate::kinds::contract::{Context, StoredRefusal};
use crate::model::rbac::RbacKind;

/// For each kind. Each binding costs a RoleBinding in every namespace.
const MAX_OBJECTS: usize = 200;
/// How long an answer waits for new rights. The reconciler does the rest.
const GRANT_TIMEOUT: Duration = Duration::from_secs(10);
const REVOKE_TIMEOUT: Duration = Duration::from_secs(45);

/// Returns how many the tenant has.
pub(super) fn check_room(context: &Context, kind: RbacKind) -> Result<usize, StoredRefusal> {
    let count = context
        .directory
        .own_names(&context.tenant.name, kind)
        .len();
    if count >= MAX_OBJECTS {
        let why = format!("exceeded quota: the tenant may have {MAX_OBJECTS} of them");
        return Err(StoredRefusal::Forbidden(why));
    }
    Ok(count)
}

/// Clients expect a role to count once it is written: Helm binds it in its next request.
pub(super) async fn settle(
    context: &Context,
    kind: RbacKind,
    host_name: &str,
    version: Option<u64>,
) -> Result<(), Status> {
    let Context {
        directory,
        provisioner,
        ..
    } = context;
    if !directory.await_own(kind, host_name, version).await {
        return Ok(());
    }
    revoke(context).await?;

    let name = context.tenant.name.as_str();
    if let Some(tenant) = directory.tenant(name)
        && let Ok(Err(error)) = timeout(GRANT_TIMEOUT, provisioner.repair(&tenant)).await
    {
        tracing::warn!(tenant = name, "{error}");
    }
    Ok(())
}

/// Whoever takes a right away must be able to rely on the answer.
async fn revoke(context: &Context) -> Result<(), Status> {
    let tenant = &context.tenant.name;
    let cause = match timeout(REVOKE_TIMEOUT, context.provisioner.revoke_fully(tenant)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("the host took more than {REVOKE_TIMEOUT:?}"),
    };
    tracing::warn!(tenant = tenant.as_str(), "cannot revoke yet: {cause}");
    let message = "the change is stored, but does not hold in every namespace yet; \
                   the gateway goes on trying";
    Err(Status::new(StatusCode::GATEWAY_TIMEOUT, message))
}
