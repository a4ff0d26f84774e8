//! The host, and what the gateway keeps there.

use anyhow::Result;
use kube::ResourceExt;
use kubeveil_controller::Json;

use super::{Verdict, some_of};
use crate::cli::tenant;
use crate::host::{self, Client, Host, objects, record};
use crate::model::config::Config;
use crate::model::host_rules::HostRules;
use crate::model::tenant::{SUSPENDED_REASON, Tenant};

/// The first minor version of Kubernetes in which admission policies are stable.
const OLDEST_MINOR: u32 = 30;

pub(super) async fn host(host: &Host) -> Result<Verdict> {
    let version = host.client.version().await?;
    let message = format!("Kubernetes {} at {}", version, host.config.cluster_url);
    let minor = version
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse::<u32>().ok());
    Ok(match minor {
        Some(minor) if minor < OLDEST_MINOR => Verdict::failed(
            message,
            format!("upgrade the host to 1.{OLDEST_MINOR} or later"),
        ),
        _ => Verdict::ok(message),
    })
}

pub(super) async fn objects(client: &Client) -> Result<Verdict> {
    let rules = record::rules(client)
        .await?
        .unwrap_or_else(|| HostRules::from(&Config::default()));
    let wanted = [host::all_manifests(&rules)?, objects::state().into()].concat();

    let mut missing = Vec::new();
    for manifest in &wanted {
        let live = objects::live(client, manifest).await?;
        if live.is_none_or(|live| live.is_terminating()) {
            missing.push(objects::name(manifest));
        }
    }

    Ok(if !missing.is_empty() {
        Verdict::failed(
            format!("missing or being deleted: {}", some_of(&missing)),
            "run `kubeveil init`",
        )
    } else if host::enforces(client, &rules).await? {
        Verdict::ok(format!(
            "all {} objects are there, and the admission policies are in force",
            wanted.len()
        ))
    } else {
        Verdict::warning(
            format!(
                "the admission policies in force are not those of kubeveil {}",
                env!("CARGO_PKG_VERSION")
            ),
            "run `kubeveil init` of the gateway's release, or `doctor` of that release if it is \
             another",
        )
    })
}

pub(super) async fn tenants(client: &Client) -> Result<Verdict> {
    let tenants = client.tenants().list().await?;
    let troubled: Vec<_> = tenants
        .iter()
        .filter_map(|tenant| Some(format!("{} ({})", tenant.name_any(), problem_of(tenant)?)))
        .collect();

    if troubled.is_empty() {
        let ready = tenants.iter().filter(|tenant| tenant.is_ready()).count();
        return Ok(Verdict::ok(format!(
            "{ready} of {} are ready",
            tenants.len()
        )));
    }
    Ok(Verdict::warning(
        format!("these need attention: {}", some_of(&troubled)),
        "see `kubeveil tenant describe NAME`; a tenant stays Pending while no gateway runs",
    ))
}

/// Why a tenant needs attention, if it does.
fn problem_of(tenant: &Tenant) -> Option<String> {
    if let Some(cause) = tenant.spec.unreadable() {
        return Some(format!("this release cannot read it: {cause}"));
    }

    let state = tenant::state(tenant);
    // A suspended tenant is not ready, but the operator wants it so.
    if state == SUSPENDED_REASON {
        return None;
    }
    if !tenant.is_ready() || state == tenant::FULL {
        return Some(state.into());
    }

    let mut conditions = tenant.status.iter().flat_map(|status| &status.conditions);
    let unmet = conditions.find(|condition| condition.status != "True")?;
    Some(unmet.reason.clone())
}
