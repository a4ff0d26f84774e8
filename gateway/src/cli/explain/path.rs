//! Paths, in both directions.

use anyhow::{Context, Result, ensure};
use kubeveil_translate::{ApiRequest, Translator};

use crate::model::schema::Namespaced;

const OWN_ROLES: &str = "the gateway stores ClusterRoles and ClusterRoleBindings for the tenant under other names, \
    and they grant rights only in that tenant's namespaces";

/// Also takes a whole URL, as `kubectl -v=6` logs it.
pub(super) fn parse(given: &str) -> Result<ApiRequest> {
    let given = given.trim();
    let path = match given.strip_prefix("https://") {
        Some(rest) => rest.find('/').map_or("/", |start| &rest[start..]),
        None => given,
    };
    ensure!(
        path.starts_with('/'),
        "a path is like /api/v1/namespaces/shop/pods; for a file, give -f"
    );
    Ok(ApiRequest::parse("GET", path)?)
}

/// The gateway never maps a URL this way. So this makes a guess, and keeps it if it maps back.
pub(super) fn to_tenant(translator: &Translator, host: &ApiRequest) -> Result<ApiRequest> {
    let names = translator.names();
    let mut tenant = host.clone();
    if let Some(resource) = tenant.resource_mut() {
        let namespace = if resource.is("", "namespaces") {
            &mut resource.name
        } else {
            &mut resource.namespace
        };
        if let Some(namespace) = namespace {
            let own = names.namespace_to_virtual(namespace).map(String::from);
            *namespace =
                own.with_context(|| format!("the namespace {namespace} is not the tenant's"))?;
        }
    }
    for key in ["fieldSelector", "labelSelector"] {
        let Some(selector) = host.query.get(key) else {
            continue;
        };
        let map = |term: &str| {
            let mut trial = tenant.clone();
            trial.query = Default::default();
            trial.query.set(key, term);
            Some(
                translator
                    .url_to_host(&trial)
                    .ok()?
                    .query
                    .get(key)?
                    .replace("==", "="),
            )
        };
        let unmap = |part: &str| {
            let guesses = [part.to_owned(), names.text_to_virtual(part).into_owned()];
            guesses
                .into_iter()
                .find(|guess| map(guess) == Some(part.replace("==", "=")))
        };
        let by_term = || {
            Some(
                selector
                    .split(',')
                    .map(unmap)
                    .collect::<Option<Vec<_>>>()?
                    .join(","),
            )
        };
        let found = unmap(selector).or_else(by_term);
        tenant.query.set(
            key,
            found.with_context(|| format!("no {key} of the tenant's becomes {selector}"))?,
        );
    }
    Ok(tenant)
}

/// What else to know, if the gateway does not simply forward this request.
pub(super) fn note(offered: &Namespaced, request: &ApiRequest) -> Result<Option<String>> {
    let Some(resource) = request.resource() else {
        return Ok(Some(
            "the gateway filters discovery, and refuses most other paths outside the API".into(),
        ));
    };
    let is_offered = offered.contains(&resource.group, &resource.plural);
    Ok(match &resource.namespace {
        None if is_own_role(&resource.group, &resource.plural) => Some(OWN_ROLES.into()),
        None if resource.is("", "namespaces") => Some(
            "the gateway serves Namespaces with its own account, and shows only the tenant's"
                .into(),
        ),
        None if is_offered => {
            Some("the gateway answers this from the tenant's namespaces alone".into())
        }
        Some(_) if is_offered => None,
        _ => Some(not_offered(&resource.group, &resource.plural)),
    })
}

fn is_own_role(group: &str, plural: &str) -> bool {
    group == "rbac.authorization.k8s.io" && matches!(plural, "clusterroles" | "clusterrolebindings")
}

/// What becomes of a resource that is not simply forwarded into the tenant's namespaces.
pub(super) fn not_offered(group: &str, plural: &str) -> String {
    if is_own_role(group, plural) {
        return OWN_ROLES.into();
    }
    let resource = format!("{plural}.{group}");
    format!(
        "{} is not among the resources of tenants' namespaces, so the gateway refuses it, but for reads of a \
         few cluster-scoped ones; a custom resource must be in the sharedResources of --config",
        resource.trim_end_matches('.')
    )
}
