//! `POST /apis/kubeveil.dev/v1alpha1/tenants/NAME/kubeconfig`, for users of the host that cannot
//! read the CA.

use http::StatusCode;
use kubeveil_proxy::{Body, Call, Credentials, Response, Status, User};
use kubeveil_translate::{ApiRequest, Resource, Verb};
use serde_json::{Value, json};

use super::refusals;
use super::services::Services;
use crate::host::HostError;
use crate::host::resources::ACCESS_REVIEWS;
use crate::model::host_names::service_account;
use crate::model::tenant::{Tenant, TenantName};
use crate::pki::kubeconfig::Wanted;
use crate::pki::record_issue;

const GROUP: &str = "kubeveil.dev";

pub(super) fn is_asked_for(request: &ApiRequest) -> bool {
    request.resource().is_some_and(|resource| {
        resource.is(GROUP, "tenants") && resource.subresource.as_deref() == Some("kubeconfig")
    })
}

pub(super) async fn authenticate(
    services: &Services,
    credentials: &Credentials<'_>,
) -> Result<User, Status> {
    let token = credentials
        .token()
        .ok_or_else(|| Status::unauthorized("a bearer token of the host is needed"))?;
    let user = services.tokens.user(token).await?;

    let namespace = service_account(&user.name).map(|(namespace, _)| namespace);
    if namespace.is_some_and(|name| services.directory.owners().of(name).is_some()) {
        return Err(Status::forbidden(
            "a tenant's service account cannot ask for kubeconfigs",
        ));
    }
    Ok(User::clone(&user))
}

pub(super) async fn serve(
    services: &Services,
    user: &User,
    call: &Call,
) -> Result<Response, Status> {
    let (Some(resource), Verb::Create) = (call.request.resource(), call.request.verb) else {
        return Err(refusals::no_such_method());
    };
    let name: TenantName = resource
        .name
        .as_deref()
        .unwrap_or_default()
        .parse()
        .map_err(|_| refusals::no_such_object(resource))?;
    let tenant = authorize(services, user, resource, &name).await?;

    let wanted = if call.body().is_empty() {
        Ok(Wanted::default())
    } else {
        serde_json::from_slice(call.body())
    };
    let wanted =
        wanted.map_err(|cause| Status::bad_request(format!("cannot read the body: {cause}")))?;

    let issuer = services.published.borrow().clone();
    let issued = wanted.issue(
        &tenant,
        &issuer.keys.cas,
        &issuer.endpoint.url,
        &issuer.endpoint.trust,
    );
    let issued = issued.map_err(|error| Status::bad_request(format!("{error:#}")))?;
    let recorded = record_issue(&services.client, &tenant, issued.record).await;
    recorded.map_err(|error| match error.downcast::<HostError>() {
        Ok(error) => error.into(),
        Err(error) => Status::forbidden(error.to_string()),
    })?;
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
    services: &Services,
    user: &User,
    resource: &Resource,
    name: &TenantName,
) -> Result<Tenant, Status> {
    let who = &user.name;
    let create = json!({"verb": "create", "subresource": "kubeconfig"});
    if !host_allows(services, user, create, name).await? {
        let why = format!(
            "User {who:?} cannot create resource \"tenants/kubeconfig\" in API group {GROUP:?}"
        );
        return Err(refusals::forbidden(resource, &why));
    }

    let tenant = services.client.tenants().get(name.as_str()).await?;
    let tenant = tenant.ok_or_else(|| refusals::no_such_object(resource))?;
    if tenant.spec.owner.as_ref() != Some(who)
        && !host_allows(services, user, json!({"verb": "manage"}), name).await?
    {
        let why = format!("User {who:?} is not its spec.owner, and lacks the verb manage on it");
        return Err(refusals::forbidden(resource, &why));
    }

    if tenant.spec.suspended {
        return Err(refusals::forbidden(resource, "the tenant is suspended"));
    }
    Ok(tenant)
}

async fn host_allows(
    services: &Services,
    user: &User,
    mut action: Value,
    tenant: &TenantName,
) -> Result<bool, Status> {
    action["group"] = GROUP.into();
    action["resource"] = "tenants".into();
    action["name"] = tenant.as_str().into();
    let review = json!({"spec": {
        "user": user.name,
        "uid": user.uid,
        "groups": user.groups,
        "extra": user.extra,
        "resourceAttributes": action,
    }});
    let answer = services.client.api(&ACCESS_REVIEWS).create(&review).await?;
    Ok(answer["status"]["allowed"] == true)
}
