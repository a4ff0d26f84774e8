//! `kubeveil tenant list`.

use anyhow::Result;
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};

use super::{owned, time_left, usage};
use crate::cli::output;
use crate::host::resources::NAMESPACES;
use crate::host::{Client, HostError, Outcome};
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::Tenant;
use crate::quota::Footprint;

const HEADER: [&str; 5] = ["NAME", "STATUS", "NAMESPACES", "EXPIRES IN", "AGE"];
const FURTHER_HEADER: [&str; 6] = ["PODS", "CPU", "MEMORY", "STORAGE", "OWNER", "LAST USE"];
const TENANTS_AT_A_TIME: usize = 4;

#[derive(Args)]
pub(in crate::cli) struct List {
    /// Only the tenants whose labels match, such as team=shop,tier!=test
    #[arg(long, short = 'l', env = "KUBEVEIL_SELECTOR", value_name = "SELECTOR")]
    selector: Option<String>,
    #[command(flatten)]
    options: output::Options,
}

impl List {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let scope = Scope {
            labels: self.selector.clone(),
            ..Scope::default()
        };
        let tenants = match client.tenants().select(scope.clone()).await {
            Err(refusal) if refusal.is(403) => owned::list(client, &scope).await?.ok_or(refusal)?,
            listed => listed?,
        };
        let footprints = if self.options.is_wide() {
            Some(footprints(client, &tenants).await?)
        } else {
            None
        };
        let data = json!({"apiVersion": "v1", "kind": "List", "items": tenants});
        self.options
            .print(&data, || match (&self.selector, footprints) {
                (Some(selector), _) if tenants.is_empty() => {
                    eprintln!("No tenant matches {selector}.");
                    String::new()
                }
                _ if tenants.is_empty() => {
                    eprintln!(
                        "There are no tenants yet. Make one with `kubeveil tenant create NAME`."
                    );
                    String::new()
                }
                (_, None) => output::table(HEADER, tenants.iter().map(row)),
                (_, Some(footprints)) => {
                    let rows = tenants.iter().zip(footprints);
                    let rows =
                        rows.map(|(tenant, used)| joined(row(tenant), further_row(tenant, used)));
                    output::table(joined(HEADER, FURTHER_HEADER), rows)
                }
            })
    }
}

/// One for each tenant, which is `None` where the caller may not read what it has.
async fn footprints(
    client: &Client,
    tenants: &[Tenant],
) -> Result<Vec<Option<Footprint>>, HostError> {
    let api = client.api(&NAMESPACES).metadata_only();
    let Some(namespaces) = api
        .select(Scope::labelled(TENANT_LABEL))
        .await
        .unless(403)?
    else {
        return Ok(vec![None; tenants.len()]);
    };
    let counts = tenants
        .iter()
        .map(|tenant| footprint(client, tenant, &namespaces));
    stream::iter(counts)
        .buffered(TENANTS_AT_A_TIME)
        .try_collect()
        .await
}

/// `namespaces` are those of all tenants.
async fn footprint(
    client: &Client,
    tenant: &Tenant,
    namespaces: &[Value],
) -> Result<Option<Footprint>, HostError> {
    let name = tenant.name_any();
    let is_own = |namespace: &&Value| tenant.is_admitted() && namespace.label(TENANT_LABEL) == name;
    let own = Vec::from_iter(namespaces.iter().filter(is_own).map(Json::name));
    Footprint::count(client, &own).await.unless(403)
}

fn row(tenant: &Tenant) -> [String; 5] {
    let namespaces = tenant.status.as_ref().map_or(0, |status| status.namespaces);
    [
        tenant.name_any(),
        usage::state(tenant),
        namespaces.to_string(),
        time_left(tenant),
        output::age(tenant.metadata.creation_timestamp.as_ref()),
    ]
}

fn further_row(tenant: &Tenant, used: Option<Footprint>) -> [String; 6] {
    let [pods, cpu, memory, storage] = usage::figures(used);
    let owner = tenant.spec.owner.as_deref().unwrap_or("<none>").into();
    [pods, cpu, memory, storage, owner, usage::last_use(tenant)]
}

fn joined<T: Default>(first: [T; 5], further: [T; 6]) -> [T; 11] {
    let mut cells = first.into_iter().chain(further);
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}
