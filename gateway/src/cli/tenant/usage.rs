//! How `list` and `describe` word a tenant's sleep and its use of the host.

use crate::cli::output;
use crate::model::tenant::{SleepPhase, Tenant};
use crate::quota::Footprint;

/// Like [`state`](super::state), but a ready tenant that is not awake shows that.
pub(super) fn state(tenant: &Tenant) -> String {
    match tenant
        .sleep()
        .filter(|_| tenant.is_ready())
        .map(|sleep| sleep.phase)
    {
        Some(SleepPhase::Roused) => "Waking".into(),
        Some(phase) => format!("{phase:?}"),
        None => super::state(tenant).into(),
    }
}

/// The lines of `describe`.
pub(super) fn facts(tenant: &Tenant, used: Option<Footprint>) -> [(&'static str, String); 6] {
    let [pods, cpu, memory, storage] = figures(used);
    [
        ("Sleep:", sleep(tenant)),
        ("Last use:", last_use(tenant)),
        ("Pods:", pods),
        ("CPU:", cpu),
        ("Memory:", memory),
        ("Storage:", storage),
    ]
}

/// Pods, CPU, memory and storage.
pub(super) fn figures(used: Option<Footprint>) -> [String; 4] {
    let Some(used) = used else {
        return ["<unknown>"; 4].map(String::from);
    };
    [
        used.pods.to_string(),
        (used.millicores as f64 / 1000.0).to_string(),
        size(used.memory_bytes),
        size(used.storage_bytes),
    ]
}

pub(super) fn last_use(tenant: &Tenant) -> String {
    tenant
        .last_used()
        .map_or("<never>".into(), |used| output::age(Some(used)))
}

fn sleep(tenant: &Tenant) -> String {
    let unrestored = tenant
        .status
        .as_ref()
        .and_then(|status| status.unrestored.as_ref());
    match (tenant.sleep(), unrestored) {
        (Some(sleep), _) => {
            let age = output::age(Some(&sleep.since));
            let words = format!(
                "{:?} for {age} (cause: {:?}) {}",
                sleep.phase, sleep.cause, sleep.message
            );
            words.trim_end().into()
        }
        (None, Some(why)) => format!("Awake, but a pod is not back: {why}"),
        (None, None) => "Awake".into(),
    }
}

/// To a tenth of the largest unit that fits, such as `1.5Gi`.
fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let step = bytes.checked_ilog(1024).unwrap_or(0);
    let amount = bytes as f64 / 1024_u64.pow(step) as f64;
    format!("{}{}", (amount * 10.0).round() / 10.0, UNITS[step as usize])
}
