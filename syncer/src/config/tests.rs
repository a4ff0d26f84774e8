//! Tests of the configuration file.

use kubeveil_program::parse_config;

use super::*;
use crate::kinds::{custom::Direction, named};

fn options() -> Options {
    let builder = crate::Syncer::builder("vc", "team-a", "data");
    builder
        .flag("sync", "ingresses,-events")
        .flag("plugins", "a,b")
        .options()
        .unwrap()
}

fn read(body: &str) -> Result<Config, String> {
    let config: Config =
        parse_config(format!("apiVersion: kubeveil.dev/v1alpha1\n{body}").as_bytes())?;
    config.check(&options()).map(|()| config)
}

#[test]
fn the_file_has_the_last_word() {
    let config = read(
        "sync: {events: true, pods: false}\nplugins: {b: false, c: true}\ndeleteWhenOff: [pods]",
    );
    let config = config.unwrap();
    let options = options();
    let switches = config.switches(&options).unwrap();
    assert!(switches.has("ingresses") && switches.has("events") && !switches.has("pods"));
    assert_eq!(
        config.plugins(&options).into_values().collect::<Vec<_>>(),
        [true, false, true]
    );
    assert_eq!(
        ["pods", "persistentvolumeclaims", "secrets"]
            .map(|kind| config.keeps(named(kind).unwrap())),
        [false, true, false]
    );
}

#[test]
fn a_key_may_have_no_entries() {
    let config = read(
        "sync:\n  \
            # pods: false\nplugins:\ndeleteWhenOff:\ncustomResources:\nallow:\noidc:\nlimits:\n",
    )
    .unwrap();
    assert!(config.switches(&options()).unwrap().has("pods"));
}

#[test]
fn a_mistake_is_named() {
    let custom = |rest: &str| {
        format!("customResources:\n- {{crd: a.example.com, direction: toHost, {rest}}}")
    };
    for (body, parts) in [
        ("sync:\n  ingress: true".into(), ["unknown kind", "line 3"]),
        ("sync: {services: false}".into(), ["pods need services", ""]),
        (
            "deleteWhenOff: [secrets]".into(),
            ["only those are kept", "line 2"],
        ),
        (
            "plugins: {A b: true}".into(),
            ["no plugin's name", "line 2"],
        ),
        (
            "allow: {serviceType: [NodePort]}".into(),
            ["serviceTypes", "line 2"],
        ),
        (
            "allow: {serviceTypes: [Nodeport]}".into(),
            ["NodePort", "line 2"],
        ),
        (
            "allow: {egressCIDRs: [10.0.0.1]}".into(),
            ["no range", "line 2"],
        ),
        ("kind: GatewayConfig".into(), ["SyncerConfig", "line 2"]),
        (
            custom("nameFields: [{path: 'spec..a', resource: secrets}]"),
            ["not a path", "line 3"],
        ),
        (
            custom("nameFields: [{path: metadata.name, resource: secrets}]"),
            ["not part of", "line 3"],
        ),
        (
            custom("nameFields: [{path: spec.a, resource: secret}]"),
            ["none of secrets", "line 3"],
        ),
        (
            custom("nameFields: [{path: spec.a, resource: services, comesBack: true}]"),
            ["only secrets", ""],
        ),
        (custom("namespace: default"), ["a.example.com", "fromHost"]),
    ] {
        let message = read(&body).unwrap_err();
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn stored_format() {
    let config: Config = parse_config(include_bytes!("v1alpha1.yaml")).unwrap();
    config.check(&options()).unwrap();
    let directions: Vec<_> = config
        .custom_resources
        .iter()
        .map(|resource| resource.direction)
        .collect();
    assert_eq!(
        directions,
        [Direction::ToHost, Direction::ToHost, Direction::FromHost]
    );
    assert!(
        !config.keeps(named("pods").unwrap())
            && config.custom_resources[1].name_fields[0].comes_back
    );
}
