//! The edits that give one pod its tenant's view: namespace, CA, name server and API server.

use kubeveil_controller::Json;
use kubeveil_program::pod;
use serde_json::{Value, json};

use crate::model::labels::{POD_CA_ANNOTATION as CA, POD_NAMESPACE_ANNOTATION as NAMESPACE};

/// An annotation with the address that we gave the pod as its name server, if we did.
const DNS: &str = "kubeveil.dev/gateway-dns";
/// What pods dial when the gateway serves the operator's certificate. That certificate cannot cover
/// the Service's address, but for a name the gateway can serve one of its own.
pub(super) const API_NAME: &str = "kubernetes.default.svc";

const NAME_SERVERS: &str = "spec.dnsConfig.nameservers";
const SEARCHES: &str = "spec.dnsConfig.searches";
const EPHEMERAL_CONTAINERS: &str = "spec.ephemeralContainers";

/// What a pod in one namespace is to see.
pub(super) struct Rewriter<'a> {
    /// As the tenant knows it.
    pub(super) namespace: &'a str,
    /// `KUBERNETES_SERVICE_HOST` and its like.
    pub(super) variables: Vec<(String, String)>,
    pub(super) ca: String,
    /// The cluster IP of the gateway's Service, for both DNS and the API.
    pub(super) ip: String,
    /// Whether the variables give [`API_NAME`] in place of `ip`.
    pub(super) knows_api_by_name: bool,
    pub(super) domain: &'a str,
    pub(super) node_searches: &'a [String],
    pub(super) hosts_image: &'a str,
}

impl Rewriter<'_> {
    pub(super) fn show_to_new(&self, pod: &mut Value) {
        self.undo_earlier_view(pod);
        annotate(pod, NAMESPACE, self.namespace);
        annotate(pod, CA, &self.ca);

        // On the host's network, its address would not tell the name server whose pod it is.
        let has_own_address = pod.at("spec.hostNetwork") != true;
        if has_own_address && pod.text("spec.dnsPolicy").starts_with("ClusterFirst") {
            self.use_our_dns(pod);
        }
        let uses_our_dns = pod.at(NAME_SERVERS)[0] == *self.ip;

        let spec = &mut pod["spec"];
        if self.knows_api_by_name && !uses_our_dns {
            self.add_api_alias(spec);
        }
        if has_own_address {
            self.add_hosts_container(spec, uses_our_dns);
        }

        redirect_sources(spec);
        pod::each_container(spec, |container| {
            if container["name"] != pod::HOSTS_CONTAINER {
                pod::add_variables(container, &self.variables);
            }
        });
    }

    /// Under our DNS policy the kubelet no longer adds the node's search domains, so we do.
    fn use_our_dns(&self, pod: &mut Value) {
        annotate(pod, DNS, &self.ip);

        let own = pod.items(SEARCHES);
        let added = self
            .node_searches
            .iter()
            .map(|search| json!(search))
            .filter(|search| !own.contains(search));
        let searches: Vec<_> = added.chain(own.iter().cloned()).collect();
        pod.set(SEARCHES, searches);

        pod::use_dns(&mut pod["spec"], &self.ip, self.namespace, self.domain);
    }

    /// Any other name server would resolve [`API_NAME`] to the host's API server, or not at all.
    fn add_api_alias(&self, spec: &mut Value) {
        let aliases = spec.items("hostAliases");
        if !aliases.iter().any(|alias| alias["ip"] == *self.ip) {
            let alias = json!({"ip": self.ip, "hostnames": [API_NAME]});
            spec.push("hostAliases", alias);
        }
    }

    /// Adds the init container that writes `/etc/hosts`, if the pod needs it. The kubelet's own
    /// file has the host's namespace in the pod's full name.
    fn add_hosts_container(&self, spec: &mut Value, uses_our_dns: bool) {
        let subdomain = spec.text("subdomain").to_owned();
        let needs_full_name = !subdomain.is_empty() && spec["setHostnameAsFQDN"] != true;
        let needs_early_dns = uses_our_dns && is_held_up_by_a_hook(spec);
        if spec.text("os.name") != "windows" && (needs_full_name || needs_early_dns) {
            let command = ["kubeveil", "pod-hosts", &subdomain, self.namespace];
            pod::replace_hosts_file(spec, self.hosts_image, &command);
        }
    }

    /// A pod that is copied or restored brings what we gave it in another namespace or cluster.
    fn undo_earlier_view(&self, pod: &mut Value) {
        let namespace = pod.annotation(NAMESPACE).to_owned();
        let ip = pod.annotation(DNS).to_owned();
        let is_from_here = namespace == self.namespace && (ip.is_empty() || ip == self.ip);
        if namespace.is_empty() || is_from_here {
            return;
        }

        remove_items(pod, "spec.initContainers", |container| {
            container["name"] == pod::HOSTS_CONTAINER
        });
        if pod.at(NAME_SERVERS)[0] != *ip {
            return;
        }

        pod.set("spec.dnsPolicy", "ClusterFirst");
        remove_items(pod, NAME_SERVERS, |server| *server == *ip);
        let earlier_search = format!("{namespace}.svc.{}", self.domain);
        remove_items(pod, SEARCHES, |search| *search == earlier_search);

        let is_ours = |variable: &Value| {
            variable.text("name").starts_with("KUBERNETES_") && variable.text("value").contains(&ip)
        };
        pod::each_container(&mut pod["spec"], |container| {
            remove_items(container, "env", is_ours)
        });
    }

    /// Only new ephemeral containers get the variables, since those that exist cannot change.
    pub(super) fn show_to_debuggers(&self, pod: &mut Value, old: &Value) {
        let known = old.items(EPHEMERAL_CONTAINERS);
        for container in pod.items_mut(EPHEMERAL_CONTAINERS) {
            pod::map_variable_fields(container, host_field);
            if !known.iter().any(|old| old["name"] == container["name"]) {
                pod::add_variables(container, &self.variables);
            }
        }
    }

    /// Applying a pod's manifest again sets back what we have replaced, which the host would refuse
    /// as a change.
    pub(super) fn restore(&self, pod: &mut Value, old: &Value) {
        for key in [NAMESPACE, CA, DNS] {
            if !old.annotation(key).is_empty() {
                annotate(pod, key, old.annotation(key));
            }
        }

        if old.at(NAME_SERVERS)[0] == old.annotation(DNS) {
            pod::use_dns(
                &mut pod["spec"],
                old.annotation(DNS),
                self.namespace,
                self.domain,
            );
            // The pod has the search domains of whichever replica admitted it.
            let had = old.items(SEARCHES);
            if pod
                .items(SEARCHES)
                .iter()
                .all(|search| had.contains(search))
            {
                pod.set(SEARCHES, had.to_vec());
            }
        }

        redirect_sources(&mut pod["spec"]);
    }
}

/// The kubelet reports a pod's address once it has started its first containers, their `postStart`
/// included. Such a hook would wait for ever for a name server that does not know the pod yet,
/// unless an init container comes first.
fn is_held_up_by_a_hook(spec: &Value) -> bool {
    let first = spec
        .items("initContainers")
        .get(..1)
        .unwrap_or(spec.items("containers"));
    first
        .iter()
        .any(|container| container.has("lifecycle.postStart"))
}

/// Has the namespace and the CA read from our annotations.
fn redirect_sources(spec: &mut Value) {
    pod::each_container(spec, |container| {
        pod::map_variable_fields(container, host_field)
    });
    pod::map_volume_fields(spec, host_field);

    let sources = spec
        .items_mut("volumes")
        .iter_mut()
        .flat_map(|volume| volume.items_mut("projected.sources"));
    for source in sources.filter(|source| source.text("configMap.name") == "kube-root-ca.crt") {
        let mut files = source.items("configMap.items").to_vec();
        if files.is_empty() {
            files.push(json!({"path": "ca.crt"}));
        }
        for file in &mut files {
            file.remove("key");
            file.set(
                "fieldRef",
                json!({"apiVersion": "v1", "fieldPath": annotation_field(CA)}),
            );
        }
        *source = json!({"downwardAPI": {"items": files}});
    }
}

fn host_field(path: &str) -> Option<String> {
    (path == "metadata.namespace").then(|| annotation_field(NAMESPACE))
}

fn annotation_field(key: &str) -> String {
    format!("metadata.annotations['{key}']")
}

/// Unlike [`Json::retain`], this leaves an emptied array in place.
fn remove_items(object: &mut Value, path: &str, is_ours: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(items)) = object.at_mut(path) {
        items.retain(|item| !is_ours(item));
    }
}

fn annotate(pod: &mut Value, key: &str, value: &str) {
    let annotations = pod.at("metadata.annotations").as_object();
    let mut annotations = annotations.cloned().unwrap_or_default();
    annotations.insert(key.into(), value.into());
    pod.set("metadata.annotations", annotations);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewriter<'a>(namespace: &'a str, ip: &str, node_searches: &'a [String]) -> Rewriter<'a> {
        Rewriter {
            namespace,
            variables: vec![("KUBERNETES_SERVICE_HOST".into(), ip.into())],
            ca: "pem".into(),
            ip: ip.into(),
            knows_api_by_name: false,
            domain: "cluster.local",
            node_searches,
            hosts_image: "kubeveil",
        }
    }

    fn shown(rewriter: &Rewriter<'_>, mut pod: Value) -> Value {
        rewriter.show_to_new(&mut pod);
        pod
    }

    #[test]
    fn a_copy_is_as_a_new_pod_would_be_in_its_place() {
        let pod = json!({"spec": {
            "dnsPolicy": "ClusterFirst",
            "subdomain": "mq",
            "containers": [{"name": "a"}],
        }});
        let original = shown(&rewriter("shop", "192.0.2.1", &[]), pod.clone());
        for there in [
            rewriter("blog", "192.0.2.1", &[]),
            rewriter("shop", "192.0.2.2", &[]),
        ] {
            assert_eq!(shown(&there, original.clone()), shown(&there, pod.clone()));
        }
    }

    #[test]
    fn the_nodes_searches_are_added_and_survive_another_replicas_update() {
        let mut pod = json!({"spec": {"dnsPolicy": "ClusterFirst"}});
        let node = ["corp.example".to_owned()];
        let stored = shown(&rewriter("shop", "192.0.2.1", &node), pod.clone());
        assert_eq!(stored.at("spec.dnsConfig.searches")[3], "corp.example");
        rewriter("shop", "192.0.2.1", &[]).restore(&mut pod, &stored);
        assert_eq!(pod, stored);
    }

    #[test]
    fn a_pod_with_a_hook_or_another_name_server_still_finds_the_api() {
        let rewriter = Rewriter {
            knows_api_by_name: true,
            ..rewriter("shop", "192.0.2.1", &[])
        };
        let container = json!({"name": "a", "lifecycle": {"postStart": {"exec": {}}}});
        let [ours, other] = ["ClusterFirst", "Default"].map(|policy| {
            shown(
                &rewriter,
                json!({"spec": {"dnsPolicy": policy, "containers": [container]}}),
            )
        });
        assert!(ours.has("spec.initContainers") && !ours.has("spec.hostAliases"));
        assert_eq!(
            other["spec"]["hostAliases"],
            json!([{"ip": "192.0.2.1", "hostnames": [API_NAME]}])
        );
    }

    #[test]
    fn a_second_pass_changes_nothing_but_what_others_have_added() {
        let rewriter = rewriter("shop", "192.0.2.1", &[]);
        let spec =
            json!({"dnsPolicy": "ClusterFirst", "subdomain": "mq", "containers": [{"name": "a"}]});
        let mut once = json!({"spec": spec});
        rewriter.show_to_new(&mut once);
        let mut twice = once.clone();
        rewriter.show_to_new(&mut twice);
        rewriter.restore(&mut twice, &once);
        assert_eq!(twice, once);

        twice["spec"]["initContainers"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"name": "sidecar"}));
        rewriter.show_to_new(&mut twice);
        let [first, sidecar] = twice.items("spec.initContainers") else {
            panic!("{twice}")
        };
        assert_eq!(first, &once["spec"]["initContainers"][0]);
        assert_eq!(sidecar["env"], once["spec"]["containers"][0]["env"]);
    }
}
