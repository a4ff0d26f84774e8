//! Keeps an upgrade from surprising anybody: `init` stops while safer defaults would take something
//! from a tenant.

mod findings;

use anyhow::{Result, bail};
use kubeveil_controller::Json;
use serde_json::{Value, json};

use self::findings::Inspection;
use crate::guards::Term;
use crate::host::resources::{NAMESPACE_SELECTING, NAMESPACES, TENANTS, VOLUMES};
use crate::host::{self, Client, objects};
use crate::model::host_rules::HostRules;
use crate::model::markers::allowances;
use crate::model::tenant::{Allow, Tenant, TenantName};

/// Lists what the new defaults would cut off, and fails over that unless it `is_accepted`.
pub(crate) async fn prepare(client: &Client, rules: &HostRules, is_accepted: bool) -> Result<()> {
    if !host::needs_upgrade(client).await? {
        return Ok(());
    }

    // Only with the new CRD can the operator allow a tenant what it has.
    host::install_definition(client).await?;
    let found = inspect_tenants(client, rules).await?;
    if found.is_empty() {
        return Ok(());
    }

    if !is_accepted {
        bail!(
            "the new defaults would cut off or refuse this:\n{found}\
             Allow what is needed and run `kubeveil init` again, or add --accept-new-defaults. \
             Until then, the host's policies stay as they are"
        );
    }
    eprint!("The new defaults cut off or refuse this:\n{found}");
    Ok(())
}

/// Returns a line for each finding, and writes each tenant's allowances onto its namespaces.
async fn inspect_tenants(client: &Client, rules: &HostRules) -> Result<String> {
    let network = rules.network()?;
    let namespaces = objects::list(client, &NAMESPACES, "").await?;
    let volumes = objects::list(client, &VOLUMES, "").await?;
    let selected = selected_labels(client).await?;

    let mut found = String::new();
    for tenant in objects::list(client, &TENANTS, "").await? {
        let tenant: Tenant = serde_json::from_value(tenant)?;
        let name = tenant.metadata.name.as_deref().unwrap_or_default();
        let is_own = |namespace: &&Value| {
            tenant.is_admitted()
                && objects::owner_of(namespace).is_some_and(|owner| owner.as_str() == name)
        };

        let mut inspection = Inspection::new(&tenant, &network, &volumes, &selected);
        for namespace in namespaces.iter().filter(is_own) {
            inspection.inspect(client, namespace).await?;
            copy_allowances(client, namespace, &tenant.spec.allow).await?;
        }
        for finding in inspection.findings() {
            found += &format!("  {name}: {finding}\n");
        }
    }
    Ok(found)
}

/// The labels by which the host's own objects select namespaces.
async fn selected_labels(client: &Client) -> Result<Vec<Term>> {
    let mut terms = Vec::new();
    for resource in &NAMESPACE_SELECTING {
        let mut all = objects::list(client, resource, "").await?;
        all.retain(|object| TenantName::prefix_of(object.namespace()).is_none());
        terms.extend(all.iter().flat_map(Term::all_in));
    }
    Ok(terms)
}

/// Writes a tenant's allowances as annotations of its namespace. The new policies read them there,
/// and would otherwise refuse what is allowed until a new gateway has written them.
async fn copy_allowances(client: &Client, namespace: &Value, allow: &Allow) -> Result<()> {
    let missing = allowances(allow).filter(|(key, list)| namespace.annotation(key) != list);
    let annotations = Value::from_iter(missing);
    if annotations != json!({}) {
        let patch = json!({"metadata": {"annotations": annotations}});
        client
            .api(&NAMESPACES)
            .merge(namespace.name(), &patch)
            .await?;
    }
    Ok(())
}
