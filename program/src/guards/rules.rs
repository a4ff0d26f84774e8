use std::{collections::BTreeSet, sync::LazyLock};

use regex_lite::Regex;
use serde_json::Value;

use super::{Allow, Breach, Exemption, allow::is_listed};
use kubeveil_controller::Json;

/// The volume types of the Pod Security level `restricted`.
pub const SAFE_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
/// Matches the keys of annotations that ingress controllers copy into their own configuration.
pub const SNIPPET: &str =
    "^[^/]*(nginx|haproxy|ingress)[^/]*/.*snippets?$|^haproxy-ingress[.]github[.]io/config-";

const SERVER_ALIAS: &str = "nginx.ingress.kubernetes.io/server-alias";
const ACTIONS: [&str; 5] = [
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle.postStart",
    "lifecycle.preStop",
];

/// The rules for one tenant.
#[derive(Clone, Copy, Debug)]
pub struct Guards<'a> {
    /// What it may use.
    pub allow: &'a Allow,
    /// Whether its pods may be privileged. Then they have the node's access anyway.
    pub is_privileged: bool,
    /// The label, as a key and a value, of the static volumes that are offered to it.
    pub offer: (&'a str, &'a str),
}

impl Guards<'_> {
    /// What a write brings that is not allowed. An update may keep what the `earlier` object has.
    pub fn new_breaches(&self, object: &Value, earlier: Option<&Value>) -> BTreeSet<Breach> {
        let mut found = self.breaches(object);
        let Some(earlier) = earlier else {
            let is_placed = object["kind"] == "Pod" && !object.text("spec.nodeName").is_empty();
            found.extend(
                (is_placed && !self.allow.exempts(Exemption::NodeName)).then_some(Breach::NodeName),
            );
            return found;
        };
        // The host's controllers leave the endpoints as they are when a Service stops selecting
        // pods.
        let is_manual = |service: &Value| {
            service["kind"] == "Service"
                && service.text("spec.type") != "ExternalName"
                && service.entries("spec.selector").next().is_none()
        };
        if is_manual(object)
            && !is_manual(earlier)
            && !self.allow.exempts(Exemption::CustomEndpoints)
        {
            found.insert(Breach::LostSelector);
        }
        &found - &self.breaches(earlier)
    }

    /// What a stored object has that is not allowed.
    pub fn breaches(&self, object: &Value) -> BTreeSet<Breach> {
        let mut found = BTreeSet::new();
        match object.text("kind") {
            "Pod" => self.pod(&object["spec"], &mut found),
            "PersistentVolumeClaim" if !self.allow.exempts(Exemption::VolumeSelection) => {
                self.claim(object, &mut found);
            }
            "Service" => self.service(object, &mut found),
            "Ingress" => self.ingress(object, &mut found),
            "Endpoints" | "EndpointSlice" if !self.allow.exempts(Exemption::CustomEndpoints) => {
                found.extend(addresses(object).map(|(address, _)| Breach::Address(address.into())));
            }
            _ => {}
        }
        found
    }

    fn pod(&self, spec: &Value, found: &mut BTreeSet<Breach>) {
        let keys = spec
            .items("tolerations")
            .iter()
            .map(|toleration| toleration.text("key"));
        found.extend(
            keys.filter(|key| !self.allow.tolerates(key))
                .map(|key| match key {
                    "" => Breach::EveryTaint,
                    key => Breach::Taint(key.into()),
                }),
        );
        if self.is_privileged {
            return;
        }
        for volume in spec.items("volumes") {
            let types = volume
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.keys());
            let types = types.filter(|key| *key != "name" && !SAFE_VOLUMES.contains(&key.as_str()));
            found.extend(
                types
                    .filter(|key| !self.allow.volume_types.contains(key))
                    .cloned()
                    .map(Breach::VolumeType),
            );
            if volume.has("csi") && !is_listed(&self.allow.csi_drivers, volume.text("csi.driver")) {
                found.insert(Breach::CsiDriver(volume.text("csi.driver").into()));
            }
        }
        let containers = spec
            .items("containers")
            .iter()
            .chain(spec.items("initContainers"));
        let actions = containers.flat_map(|container| ACTIONS.map(|action| container.at(action)));
        let hosts =
            actions.flat_map(|action| [action.text("httpGet.host"), action.text("tcpSocket.host")]);
        found.extend(
            hosts
                .filter(|host| !host.is_empty())
                .map(|host| Breach::ProbeHost(host.into())),
        );
    }

    fn claim(&self, claim: &Value, found: &mut BTreeSet<Breach>) {
        let (key, value) = self.offer;
        let volume = claim.text("spec.volumeName");
        if !volume.is_empty() {
            found.insert(Breach::VolumeName(volume.into()));
        }
        let is_static = claim.has("spec.selector") || storage_class(claim) == Some("");
        if is_static && claim.at("spec.selector.matchLabels")[key] != value {
            found.insert(Breach::AnyVolume);
        }
    }

    fn service(&self, service: &Value, found: &mut BTreeSet<Breach>) {
        let kind = service.text("spec.type");
        if !matches!(kind, "" | "ClusterIP")
            && !self.allow.service_types.iter().any(|listed| listed == kind)
        {
            found.insert(Breach::ServiceType(kind.into()));
        }
        if !self.allow.exempts(Exemption::ExternalIPs) {
            let external = service
                .items("spec.externalIPs")
                .iter()
                .filter_map(Value::as_str);
            found.extend(external.map(|address| Breach::ExternalIp(address.into())));
        }
        // HAProxy takes them on Services too.
        self.snippets(service, found);
    }

    fn ingress(&self, ingress: &Value, found: &mut BTreeSet<Breach>) {
        let ruled = ingress
            .items("spec.rules")
            .iter()
            .map(|rule| rule.text("host"));
        let secured = ingress
            .items("spec.tls")
            .iter()
            .flat_map(|tls| tls.items("hosts"))
            .filter_map(Value::as_str);
        let hosts = ruled
            .chain(secured)
            .chain(ingress.has("spec.defaultBackend").then_some(""));
        found.extend(hosts.filter(|host| !self.allow.has_ingress_host(host)).map(
            |host| match host {
                "" => Breach::EveryHost,
                host => Breach::IngressHost(host.into()),
            },
        ));
        // An alias may be a pattern, which no suffix confines.
        let is_plain = |alias: &str| {
            alias
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.*".contains(c))
        };
        let aliases = ingress
            .annotation(SERVER_ALIAS)
            .split(',')
            .map(str::trim)
            .filter(|alias| !alias.is_empty());
        let foreign = aliases.filter(|alias| {
            !self
                .allow
                .has_ingress_host(if is_plain(alias) { alias } else { "" })
        });
        found.extend(foreign.map(|alias| Breach::IngressHost(alias.into())));
        self.snippets(ingress, found);
    }

    fn snippets(&self, object: &Value, found: &mut BTreeSet<Breach>) {
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(SNIPPET).expect("it is a constant"));
        for (key, text) in object.entries("metadata.annotations") {
            if PATTERN.is_match(key) && !is_listed(&self.allow.ingress_snippets, key) {
                found.insert(Breach::Snippet {
                    key: key.into(),
                    text: text.into(),
                });
            }
        }
    }
}

/// A claim's class, if it names one or none. The annotation is the older spelling, and wins.
pub fn storage_class(claim: &Value) -> Option<&str> {
    let annotated =
        claim.at("metadata.annotations")["volume.beta.kubernetes.io/storage-class"].as_str();
    annotated.or(claim.at("spec.storageClassName").as_str())
}

/// The addresses of an Endpoints or an EndpointSlice, each with the entry that holds it.
pub fn addresses(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let subsets = object.items("subsets").iter();
    let listed = subsets.flat_map(|subset| {
        subset
            .items("addresses")
            .iter()
            .chain(subset.items("notReadyAddresses"))
    });
    let sliced = object.items("endpoints").iter().flat_map(|entry| {
        entry
            .items("addresses")
            .iter()
            .filter_map(Value::as_str)
            .map(move |address| (address, entry))
    });
    listed.map(|entry| (entry.text("ip"), entry)).chain(sliced)
}
