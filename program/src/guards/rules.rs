//! The checks on each kind of object.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kubeveil_controller::Json;
use regex_lite::Regex;
use serde_json::Value;

use super::allow::is_listed;
use super::{Allow, Breach, Exemption};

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
/// The places in a container from which the kubelet makes a connection.
const PROBES_AND_HOOKS: [&str; 5] = [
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
            if is_placed && !self.allow.exempts(Exemption::NodeName) {
                found.insert(Breach::NodeName);
            }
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
        for toleration in spec.items("tolerations") {
            let key = toleration.text("key");
            if !self.allow.tolerates(key) {
                found.insert(match key {
                    "" => Breach::EveryTaint,
                    key => Breach::Taint(key.into()),
                });
            }
        }
        if self.is_privileged {
            return;
        }

        for volume in spec.items("volumes") {
            self.volume(volume, found);
        }
        for container in spec
            .items("containers")
            .iter()
            .chain(spec.items("initContainers"))
        {
            found.extend(probe_hosts(container).map(|host| Breach::ProbeHost(host.into())));
        }
    }

    fn volume(&self, volume: &Value, found: &mut BTreeSet<Breach>) {
        // Every key but `name` is a type, so a type that Kubernetes adds later is refused too.
        for (key, _) in volume.as_object().into_iter().flatten() {
            let is_allowed = key == "name"
                || SAFE_VOLUMES.contains(&key.as_str())
                || self.allow.volume_types.contains(key);
            if !is_allowed {
                found.insert(Breach::VolumeType(key.clone()));
            }
        }

        let driver = volume.text("csi.driver");
        if volume.has("csi") && !is_listed(&self.allow.csi_drivers, driver) {
            found.insert(Breach::CsiDriver(driver.into()));
        }
    }

    fn claim(&self, claim: &Value, found: &mut BTreeSet<Breach>) {
        let volume = claim.text("spec.volumeName");
        if !volume.is_empty() {
            found.insert(Breach::VolumeName(volume.into()));
        }

        let (key, value) = self.offer;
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

        // HAProxy reads snippets from Services too.
        self.snippets(service, found);
    }

    fn ingress(&self, ingress: &Value, found: &mut BTreeSet<Breach>) {
        for host in ingress_hosts(ingress) {
            if !self.allow.has_ingress_host(host) {
                found.insert(match host {
                    "" => Breach::EveryHost,
                    host => Breach::IngressHost(host.into()),
                });
            }
        }
        self.server_aliases(ingress, found);
        self.snippets(ingress, found);
    }

    fn server_aliases(&self, ingress: &Value, found: &mut BTreeSet<Breach>) {
        let aliases = ingress.annotation(SERVER_ALIAS).split(',').map(str::trim);
        for alias in aliases.filter(|alias| !alias.is_empty()) {
            // An alias may be a pattern, which no suffix confines, so a pattern counts as every
            // host.
            let is_plain = alias
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.*".contains(c));
            let host = if is_plain { alias } else { "" };
            if !self.allow.has_ingress_host(host) {
                found.insert(Breach::IngressHost(alias.into()));
            }
        }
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

/// The hosts that a container's probes and hooks name. The kubelet calls them from the node's
/// network, which no NetworkPolicy confines.
fn probe_hosts(container: &Value) -> impl Iterator<Item = &str> {
    PROBES_AND_HOOKS
        .into_iter()
        .map(|path| container.at(path))
        .flat_map(|action| [action.text("httpGet.host"), action.text("tcpSocket.host")])
        .filter(|host| !host.is_empty())
}

/// The hosts that an Ingress claims. The empty name stands for every host.
fn ingress_hosts(ingress: &Value) -> impl Iterator<Item = &str> {
    let ruled = ingress
        .items("spec.rules")
        .iter()
        .map(|rule| rule.text("host"));
    let secured = ingress
        .items("spec.tls")
        .iter()
        .flat_map(|tls| tls.items("hosts"))
        .filter_map(Value::as_str);
    let default = ingress.has("spec.defaultBackend").then_some("");
    ruled.chain(secured).chain(default)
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
