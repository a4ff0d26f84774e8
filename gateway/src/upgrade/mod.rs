//! Keeps an upgrade from surprising anybody: `init` stops while safer defaults would take something
//! from a tenant.

mod findings;

use anyhow::{Result, bail};
use kube::Client;
use kubeveil_controller::{Json, Resource};
use serde_json::{Value, json};

use self::findings::Holdings;
use crate::host::objects::{self, NAMESPACES, TENANTS};
use crate::host::{self, Rules, record};
use crate::provision::{Term, allowances};
use crate::tenant::{Allow, Tenant};

/// The last release whose defaults are stricter than those before it.
const STRICTER_SINCE: &str = "0.2.0";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const SELECTING: [Resource; 5] = [
    Resource::cluster(
        ADMISSION,
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    Resource::cluster(
        ADMISSION,
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
    ),
    Resource::cluster(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
    ),
    Resource::cluster(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
    findings::NETWORK_POLICIES,
];
const VOLUMES: Resource = Resource::cluster("v1", "PersistentVolume", "persistentvolumes");

/// `serve` may not install the CRD or new roles, and has nobody to ask.
pub(crate) async fn require_done(client: &Client) -> Result<()> {
    if record::predates(client, STRICTER_SINCE).await? {
        bail!("an earlier release has set this host up; run `kubeveil init` to upgrade it");
    }
    Ok(())
}

/// Lists what the new defaults would cut off, and fails over that unless it `is_accepted`.
pub(crate) async fn prepare(client: &Client, rules: &Rules, is_accepted: bool) -> Result<()> {
    if !record::predates(client, STRICTER_SINCE).await? {
        return Ok(());
    }
    // Only then can the operator allow a tenant what it has.
    host::install_definition(client).await?;
    let (network, namespaces) = (
        rules.network()?,
        objects::list(client, &NAMESPACES, "").await?,
    );
    let volumes = objects::list(client, &VOLUMES, "").await?;
    let selected = selected_labels(client).await?;
    let mut found = Vec::new();
    for tenant in objects::list(client, &TENANTS, "").await? {
        let tenant: Tenant = serde_json::from_value(tenant)?;
        let name = tenant.metadata.name.as_deref().unwrap_or_default();
        let is_own = |namespace: &&Value| {
            objects::prefix_of(namespace).is_some_and(|owner| owner.as_str() == name)
        };
        let own = Vec::from_iter(
            namespaces
                .iter()
                .filter(|_| tenant.is_admitted())
                .filter(is_own),
        );
        let mut holdings = Holdings::new(&tenant, &network, &volumes, &selected);
        for namespace in own {
            holdings.inspect(client, namespace).await?;
            copy_allowances(client, namespace, &tenant.spec.allow).await?;
        }
        found.extend(
            holdings
                .findings()
                .map(|finding| format!("  {name}: {finding}\n")),
        );
    }
    match (found.is_empty(), is_accepted) {
        (true, _) => {}
        (false, true) => eprint!(
            "The new defaults cut off or refuse this:\n{}",
            found.concat()
        ),
        (false, false) => bail!(
            "the new defaults would cut off or refuse this:\n{}Allow what is needed and run `kubeveil init` again, or \
             add --accept-new-defaults. Until then, the host's policies stay as they are",
            found.concat()
        ),
    }
    Ok(())
}

/// The labels by which the host's own objects select namespaces.
async fn selected_labels(client: &Client) -> Result<Vec<Term>> {
    let mut terms = Vec::new();
    for resource in &SELECTING {
        let mut all = objects::list(client, resource, "").await?;
        all.retain(|object| !object.text("metadata.namespace").contains("--"));
        terms.extend(all.iter().flat_map(Term::all_in));
    }
    Ok(terms)
}

/// The new policies read these, and would refuse what is allowed until a new gateway has written
/// them.
async fn copy_allowances(client: &Client, namespace: &Value, allow: &Allow) -> Result<()> {
    let missing = allowances(allow).filter(|(key, list)| namespace.annotation(key) != list);
    let annotations = Value::from_iter(missing);
    if annotations != json!({}) {
        let api = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(client.clone());
        let (name, patch) = (
            namespace.text("metadata.name"),
            json!({"metadata": {"annotations": annotations}}),
        );
        let patch = kube::api::Patch::Merge(patch);
        host::call(
            format!("annotate the namespace {name}"),
            api.patch_metadata(name, &Default::default(), &patch),
        )
        .await?;
    }
    Ok(())
}
