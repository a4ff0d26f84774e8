//! Makes a tenant's pod see its virtual namespace, and the gateway as its API server.

use kubeveil_controller::Json;
use kubeveil_program::admission::{Operation, Review, put};
use kubeveil_program::pod;
use kubeveil_proxy::Status;
use serde_json::{Value, json};

use crate::host::{Client, ClusterDns};
use crate::model::labels::{POD_CA_ANNOTATION as CA, POD_NAMESPACE_ANNOTATION as NAMESPACE};
use crate::model::tenant::TenantName;
use crate::pki::{FrontService, Published};

/// The address that we gave the pod as its name server, if we did.
const DNS: &str = "kubeveil.dev/gateway-dns";
/// Each one grows by its variables, before the host has validated anything.
const MAX_CONTAINERS: usize = 256;
/// What a certificate of the operator's leaves us: it cannot cover the Service's address, but ours
/// can cover a name.
const API_NAME: &str = "kubernetes.default.svc";

/// Where the facts come from. They can change while the gateway runs.
pub(crate) struct PodView {
    pub(crate) client: Client,
    pub(crate) service: FrontService,
    pub(crate) published: Published,
    pub(crate) cluster: ClusterDns,
    pub(crate) hosts_image: String,
}

struct Facts<'a> {
    namespace: &'a str,
    variables: Vec<(String, String)>,
    ca: String,
    ip: String,
    knows_api_by_name: bool,
    domain: &'a str,
    node_searches: &'a [String],
    hosts_image: &'a str,
}

impl PodView {
    /// The JSON patch for the request of an AdmissionReview.
    pub(super) async fn patch(&self, review: &Review) -> Result<Vec<Value>, Status> {
        let host_namespace = review.namespace();
        let owner = TenantName::of_namespace(host_namespace);
        let namespace =
            owner.and_then(|tenant| host_namespace.strip_prefix(&tenant.namespace_prefix()));
        let (Some(namespace), true) = (namespace, review.object()["spec"].is_object()) else {
            return Err(Status::bad_request(
                "this is not a pod in a tenant's namespace",
            ));
        };
        let given = review.object();
        let old = review.old_object();
        let lists = ["containers", "initContainers", "ephemeralContainers"];
        if lists
            .iter()
            .map(|list| given["spec"].items(list).len())
            .sum::<usize>()
            > MAX_CONTAINERS
        {
            return Err(Status::forbidden(format!(
                "a pod can have at most {MAX_CONTAINERS} containers"
            )));
        }
        let facts = self.facts(namespace)?;
        let mut pod = given.clone();
        match (review.operation(), review.subresource()) {
            (Operation::Create, _) => {
                facts.show_to_new(&mut pod);
                super::hosts_container::shrink(&self.client, host_namespace, &mut pod).await?;
            }
            (_, "ephemeralcontainers") => facts.show_to_debuggers(&mut pod, old),
            _ => facts.restore(&mut pod, old),
        }
        let changed = ["spec", "metadata.annotations"]
            .into_iter()
            .filter(|path| pod.at(path) != given.at(path));
        let pointer = |path: &str| format!("/{}", path.replace('.', "/"));
        Ok(changed
            .map(|path| put(&pointer(path), pod.at(path).clone()))
            .collect())
    }

    fn facts<'a>(&'a self, namespace: &'a str) -> Result<Facts<'a>, Status> {
        let missing =
            || Status::unavailable(format!("the Service {} has no address", self.service.key()));
        let ip = self.service.cluster_ip().ok_or_else(missing)?;
        let issuer = self.published.borrow().clone();
        let knows_api_by_name = !issuer.serves_its_own_certificate();
        let host = if knows_api_by_name { API_NAME } else { &ip };
        let ca = host
            .parse()
            .ok()
            .and_then(|host| issuer.trust_for(&host))
            .unwrap_or(&issuer.endpoint.ca);
        let port = json!({"name": "https", "port": self.service.port()});
        Ok(Facts {
            namespace,
            variables: pod::service_variables("kubernetes", host, &[port]),
            ca: ca.into(),
            ip,
            knows_api_by_name,
            domain: &self.cluster.domain,
            node_searches: &self.cluster.node_searches,
            hosts_image: &self.hosts_image,
        })
    }
}

impl Facts<'_> {
    fn show_to_new(&self, pod: &mut Value) {
        self.forget_earlier_home(pod);
        annotate(pod, NAMESPACE, self.namespace);
        annotate(pod, CA, &self.ca);
        // On the host's network, its address would not tell the name server whose pod it is.
        let has_own_address = pod.at("spec.hostNetwork") != true;
        if has_own_address && pod.text("spec.dnsPolicy").starts_with("ClusterFirst") {
            annotate(pod, DNS, &self.ip);
            let own = pod.items("spec.dnsConfig.searches");
            let added = self
                .node_searches
                .iter()
                .map(|search| json!(search))
                .filter(|one| !own.contains(one));
            let searches: Vec<_> = added.chain(own.iter().cloned()).collect();
            pod.set("spec.dnsConfig.searches", searches);
            pod::use_dns(&mut pod["spec"], &self.ip, self.namespace, self.domain);
        }
        let uses_our_dns = pod.at("spec.dnsConfig.nameservers")[0] == *self.ip;
        let spec = &mut pod["spec"];
        let has_alias = spec
            .items("hostAliases")
            .iter()
            .any(|alias| alias["ip"] == *self.ip);
        if self.knows_api_by_name && !uses_our_dns && !has_alias {
            spec.push(
                "hostAliases",
                json!({"ip": self.ip, "hostnames": [API_NAME]}),
            );
        }
        let subdomain = spec.text("subdomain").to_owned();
        let needs_full_name = !subdomain.is_empty() && spec["setHostnameAsFQDN"] != true;
        let needs_early_dns = uses_our_dns && is_held_up_by_a_hook(spec);
        if has_own_address
            && spec.text("os.name") != "windows"
            && (needs_full_name || needs_early_dns)
        {
            let command = ["kubeveil", "pod-hosts", &subdomain, self.namespace];
            pod::replace_hosts_file(spec, self.hosts_image, &command);
        }
        redirect_sources(spec);
        pod::each_container(spec, |container| {
            if container["name"] != pod::HOSTS_CONTAINER {
                pod::add_variables(container, &self.variables);
            }
        });
    }

    /// A pod that is copied or restored brings what we gave it in another namespace or cluster.
    fn forget_earlier_home(&self, pod: &mut Value) {
        let [namespace, ip] = [NAMESPACE, DNS].map(|key| pod.annotation(key).to_owned());
        if namespace.is_empty() || (namespace == self.namespace && (ip.is_empty() || ip == self.ip))
        {
            return;
        }
        let spec = &mut pod["spec"];
        let drop_from = |object: &mut Value, path: &str, is_ours: &dyn Fn(&Value) -> bool| {
            if let Some(items) = object.at_mut(path).and_then(Value::as_array_mut) {
                items.retain(|item| !is_ours(item));
            }
        };
        drop_from(spec, "initContainers", &|container| {
            container["name"] == pod::HOSTS_CONTAINER
        });
        if spec.at("dnsConfig.nameservers")[0] != *ip {
            return;
        }
        spec.set("dnsPolicy", "ClusterFirst");
        drop_from(spec, "dnsConfig.nameservers", &|server| *server == *ip);
        drop_from(spec, "dnsConfig.searches", &|search| {
            *search == format!("{namespace}.svc.{}", self.domain)
        });
        let is_ours = |variable: &Value| {
            variable.text("name").starts_with("KUBERNETES_") && variable.text("value").contains(&ip)
        };
        pod::each_container(spec, |container| drop_from(container, "env", &is_ours));
    }

    /// Those that the pod has already cannot change.
    fn show_to_debuggers(&self, pod: &mut Value, old: &Value) {
        let known = old.items("spec.ephemeralContainers");
        for container in pod.items_mut("spec.ephemeralContainers") {
            pod::map_variable_fields(container, host_field);
            if !known.iter().any(|old| old["name"] == container["name"]) {
                pod::add_variables(container, &self.variables);
            }
        }
    }

    /// Applying a pod's manifest again sets back what we have replaced, which the host would refuse
    /// as a change.
    fn restore(&self, pod: &mut Value, old: &Value) {
        for key in [NAMESPACE, CA, DNS] {
            if !old.annotation(key).is_empty() {
                annotate(pod, key, old.annotation(key));
            }
        }
        if old.at("spec.dnsConfig.nameservers")[0] == old.annotation(DNS) {
            pod::use_dns(
                &mut pod["spec"],
                old.annotation(DNS),
                self.namespace,
                self.domain,
            );
            // It has the search domains of whichever replica admitted it.
            let had = old.items("spec.dnsConfig.searches");
            if pod
                .items("spec.dnsConfig.searches")
                .iter()
                .all(|search| had.contains(search))
            {
                pod.set("spec.dnsConfig.searches", had.to_vec());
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

fn annotate(pod: &mut Value, key: &str, value: &str) {
    let mut annotations = pod
        .at("metadata.annotations")
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.insert(key.into(), value.into());
    pod.set("metadata.annotations", annotations);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts<'a>(namespace: &'a str, ip: &str, node_searches: &'a [String]) -> Facts<'a> {
        Facts {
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

    fn shown(facts: &Facts<'_>, mut pod: Value) -> Value {
        facts.show_to_new(&mut pod);
        pod
    }

    #[test]
    fn a_copy_is_as_a_new_pod_would_be_in_its_place() {
        let pod = json!({"spec": {"dnsPolicy": "ClusterFirst", "subdomain": "mq", "containers": [{"name": "a"}]}});
        let original = shown(&facts("shop", "192.0.2.1", &[]), pod.clone());
        for there in [
            facts("blog", "192.0.2.1", &[]),
            facts("shop", "192.0.2.2", &[]),
        ] {
            assert_eq!(shown(&there, original.clone()), shown(&there, pod.clone()));
        }
    }

    #[test]
    fn the_nodes_searches_are_added_and_survive_another_replicas_update() {
        let mut pod = json!({"spec": {"dnsPolicy": "ClusterFirst"}});
        let node = ["corp.example".to_owned()];
        let stored = shown(&facts("shop", "192.0.2.1", &node), pod.clone());
        assert_eq!(stored.at("spec.dnsConfig.searches")[3], "corp.example");
        facts("shop", "192.0.2.1", &[]).restore(&mut pod, &stored);
        assert_eq!(pod, stored);
    }

    #[test]
    fn a_pod_with_a_hook_or_another_name_server_still_finds_the_api() {
        let facts = Facts {
            knows_api_by_name: true,
            ..facts("shop", "192.0.2.1", &[])
        };
        let container = json!({"name": "a", "lifecycle": {"postStart": {"exec": {}}}});
        let [ours, other] = ["ClusterFirst", "Default"].map(|policy| {
            shown(
                &facts,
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
        let facts = facts("shop", "192.0.2.1", &[]);
        let spec =
            json!({"dnsPolicy": "ClusterFirst", "subdomain": "mq", "containers": [{"name": "a"}]});
        let mut once = json!({"spec": spec});
        facts.show_to_new(&mut once);
        let mut twice = once.clone();
        facts.show_to_new(&mut twice);
        facts.restore(&mut twice, &once);
        assert_eq!(twice, once);

        twice["spec"]["initContainers"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"name": "sidecar"}));
        facts.show_to_new(&mut twice);
        let [first, sidecar] = twice.items("spec.initContainers") else {
            panic!("{twice}")
        };
        assert_eq!(first, &once["spec"]["initContainers"][0]);
        assert_eq!(sidecar["env"], once["spec"]["containers"][0]["env"]);
    }
}
