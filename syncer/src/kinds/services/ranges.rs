//! The host may have several ranges of Service addresses, which a Role cannot list. The virtual
//! cluster gets a range for each address that turns up outside its own.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    context::Context,
    engine::SyncError,
    resources::{SERVICE_CIDRS, SERVICES},
};

const UPTAKE_LIMIT: Duration = Duration::from_secs(8);

/// Returns once the virtual API server would accept a Service with this address.
pub(crate) async fn cover(context: &Context, address: &str) -> Result<(), SyncError> {
    let Ok(ip) = address.parse::<IpAddr>() else {
        return Ok(());
    };
    let own = &context.options.service_cidr;
    let has_family = own
        .iter()
        .any(|range| range.addr().is_ipv4() == ip.is_ipv4());
    if !has_family || own.iter().any(|range| has_room_for(range, ip)) {
        return Ok(());
    }

    let Some(range) = around(ip) else {
        return Ok(());
    };

    add_range(context, range, ip).await?;
    timeout(UPTAKE_LIMIT, taken_up(context, address))
        .await
        .map_err(|_| {
            SyncError::Invalid(format!(
                "the virtual API server has not taken up {range} after {UPTAKE_LIMIT:?}"
            ))
        })
}

async fn add_range(context: &Context, range: IpNet, ip: IpAddr) -> Result<(), SyncError> {
    let name = format!("host-{range}").replace(['.', ':', '/'], "-");
    let object = json!({"metadata": {"name": name}, "spec": {"cidrs": [range.to_string()]}});
    match context
        .virtual_cluster
        .api(&SERVICE_CIDRS)
        .create(&object)
        .await
    {
        Err(error) if error.code() == Some(404) => Err(SyncError::Invalid(format!(
            "the address {ip} is in a further range of the host's, which needs a virtual cluster \
             of 1.33 or later"
        ))),
        Err(error) if error.code() != Some(409) => Err(error.into()),
        _ => Ok(()),
    }
}

/// Waits until a dry run shows that the API server's allocator knows the address.
async fn taken_up(context: &Context, address: &str) {
    let probe = json!({
        "metadata": {"namespace": "default", "generateName": "range-probe-"},
        "spec": {"clusterIP": address, "ports": [{"port": 443}]},
    });

    let is_out_of_range = |refusal: kubeveil_controller::Error| {
        let message = refusal.to_string();
        message.contains("failed to allocate IP") && !message.contains("already allocated")
    };

    let services = context.virtual_cluster.api(&SERVICES);
    while services
        .create_dry(&probe)
        .await
        .is_err_and(is_out_of_range)
    {
        sleep(Duration::from_millis(50)).await;
    }
}

/// A range gives out neither its first address nor its last.
fn has_room_for(range: &IpNet, ip: IpAddr) -> bool {
    range.network() < ip && ip < range.broadcast()
}

/// The smallest range, of 16 bits or more, that could give out `ip`.
fn around(ip: IpAddr) -> Option<IpNet> {
    let lengths = if ip.is_ipv4() { 1..=16 } else { 64..=112 };
    lengths
        .rev()
        .filter_map(|length| IpNet::new(ip, length).ok())
        .map(|range| range.trunc())
        .find(|range| has_room_for(range, ip))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_never_at_the_edge_of_its_range() {
        for (ip, range) in [
            ("10.201.3.255", "10.201.0.0/16"),
            ("10.201.0.0", "10.200.0.0/15"),
            ("fd00::1:5", "fd00::1:0/112"),
        ] {
            assert_eq!(around(ip.parse().unwrap()).unwrap().to_string(), range);
        }
    }
}
