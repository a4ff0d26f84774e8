//! DNS names as a tenant sees them, and as the host does.

use hickory_proto::rr::Name;
use kubeveil_controller::Key;
use kubeveil_translate::NameMap;

use crate::model::config::SharedService;

const API_SERVICE: [&str; 2] = ["kubernetes", "default"];

/// One tenant's view of the cluster's domain. Names outside of it are the same on both sides.
pub(super) struct Zone<'a> {
    pub(super) domain: &'a Name,
    pub(super) api_service: &'a Key,
    pub(super) shared: &'a [SharedService],
    pub(super) names: &'a dyn NameMap,
    /// Whether the tenant has this host namespace.
    pub(super) has_namespace: &'a (dyn Fn(&str) -> bool + Sync),
}

impl Zone<'_> {
    pub(super) fn is_inside(&self, name: &Name) -> bool {
        self.domain.zone_of(name)
    }

    /// Whether it has the form `SERVICE.NAMESPACE.svc.DOMAIN`.
    pub(super) fn is_service(&self, name: &Name) -> bool {
        self.is_inside(name)
            && self
                .labels(name)
                .is_some_and(|labels| labels.len() == 3 && labels[2] == "svc")
    }

    /// `None` for a name that the tenant cannot have.
    pub(super) fn to_host(&self, name: &Name) -> Option<Name> {
        self.map(name, |service, namespace| {
            let own = self.names.namespace_to_host(namespace)?;
            let is_own = (self.has_namespace)(&own);
            // The host's operators write such names into the configuration of a tenant's pods.
            let is_in_host_form = !is_own && self.names.namespace_to_virtual(namespace).is_some();

            if [service, namespace] == API_SERVICE {
                let gateway = self.api_service;
                Some([gateway.name.clone(), gateway.namespace.clone()])
            } else if is_in_host_form || self.shares(service, namespace, is_own) {
                Some([service.into(), namespace.into()])
            } else {
                Some([service.into(), own])
            }
        })
    }

    /// `None` for a name that the tenant must not learn.
    pub(super) fn to_virtual(&self, name: &Name) -> Option<Name> {
        self.map(name, |service, namespace| {
            if service == self.api_service.name && namespace == self.api_service.namespace {
                return Some(API_SERVICE.map(String::from));
            }
            let shared = || self.shares(service, namespace, false).then_some(namespace);
            let namespace = self.names.namespace_to_virtual(namespace).or_else(shared)?;
            Some([service.into(), namespace.into()])
        })
    }

    /// A tenant's own namespace hides one of that name that is shared as a whole.
    fn shares(&self, service: &str, namespace: &str, is_own: bool) -> bool {
        let mut in_namespace = self
            .shared
            .iter()
            .filter(|shared| shared.namespace == namespace);
        in_namespace.any(|shared| shared.name == service || (shared.name == "*" && !is_own))
    }

    /// Replaces the Service and the namespace in a name by what `map` makes of them. The Service is
    /// empty where the name has none. Labels in front of the two stay as they are.
    fn map(&self, name: &Name, map: impl Fn(&str, &str) -> Option<[String; 2]>) -> Option<Name> {
        if !self.is_inside(name) {
            return Some(name.clone());
        }
        let mut labels = self.labels(name)?;
        match &mut labels[..] {
            [] | [_] => {}
            [.., service, namespace, kind] if kind == "svc" => {
                [*service, *namespace] = map(service, namespace)?
            }
            [.., namespace, kind] if kind == "svc" || kind == "pod" => {
                [_, *namespace] = map("", namespace)?
            }
            _ => return None,
        }

        let labels = labels.iter().map(String::as_bytes);
        Name::from_labels(labels.chain(self.domain.iter())).ok()
    }

    /// The labels in front of the domain, in lower case. `None` if one has an unusual character.
    fn labels(&self, name: &Name) -> Option<Vec<String>> {
        let count = name.iter().len().checked_sub(self.domain.iter().len())?;
        // A server that took a dot within a label for a separator would read another namespace than
        // we do.
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);

        let mut labels = Vec::new();
        for label in name.iter().take(count) {
            if !label.iter().all(is_plain) {
                return None;
            }
            labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
        }
        Some(labels)
    }
}

#[cfg(test)]
mod tests {
    use kubeveil_translate::PrefixMap;

    use super::*;

    #[test]
    fn only_own_and_shared_names_cross() {
        let name = |text: &str| Name::from_ascii(format!("{text}.cluster.local.")).unwrap();
        let shared = ["kube-system/metrics", "infra/*", "shop/*"]
            .map(|text| text.to_owned().try_into().unwrap());
        let view = Zone {
            domain: &Name::from_ascii("cluster.local.").unwrap(),
            api_service: &Key::new("kubeveil-system", "kubeveil"),
            shared: &shared,
            names: &PrefixMap::new("acme").unwrap(),
            has_namespace: &|namespace| ["acme--shop", "acme--kube-system"].contains(&namespace),
        };
        for (seen, host) in [
            ("db.shop.svc", "db.acme--shop.svc"),
            ("_pg._tcp.db.SHOP.svc", "_pg._tcp.db.acme--shop.svc"),
            ("192-0-2-1.shop.pod", "192-0-2-1.acme--shop.pod"),
            (
                "_https._tcp.kubernetes.default.svc",
                "_https._tcp.kubeveil.kubeveil-system.svc",
            ),
            ("metrics.kube-system.svc", "metrics.kube-system.svc"),
            ("kube-dns.kube-system.svc", "kube-dns.acme--kube-system.svc"),
            ("any.infra.svc", "any.infra.svc"),
            ("db.other--shop.svc", "db.acme--other--shop.svc"),
        ] {
            assert_eq!(view.to_host(&name(seen)), Some(name(host)), "{seen}");
            assert_eq!(view.to_virtual(&name(host)), Some(name(seen)), "{host}");
        }
        assert_eq!(
            view.to_host(&name("db.acme--shop.svc")),
            Some(name("db.acme--shop.svc"))
        );
        for hidden in [
            "db.other--shop.svc",
            "kube-dns.kube-system.svc",
            "kubernetes.default.svc",
            "a.b.c",
        ] {
            assert_eq!(view.to_virtual(&name(hidden)), None, "{hidden}");
        }
        assert_eq!(
            view.to_host(&name(&format!("db.{}.svc", "n".repeat(60)))),
            None
        );
        assert_eq!(view.to_host(&name(r"db.x\.other--shop.svc")), None);
    }
}
