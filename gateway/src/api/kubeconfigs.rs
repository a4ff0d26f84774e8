//! `POST /apis/kubeveil.dev/v1alpha1/tenants/NAME/kubeconfig`, for users of the host that cannot
//! read the CA.

use http::{Method, StatusCode};
use kubeveil_proxy::{Body, Call, Credentials, Response, Status, User};
use kubeveil_translate::{ApiRequest, Resource, Verb};
use serde_json::{Value, json};

use super::{Api, refusals};
use crate::credential::{Wanted, service_account};
use crate::tenant::{Tenant, TenantName};

const GROUP: &str = "kubeveil.dev";

pub(super) fn is_asked_for(request: &ApiRequest) -> bool {
    request.resource().is_some_and(|resource| {
        resource.is(GROUP, "tenants") && resource.subresource.as_deref() == Some("kubeconfig")
    })
}

pub(super) async fn authenticate(api: &Api, credentials: &Credentials<'_>) -> Result<User, Status> {
    let token = credentials
        .token()
        .ok_or_else(|| Status::unauthorized("a bearer token of the host is needed"))?;
    let user = api.tokens.user(token).await?;
    match service_account(&user.name).and_then(|(namespace, _)| TenantName::of_namespace(namespace))
    {
        Some(_) => Err(Status::forbidden(
            "a tenant's service account cannot ask for kubeconfigs",
        )),
        None => Ok(User::clone(&user)),
    }
}

pub(super) async fn serve(api: &Api, user: &User, call: &Call) -> Result<Response, Status> {
    let (Some(resource), Verb::Create) = (call.request.resource(), call.request.verb) else {
        return Err(refusals::no_such_method());
    };
    let name: TenantName = resource
        .name
        .as_deref()
        .unwrap_or_default()
        .parse()
        .map_err(|_| refusals::no_such_object(resource))?;
    let tenant = authorize(api, user, resource, &name).await?;
    let wanted = if call.body().is_empty() {
        Ok(Wanted::default())
    } else {
        serde_json::from_slice(call.body())
    };
    let wanted =
        wanted.map_err(|cause| Status::bad_request(format!("cannot read the body: {cause}")))?;

    let issuer = api.published.borrow().clone();
    let issued = wanted.issue(
        &tenant,
        &issuer.keys.cas,
        &issuer.endpoint.url,
        &issuer.endpoint.trust,
    );
    let issued = issued.map_err(|error| Status::bad_request(format!("{error:#}")))?;
    tracing::info!(
        tenant = name.as_str(),
        by = user.name,
        user = wanted.user,
        "issued a kubeconfig"
    );
    Ok(Body::json_response(StatusCode::CREATED, &issued.kubeconfig))
}

/// The Tenant comes from the host, for its present owner and revocations.
async fn authorize(
    api: &Api,
    user: &User,
    resource: &Resource,
    name: &TenantName,
) -> Result<Tenant, Status> {
    let who = &user.name;
    if !host_allows(
        api,
        user,
        json!({"verb": "create", "subresource": "kubeconfig"}),
        name,
    )
    .await?
    {
        let why = format!(
            "User {who:?} cannot create resource \"tenants/kubeconfig\" in API group {GROUP:?}"
        );
        return Err(refusals::forbidden(resource, &why));
    }
    let read = Call::new(
        Method::GET,
        &format!("/apis/{GROUP}/v1alpha1/tenants/{name}"),
    )?;
    let tenant: Tenant = api.as_gateway().json(&read).await?;
    if tenant.spec.owner.as_ref() != Some(who)
        && !host_allows(api, user, json!({"verb": "manage"}), name).await?
    {
        let why = format!("User {who:?} is not its spec.owner, and lacks the verb manage on it");
        return Err(refusals::forbidden(resource, &why));
    }
    match tenant.spec.suspended {
        true => Err(refusals::forbidden(resource, "the tenant is suspended")),
        false => Ok(tenant),
    }
}

async fn host_allows(
    api: &Api,
    user: &User,
    mut action: Value,
    tenant: &TenantName,
) -> Result<bool, Status> {
    (action["group"], action["resource"], action["name"]) =
        (GROUP.into(), "tenants".into(), tenant.as_str().into());
    let mut call = Call::new(
        Method::POST,
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
    )?;
    call.set_json(&json!({"spec": {
        "user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": action,
    }}))?;
    Ok(api.as_gateway().json::<Value>(&call).await?["status"]["allowed"] == true)
}
