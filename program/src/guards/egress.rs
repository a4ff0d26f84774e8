//! Cuts the egress rules of a NetworkPolicy down to what its tenant may reach.

use std::sync::LazyLock;

use ipnet::IpNet;
use kubeveil_controller::Json;
use serde_json::{Value, json};

/// Link-local ranges, and the cloud metadata services outside them: Azure, Alibaba, and AWS and GCP
/// over IPv6.
pub static METADATA_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    parse(&[
        "169.254.0.0/16",
        "168.63.129.16/32",
        "100.100.100.200/32",
        "fe80::/10",
        "fd00:ec2::/64",
        "fd20:ce::254/128",
    ])
});

/// The ranges that the internet does not route, from which clusters give addresses to nodes, pods
/// and Services.
pub static PRIVATE_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    parse(&[
        "10.0.0.0/8",
        "100.64.0.0/10",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "240.0.0.0/4",
        "fc00::/7",
        "fec0::/10",
    ])
});

/// What one tenant may reach.
#[derive(Clone, Copy, Debug)]
pub struct Egress<'a> {
    /// The peer that stands for its own pods.
    pub own: &'a Value,
    /// The ranges that stay closed, whatever is opened.
    pub blocked: &'a [IpNet],
    /// The private ranges that are open to it.
    pub open: &'a [IpNet],
}

impl Egress<'_> {
    /// A rule's peers, with those that an empty list stands for.
    pub fn peers_of(&self, rule: &Value) -> Vec<Value> {
        match rule.items("to") {
            [] => vec![
                self.own.clone(),
                json!({"ipBlock": {"cidr": "0.0.0.0/0"}}),
                json!({"ipBlock": {"cidr": "::/0"}}),
            ],
            peers => peers.to_vec(),
        }
    }

    /// What is left of some peers. A rule must not be stored with none, for it would allow
    /// everything.
    pub fn narrow(&self, peers: &[Value]) -> Vec<Value> {
        peers
            .iter()
            .flat_map(|peer| self.narrow_peer(peer))
            .collect()
    }

    fn narrow_peer(&self, peer: &Value) -> Vec<Value> {
        let block = &peer["ipBlock"];
        let Some(whole) = range(&block["cidr"]) else {
            return vec![peer.clone()];
        };
        if self.open.iter().any(|open| open.contains(&whole)) {
            return Vec::from_iter(without(block, whole, self.blocked));
        }

        let closed = [self.blocked, &PRIVATE_RANGES[..]].concat();
        let mut peers = Vec::from_iter(without(block, whole, &closed));

        // An `except` range cannot have a hole, so each open range within a private one becomes a
        // peer of its own.
        for open in self.open.iter().filter(|open| whole.contains(*open)) {
            let opening = json!({"cidr": open.to_string(), "except": block["except"]});
            peers.extend(without(&opening, *open, self.blocked));
        }
        peers
    }
}

/// The peer for what is left of an `ipBlock` once `closed` is taken out.
fn without(block: &Value, whole: IpNet, closed: &[IpNet]) -> Option<Value> {
    let mut holes = Vec::from_iter(block.items("except").iter().filter_map(range));
    if holes.iter().chain(closed).any(|hole| hole.contains(&whole)) {
        return None;
    }

    // The API server refuses an `except` range that lies outside its block.
    let mut except = block.items("except").to_vec();
    except.retain(|hole| range(hole).is_none_or(|hole| whole.contains(&hole)));
    for hole in closed.iter().filter(|hole| whole.contains(*hole)) {
        if !holes.iter().any(|known| known.contains(hole)) {
            holes.push(*hole);
            except.push(hole.to_string().into());
        }
    }

    let mut peer = json!({"ipBlock": {"cidr": block["cidr"]}});
    if !except.is_empty() {
        peer["ipBlock"]["except"] = except.into();
    }
    Some(peer)
}

fn range(text: &Value) -> Option<IpNet> {
    text.as_str()?
        .parse::<IpNet>()
        .ok()
        .map(|range| range.trunc())
}

fn parse(ranges: &[&str]) -> Vec<IpNet> {
    ranges
        .iter()
        .filter_map(|range| range.parse().ok())
        .collect()
}
