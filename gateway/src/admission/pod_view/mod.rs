//! Makes a tenant's pod see its virtual namespace, and the gateway as its API server.

mod hosts_container;
mod rewrite;

use kubeveil_controller::Json;
use kubeveil_program::admission::{Operation, Review, put};
use kubeveil_program::pod;
use kubeveil_proxy::Status;
use kubeveil_translate::NameMap;
use serde_json::{Value, json};

use self::rewrite::{API_NAME, Rewriter};
use crate::directory::Directory;
use crate::host::{Client, ClusterDns};
use crate::model::tenant::TenantName;
use crate::pki::{FrontService, Published};

/// Each container grows by its variables, before the host has validated anything.
const MAX_CONTAINERS: usize = 256;

/// The webhook for pods. The Service's address and the CA can change while the gateway runs.
pub(crate) struct PodView {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) service: FrontService,
    pub(crate) published: Published,
    pub(crate) cluster: ClusterDns,
    pub(crate) hosts_image: String,
}

impl PodView {
    /// The JSON patch for the request of an AdmissionReview.
    pub(super) async fn patch(&self, review: &Review) -> Result<Vec<Value>, Status> {
        let host_namespace = review.namespace();
        let given = review.object();
        let namespace = self
            .virtual_namespace(host_namespace)
            .filter(|_| given["spec"].is_object());
        let Some(namespace) = namespace else {
            return Err(Status::bad_request(
                "this is not a pod in a tenant's namespace",
            ));
        };
        if container_count(given) > MAX_CONTAINERS {
            return Err(Status::forbidden(format!(
                "a pod can have at most {MAX_CONTAINERS} containers"
            )));
        }

        let rewriter = self.rewriter(&namespace)?;
        let old = review.old_object();
        let mut pod = given.clone();
        match (review.operation(), review.subresource()) {
            (Operation::Create, _) => {
                rewriter.show_to_new(&mut pod);
                hosts_container::shrink(&self.client, host_namespace, &mut pod).await?;
            }
            (_, "ephemeralcontainers") => rewriter.show_to_debuggers(&mut pod, old),
            _ => rewriter.restore(&mut pod, old),
        }
        Ok(patch_between(given, &pod))
    }

    /// The host calls only for namespaces with a tenant's label, so one with no prefix is adopted.
    fn virtual_namespace(&self, host_name: &str) -> Option<String> {
        let Some(owner) = TenantName::of_namespace(host_name) else {
            return (!host_name.is_empty()).then(|| host_name.into());
        };
        let unprefixed = host_name.strip_prefix(&owner.namespace_prefix())?;
        if !unprefixed.starts_with('-') {
            return Some(unprefixed.into());
        }
        let tenant = self.directory.any_tenant(owner.as_str())?;
        tenant
            .names
            .namespace_to_virtual(host_name)
            .map(String::from)
    }

    fn rewriter<'a>(&'a self, namespace: &'a str) -> Result<Rewriter<'a>, Status> {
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
        Ok(Rewriter {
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

fn container_count(pod: &Value) -> usize {
    ["containers", "initContainers", "ephemeralContainers"]
        .iter()
        .map(|list| pod["spec"].items(list).len())
        .sum()
}

/// Replaces the spec and the annotations, each as a whole and only if it has changed.
fn patch_between(given: &Value, wanted: &Value) -> Vec<Value> {
    let mut patch = Vec::new();
    for path in ["spec", "metadata.annotations"] {
        if wanted.at(path) != given.at(path) {
            let pointer = format!("/{}", path.replace('.', "/"));
            patch.push(put(&pointer, wanted.at(path).clone()));
        }
    }
    patch
}
