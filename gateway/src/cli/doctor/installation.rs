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

/// The first with stable admission policies.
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
        if objects::live(client, manifest)
            .await?
            .is_none_or(|live| live.is_terminating())
        {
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
            "run `kubeveil init` of the gateway's release, or `doctor` of that release if it is another",
        )
    })
}

pub(super) async fn tenants(client: &Client) -> Result<Verdict> {
    let tenants = client.tenants().list().await?;
    let problem = |one: &Tenant| {
        if let Some(cause) = one.spec.unreadable() {
            return Some(format!(
                "{} (this release cannot read it: {cause})",
                one.name_any()
            ));
        }
        let mut conditions = one.status.iter().flat_map(|status| &status.conditions);
        let reason = match conditions.find(|condition| condition.status != "True") {
            _ if tenant::state(one) == SUSPENDED_REASON => return None,
            _ if !one.is_ready() || tenant::state(one) == tenant::FULL => tenant::state(one),
            other => &other?.reason,
        };
        Some(format!("{} ({reason})", one.name_any()))
    };
    let troubled: Vec<_> = tenants.iter().filter_map(problem).collect();
    Ok(match troubled.len() {
        0 => Verdict::ok(format!(
            "{} of {} are ready",
            tenants.iter().filter(|one| one.is_ready()).count(),
            tenants.len()
        )),
        _ => Verdict::warning(
            format!("these need attention: {}", some_of(&troubled)),
            "see `kubeveil tenant describe NAME`; a tenant stays Pending while no gateway runs",
        ),
    })
}
