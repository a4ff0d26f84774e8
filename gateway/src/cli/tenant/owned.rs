//! The tenants of a caller who may not list them all.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::authorization::v1::{SelfSubjectRulesReview, SelfSubjectRulesReviewSpec};
use kubeveil_controller::Scope;

use crate::host::resources::RULES_REVIEWS;
use crate::host::{Client, Outcome};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::tenant::{Tenant, TenantName};

/// The tenants that the caller may list by name. `None` for a caller with no rights on tenants.
pub(super) async fn list(client: &Client, scope: &Scope) -> Result<Option<Vec<Tenant>>> {
    let Some(names) = owned_names(client).await? else {
        return Ok(None);
    };
    eprintln!("You may not list all tenants. These are your own.");
    let mut tenants = Vec::new();
    for name in names {
        // A role may name anything, and only a tenant's name is safe in a selector.
        if name.parse::<TenantName>().is_ok() {
            let named = scope.clone().with_fields(format!("metadata.name={name}"));
            tenants.extend(client.tenants().select(named).await?);
        }
    }
    Ok(Some(tenants))
}

/// The names of those tenants.
pub(in crate::cli) async fn owned_names(client: &Client) -> Result<Option<BTreeSet<String>>> {
    let spec = SelfSubjectRulesReviewSpec {
        namespace: Some(SYSTEM_NAMESPACE.into()),
    };
    let api = client.api(&RULES_REVIEWS).typed();
    let review = SelfSubjectRulesReview {
        spec,
        ..Default::default()
    };
    let review = api.create(&review).await.trying_to("ask for your rights")?;

    let has =
        |list: &Option<Vec<String>>, item: &str| list.iter().flatten().any(|listed| listed == item);
    let mut rules = review
        .status
        .map(|status| status.resource_rules)
        .unwrap_or_default();
    rules.retain(|rule| has(&rule.api_groups, "kubeveil.dev") && has(&rule.resources, "tenants"));
    if rules.is_empty() {
        return Ok(None);
    }

    rules.retain(|rule| rule.verbs.iter().any(|verb| verb == "list"));
    let names = rules
        .into_iter()
        .flat_map(|rule| rule.resource_names.unwrap_or_default());
    Ok(Some(names.collect()))
}
