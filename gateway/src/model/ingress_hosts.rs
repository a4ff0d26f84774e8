//! The DNS names that an Ingress claims.

use std::collections::BTreeSet;

use kubeveil_controller::Json;
use serde_json::Value;

/// Each of these holds a comma list of names, which a controller serves or makes records for.
pub(crate) const HOST_ANNOTATIONS: [&str; 3] = [
    "external-dns.alpha.kubernetes.io/hostname",
    "external-dns.alpha.kubernetes.io/internal-hostname",
    "nginx.ingress.kubernetes.io/server-alias",
];

/// Each in one spelling. A masked name is left out, since it has its tenant's name in it.
pub(crate) fn hosts_of(ingress: &Value) -> BTreeSet<String> {
    let routed = ingress
        .items("spec.rules")
        .iter()
        .map(|rule| rule.text("host"));
    let certified = ingress
        .items("spec.tls")
        .iter()
        .flat_map(|tls| tls.items("hosts"));
    let annotated = HOST_ANNOTATIONS
        .iter()
        .flat_map(|key| ingress.annotation(key).split(','));

    let mut hosts = BTreeSet::new();
    for written in routed
        .chain(certified.filter_map(Value::as_str))
        .chain(annotated)
    {
        let host = written.trim().trim_end_matches('.').to_ascii_lowercase();
        // To nginx, `.a.example` is that name and all names below it.
        if let Some(domain) = host.strip_prefix('.') {
            hosts.extend([domain.to_owned(), format!("*{host}")]);
        } else if !host.is_empty() && !host.ends_with("--masked.invalid") {
            hosts.insert(host);
        }
    }
    hosts
}

/// Whether one request could match both. A wildcard counts for any number of labels, as it does for
/// nginx and in DNS.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    let covers = |wildcard: &str, host: &str| {
        wildcard
            .strip_prefix('*')
            .is_some_and(|end| host.ends_with(end))
    };
    one == other || covers(one, other) || covers(other, one)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_of_a_host_counts() {
        let ingress = json!({
            "metadata": {"annotations": {HOST_ANNOTATIONS[0]: "A.test., b.test", HOST_ANNOTATIONS[2]: ".c.test"}},
            "spec": {"rules": [{}, {"host": "x.acme--masked.invalid"}], "tls": [{"hosts": ["d.test"]}]},
        });
        assert_eq!(
            Vec::from_iter(hosts_of(&ingress)),
            ["*.c.test", "a.test", "b.test", "c.test", "d.test"]
        );
    }

    #[test]
    fn a_wildcard_overlaps_all_that_is_below_it() {
        for below in ["a.b.test", "x.a.b.test", "*.a.b.test", "*.b.test"] {
            assert!(
                overlap("*.b.test", below) && overlap(below, "*.b.test"),
                "{below}"
            );
        }
        for beside in ["b.test", "ab.test", "*.ab.test"] {
            assert!(!overlap("*.b.test", beside), "{beside}");
        }
    }
}
