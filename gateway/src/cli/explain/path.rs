//! Paths, in both directions.

use anyhow::{Context, Result, ensure};
use kubeveil_translate::{ApiRequest, Translator};

use crate::kinds::{self, Serving};
use crate::model::api_groups::is_reserved_group;
use crate::model::schema::Namespaced;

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

/// The tenant's request that would become the `host` request.
pub(super) fn to_tenant(translator: &Translator, host: &ApiRequest) -> Result<ApiRequest> {
    let names = translator.names();
    let mut tenant = host.clone();
    if let Some(resource) = tenant.resource_mut() {
        resource.group = names.api_group_to_virtual(&resource.group).into_owned();
        anyhow::ensure!(
            !resource.group.contains(':'),
            "the API group is not one of the tenant's"
        );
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
        let own = selector_to_tenant(translator, &tenant, key, selector)
            .with_context(|| format!("no {key} of the tenant's becomes {selector}"))?;
        tenant.query.set(key, own);
    }
    Ok(tenant)
}

/// The translator maps selectors only towards the host. So this guesses the tenant's selector, and
/// keeps a guess that the translator maps to the given one.
fn selector_to_tenant(
    translator: &Translator,
    request: &ApiRequest,
    key: &str,
    selector: &str,
) -> Option<String> {
    let to_host = |guess: &str| {
        let mut trial = request.clone();
        trial.query = Default::default();
        trial.query.set(key, guess);
        let mapped = translator.url_to_host(&trial).ok()?;
        Some(mapped.query.get(key)?.replace("==", "="))
    };
    let from_host = |part: &str| {
        let renamed = translator.names().text_to_virtual(part).into_owned();
        let wanted = Some(part.replace("==", "="));
        [part.to_owned(), renamed]
            .into_iter()
            .find(|guess| to_host(guess) == wanted)
    };

    // Some terms of a selector may be renamed while others are not.
    from_host(selector).or_else(|| {
        let terms: Option<Vec<_>> = selector.split(',').map(from_host).collect();
        Some(terms?.join(","))
    })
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
        None if is_tenants_own(&resource.group, &resource.plural) => {
            Some(not_forwarded(&resource.group, &resource.plural))
        }
        None if is_offered => {
            Some("the gateway answers this from the tenant's namespaces alone".into())
        }
        Some(_) if is_offered => None,
        _ => Some(not_offered(&resource.group, &resource.plural)),
    })
}

fn is_tenants_own(group: &str, plural: &str) -> bool {
    matches!(
        kinds::serving(group, plural),
        Some(Serving::Prefixed(_) | Serving::Stored(_))
    )
}

/// What becomes of a resource that is not simply forwarded into the tenant's namespaces.
pub(super) fn not_forwarded(group: &str, plural: &str) -> String {
    match kinds::serving(group, plural) {
        Some(Serving::Stored(_)) => format!(
            "the gateway stores {plural} for the tenant under other names and in another form, and they \
             count only for that tenant"
        ),
        Some(Serving::Prefixed(_)) => {
            format!("the gateway serves {plural} with its own account, and shows only the tenant's")
        }
        Some(Serving::Filtered(_) | Serving::Review(_)) | None => not_offered(group, plural),
    }
}

fn not_offered(group: &str, plural: &str) -> String {
    let resource = format!("{plural}.{group}");
    if !is_reserved_group(group) {
        return format!(
            "the tenant has {resource} only if it makes that CRD itself, or the sharedResources of \
             --config name it"
        );
    }
    format!(
        "{} is not among the resources of tenants' namespaces, so the gateway refuses it, but for \
         reads of a few cluster-scoped ones",
        resource.trim_end_matches('.')
    )
}
