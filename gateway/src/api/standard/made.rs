//! The objects that are made on their first use, as an admin of the tenant would make them.

use http::{Method, StatusCode};
use kubeveil_certs::CertificateAuthority;
use kubeveil_proxy::{Call, Status, User};
use serde_json::{Value, json};

use super::objects::AUTHENTICATION;
use crate::api::caller::Caller;
use crate::api::engine::{Engine, is_dry_run};
use crate::api::services::Services;
use crate::model::host_names::AUTHENTICATION_READER;
use crate::model::rbac::Action;
use crate::model::tenant::ADMIN_GROUP;

/// As whom they are made, in the tenant's names.
const MAKER: &str = "system:apiserver";

/// Only for a write that is no dry run, by a caller who could make it in any namespace.
pub(super) async fn namespace(
    services: &Services,
    engine: &Engine,
    caller: &Caller,
    call: &Call,
    name: &str,
) -> Result<(), Status> {
    let directory = &services.directory;
    let is_allowed = Action::of(&call.request).is_some_and(|action| {
        if (action.group, action.plural) == ("", "namespaces") {
            caller.may_in_cluster(directory, action)
        } else {
            caller.may_everywhere(directory, action)
        }
    });
    let exists = directory
        .namespace(&caller.tenant.names.host_namespace(name))
        .is_some();
    if exists || !is_allowed || is_dry_run(call) {
        return Ok(());
    }
    ensure(engine, caller, "/api/v1/namespaces", name, || Ok(json!({}))).await
}

/// Its CA has no key, and so vouches for nobody: the gateway's own also signs for other tenants.
pub(super) async fn authentication(engine: &Engine, caller: &Caller) -> Result<(), Status> {
    let content = || {
        let ca = CertificateAuthority::generate("nobody")
            .map_err(|cause| Status::unavailable(format!("cannot make a CA: {cause}")))?
            .certificate_pem();
        Ok(json!({"data": {
            "client-ca-file": ca,
            "requestheader-client-ca-file": ca,
            "requestheader-allowed-names": r#"["front-proxy-client"]"#,
            "requestheader-extra-headers-prefix": r#"["X-Remote-Extra-"]"#,
            "requestheader-group-headers": r#"["X-Remote-Group"]"#,
            "requestheader-username-headers": r#"["X-Remote-User"]"#,
        }}))
    };
    let collection = "/api/v1/namespaces/kube-system/configmaps";
    ensure(engine, caller, collection, AUTHENTICATION, content).await
}

pub(super) async fn authentication_reader(engine: &Engine, caller: &Caller) -> Result<(), Status> {
    let content = || {
        Ok(json!({"rules": [{
            "apiGroups": [""],
            "resources": ["configmaps"],
            "resourceNames": [AUTHENTICATION],
            "verbs": ["get", "list", "watch"],
        }]}))
    };
    let collection = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles";
    ensure(engine, caller, collection, AUTHENTICATION_READER, content).await?;
    // Whoever is bound may read it straight at the host, where we would not see the need.
    authentication(engine, caller).await
}

/// Creates an object unless it exists. Nothing of the caller's request goes into it.
async fn ensure(
    engine: &Engine,
    caller: &Caller,
    collection: &str,
    name: &str,
    content: impl FnOnce() -> Result<Value, Status>,
) -> Result<(), Status> {
    let user = User::new(MAKER, [ADMIN_GROUP]);
    let maker = Caller::user(caller.tenant.clone(), user, caller.proof.clone())?;

    match send(
        engine,
        &maker,
        Call::new(Method::GET, &format!("{collection}/{name}"))?,
    )
    .await
    {
        Err(status) if status.code() == StatusCode::NOT_FOUND => {}
        found => return found,
    }
    let mut object = content()?;
    object["metadata"] = json!({"name": name});
    let mut create = Call::new(Method::POST, &format!("{collection}?fieldManager=kubeveil"))?;
    create.set_json(&object)?;
    match send(engine, &maker, create).await {
        Err(status) if status.code() == StatusCode::CONFLICT => Ok(()),
        created => created,
    }
}

async fn send(engine: &Engine, maker: &Caller, mut call: Call) -> Result<(), Status> {
    let response = Status::check(Box::pin(engine.serve(maker, &mut call)).await?).await?;
    response.into_body().bytes().await.map(drop)
}
