//! What the chart does to keep a tenant to itself.

use std::{fs, net::IpAddr};

use ipnet::IpNet;
use kubeveil_program::guards::{Egress, METADATA_RANGES, PRIVATE_RANGES};
use kubeveil_tests::{Release, Value, json, source, wait_until};

use crate::{
    storage::{claim, volume},
    support::{Json, Object, host},
};

fn policy(values: &Value, name: &str) -> Value {
    let mut objects = Release::new(host(), "kubeveil-syncer", "vc", "team-a")
        .objects(values)
        .into_iter();
    objects
        .find(|object| object["kind"] == "NetworkPolicy" && object.text("metadata.name") == name)
        .unwrap()["spec"]
        .take()
}

fn reaches(peers: &[Value], address: &str) -> bool {
    let holds = |range: &Value| {
        range.as_str().is_some_and(|range| {
            range
                .parse::<IpNet>()
                .unwrap()
                .contains(&address.parse::<IpAddr>().unwrap())
        })
    };
    peers.iter().any(|peer| {
        holds(peer.at("ipBlock.cidr")) && !peer.items("ipBlock.except").iter().any(holds)
    })
}

#[test]
fn pods_reach_the_addresses_that_a_gateways_would() {
    let file =
        fs::read_to_string(source("../deploy/helm/kubeveil-syncer/files/ranges.yaml")).unwrap();
    let texts = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(IpNet::to_string));
    let shared = json!({"private": texts(&PRIVATE_RANGES), "metadata": texts(&METADATA_RANGES)});
    assert_eq!(serde_saphyr::from_str::<Value>(&file).unwrap(), shared);

    let open = [
        "10.5.0.0/16",
        "100.64.0.0/10",
        "169.254.169.0/24",
        "fd00::/8",
    ]
    .map(|range| range.parse().unwrap());
    let charted = policy(
        &json!({"config": {"allow": {"egressCIDRs": texts(&open)}}}),
        "vc-egress",
    );
    let egress = Egress {
        own: &Value::Null,
        blocked: &METADATA_RANGES,
        open: &open,
    };
    let narrowed = egress.narrow(&egress.peers_of(&json!({})));
    for (address, expected) in [
        ("198.51.100.1", true),
        ("10.5.0.1", true),
        ("100.100.0.1", true),
        ("fd00::1", true),
        ("10.6.0.1", false),
        ("100.100.100.200", false),
        ("169.254.169.254", false),
        ("fd00:ec2::254", false),
    ] {
        assert_eq!(
            [charted["egress"][0].items("to"), &narrowed].map(|peers| reaches(peers, address)),
            [expected; 2],
            "{address}"
        );
    }
}

#[test]
fn the_control_plane_calls_only_its_pods_the_resolvers_and_named_ports() {
    let spec = policy(
        &json!({"etcd": {"servers": ["https://a:2379"], "tlsSecret": "etcd"}}),
        "vc",
    );
    assert_eq!(spec["policyTypes"], json!(["Ingress", "Egress"]));
    let anywhere = spec.items("egress").iter().filter(|rule| !rule.has("to"));
    let ports = Vec::from_iter(
        anywhere
            .flat_map(|rule| rule.items("ports"))
            .map(|port| &port["port"]),
    );
    assert_eq!(ports, [443, 6443, 2379]);
    let narrowed = policy(
        &json!({"policies": {"networkPolicy": {"hostAPI": {"cidrs": ["192.0.2.0/24"]}}}}),
        "vc",
    );
    assert!(narrowed.items("egress").iter().all(|rule| rule.has("to")));
}

#[test]
fn the_host_takes_the_quota_and_keeps_its_static_volumes() {
    let release = Release::new(host(), "kubeveil-syncer", "bounded", "bounded");
    release.apply(&json!({"policies": {"resourceQuota": {"enabled": true, "quota": {"count/pods": 1_000_000, "requests.cpu": 2.5}}}}));
    let quota = Object::new(host(), "resourcequotas", "bounded", "bounded").get();
    assert_eq!(
        [
            &quota["spec"]["hard"]["count/pods"],
            &quota["spec"]["hard"]["requests.cpu"]
        ],
        ["1M", "2500m"]
    );
    Object::new(host(), "limitranges", "bounded", "bounded").get();
    wait_until("the control plane's pod", || release.pods().len() == 1);
    assert_eq!(
        release.pods()[0]["spec"]["containers"][0].text("resources.limits.memory"),
        "4Gi"
    );

    let disk = Object::new(host(), "persistentvolumes", "", "not-theirs");
    disk.create(volume("static"));
    let bound = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}},
        "spec": {"claimRef": {"namespace": "bounded", "name": "data-x-shop-x-bounded"}},
    });
    wait_until("the policy", || {
        host()
            .patch(&format!("{}?dryRun=All", disk.path), &bound)
            .text()
            .contains("not offered")
    });
    release.uninstall();
    host()
        .kubectl("get validatingadmissionpolicybinding kubeveil-syncer.bounded.bounded.volumes")
        .ok();
    let copy = Object::new(
        host(),
        "persistentvolumeclaims",
        "bounded",
        "data-x-shop-x-bounded",
    );
    copy.create(claim("static"));
    disk.patch(
        json!({"metadata": {"labels": {"vcluster.loft.sh/managed-by": "bounded-x-bounded"}}}),
    );
    copy.becomes("spec.volumeName", "not-theirs");
}
