//! The host may have several ranges of Service addresses, which a Role cannot list. The virtual
//! cluster gets a range for each address that turns up outside its own.

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    context::Context,
    engine::Fault,
    resources::{SERVICE_CIDRS, SERVICES},
};

const UPTAKE_LIMIT: Duration = Duration::from_secs(8);

/// Returns once the virtual API server would accept a Service with this address.
pub(crate) async fn cover(context: &Context, address: &str) -> Result<(), Fault> {
    let Ok(ip) = address.parse::<IpAddr>() else {
        return Ok(());
    };
    let own = &context.options.service_cidr;
    let has_family = own
        .iter()
        .any(|range| range.addr().is_ipv4() == ip.is_ipv4());
    let Some(range) =
        around(ip).filter(|_| has_family && !own.iter().any(|range| has_room_for(range, ip)))
    else {
        return Ok(());
    };
    let name = format!("host-{range}").replace(['.', ':', '/'], "-");
    let object = json!({"metadata": {"name": name}, "spec": {"cidrs": [range.to_string()]}});
    match context.inner.api(&SERVICE_CIDRS).create(&object).await {
        Err(error) if error.code() == Some(404) => {
            return Err(Fault::Unfit(format!(
                "the address {ip} is in a further range of the host's, which needs a virtual cluster of 1.33 or later"
            )));
        }
        Err(error) if error.code() != Some(409) => return Err(error.into()),
        _ => {}
    }
    let probe = json!({
        "metadata": {"namespace": "default", "generateName": "range-probe-"},
        "spec": {"clusterIP": address, "ports": [{"port": 443}]},
    });
    let services = context.inner.api(&SERVICES);
    let taken_up = async {
        while services.create_dry(&probe).await.is_err_and(|refusal| {
            refusal.to_string().contains("failed to allocate IP")
                && !refusal.to_string().contains("already allocated")
        }) {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let late = |_| {
        Fault::Unfit(format!(
            "the virtual API server has not taken up {range} after {UPTAKE_LIMIT:?}"
        ))
    };
    timeout(UPTAKE_LIMIT, taken_up).await.map_err(late)
}

/// A range gives out neither its first address nor its last.
fn has_room_for(range: &IpNet, ip: IpAddr) -> bool {
    range.network() < ip && ip < range.broadcast()
}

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
