//! What the configuration file accepts, and how it reports mistakes.

use super::*;

fn parse(bytes: &[u8]) -> anyhow::Result<Config> {
    let config: Config = kubeveil_program::parse_config(bytes).map_err(anyhow::Error::msg)?;
    config.check().map_err(anyhow::Error::msg)?;
    Ok(config)
}

const FULL: &str = "\
apiVersion: kubeveil.dev/v1alpha1
kind: GatewayConfig
readNodes: true
sharedResources:
- group: example.com
  resource: widgets
  namespaceFields:
  - path: spec.targets[].namespace
    holds: namespace
network:
  allowedNamespaces: [ingress-nginx]
  blockedCIDRs:
  - 10.0.0.0/8
oidc:
- issuer: https://login.example.com
  audiences: [kubeveil]
  tenant: acme
";

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = format!("{:?}", parse(FULL.as_bytes()).unwrap());
    assert!(
        clean.contains("widgets")
            && clean.contains("10.0.0.0/8")
            && clean.contains("read_nodes: true")
    );
    for saved in [
        format!("\u{feff}{FULL}"),
        FULL.replace('\n', "\r\n"),
        format!("---\n{}", FULL.replace('\n', "\n\n")),
    ] {
        assert_eq!(format!("{:?}", parse(saved.as_bytes()).unwrap()), clean);
    }
}

#[test]
fn the_metadata_addresses_are_blocked_by_default() {
    let config =
        parse(b"apiVersion: kubeveil.dev/v1alpha1\nnetwork: {allowedNamespaces: [a]}").unwrap();
    assert_eq!(
        config.network.blocked_cidrs,
        Network::default().blocked_cidrs
    );
}

#[test]
fn a_mistake_is_reported_with_its_line_and_cause() {
    for (right, wrong, line, cause) in [
        ("v1alpha1", "v2", 1, "kubeveil.dev/v1alpha1"),
        ("readNodes", "readnodes", 3, "readNodes"),
        ("readNodes: true", "readNodes: maybe", 3, "bool"),
        ("group: example.com", "group: '*'", 5, "API group"),
        (
            "group: example.com",
            "group: kubeveil.dev",
            5,
            "cannot be shared",
        ),
        (
            "holds: namespace",
            "holds: \u{a0}namespace",
            9,
            "unknown variant",
        ),
        ("widgets", "Widget", 6, "plural"),
        ("targets[]", "targets[0]", 8, "expected []"),
        ("holds: namespace", "holds: name", 9, "namespaceSelector"),
        ("ingress-nginx", "Ingress", 11, "no namespace name"),
        ("10.0.0.0/8", "10.0.0.1/8", 13, "write 10.0.0.0/8"),
        ("https://login", "http://login", 15, "https"),
        ("tenant: acme", "tenant: a--b", 17, "tenant's name"),
        ("tenant: acme", "userClaim: email", 15, "tenantClaim"),
    ] {
        let message = parse(FULL.replace(right, wrong).as_bytes())
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(&format!("line {line},")) && message.contains(cause),
            "{wrong}: {message}"
        );
        assert!(!message.contains('\n'), "{message}");
    }
}

#[test]
fn a_mistake_in_a_templates_spec_is_refused() {
    for (spec, cause) in [
        ("{namespaceLimt: 3}", "no field `namespaceLimt`"),
        ("{allow: {ingresHosts: []}}", "no field `allow.ingresHosts`"),
        ("{podSecurity: strict}", "strict"),
    ] {
        let file = format!("{FULL}templates:\n  preview:\n    spec: {spec}\n");
        let message = parse(file.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_file_that_is_no_configuration_is_refused() {
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"\xff\xfea\0", "UTF-8"),
        (b"readNodes: true", "apiVersion"),
    ] {
        let message = parse(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn stored_format() {
    let ca = serde_json::to_string(
        &kubeveil_certs::Authorities::generate_ca("test")
            .unwrap()
            .certificate_pem(),
    )
    .unwrap();
    let file = include_str!("v1alpha1.yaml").replace(": CA", &format!(": {ca}"));
    let config = parse(file.as_bytes()).unwrap();
    assert_eq!(
        config.templates["preview"].max_ttl.unwrap().as_secs(),
        72 * 3600
    );
    assert_eq!(config.limits.for_connections().drain_timeout.as_secs(), 65);
    assert_eq!(
        (config.oidc.len(), config.dns.shared_services.len()),
        (2, 2)
    );
    assert!(config.front_proxy_cas().is_some());
    assert!(
        parse(
            file.replace("tenantExtraKey: team", "tenant: acme")
                .as_bytes()
        )
        .is_ok()
    );
}
