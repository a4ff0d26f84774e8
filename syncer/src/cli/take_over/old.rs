//! The vcluster, as its host objects show it.

use kubeveil_control_plane::KubernetesVersion;
use kubeveil_controller::{Json, Resource, Scope};
use serde_json::Value;

use super::{keys::OldKeys, state};
use crate::{
    Error,
    cli::chart::{REPLICAS, Release},
    credentials::text,
    error::Doing,
    preflight::pairing::CLUSTER_ID,
    resources::{DEPLOYMENTS, PODS, SECRETS, STATEFUL_SETS},
};

const POD_SPEC: &str = "spec.template.spec";
/// What the syncer cannot go on with: a switch in vcluster's configuration, and the remedy.
const UNSUPPORTED: [(&str, &str); 6] = [
    (
        "controlPlane.distro.k3s.enabled",
        "it runs k3s; first have vcluster 0.25 to 0.32 migrate it to the distro k8s",
    ),
    (
        "controlPlane.distro.k0s.enabled",
        "it runs k0s, whose keys the syncer cannot take",
    ),
    (
        "sync.toHost.namespaces.enabled",
        "it syncs namespaces, and the syncer uses one host namespace",
    ),
    (
        "experimental.multiNamespaceMode.enabled",
        "it is in multi-namespace mode, and the syncer uses one host namespace",
    ),
    (
        "privateNodes.enabled",
        "it has private nodes, and the syncer runs pods on the host's",
    ),
    ("controlPlane.standalone.enabled", "it has no host"),
];

pub(super) struct Old {
    /// All of its values, or null where the Secret `vc-config-NAME` is gone.
    pub(super) config: Value,
    pub(super) keys: OldKeys,
    /// The StatefulSet or Deployment of its control plane, or null.
    control_plane: Value,
    /// The StatefulSet of its deployed etcd, or null.
    etcd: Value,
}

/// Files on a claim, with the spec of the pod that wrote them.
pub(super) struct StateOnClaim<'a> {
    pub(super) claim: String,
    pub(super) writer: &'a Value,
    pub(super) files: &'static [&'static str],
}

/// vcluster's StatefulSets and Deployments, with the control plane's first.
pub(super) async fn workloads(release: &Release) -> Result<Vec<(Resource, Value)>, Error> {
    let mut found = Vec::new();
    for resource in [STATEFUL_SETS, DEPLOYMENTS] {
        for workload in release
            .list(&resource, &scope(release, "vcluster,vcluster-etcd"))
            .await?
        {
            found.push((resource.clone(), workload));
        }
    }
    found.sort_by_key(|(_, workload)| workload.name() != release.names.cluster);
    Ok(found)
}

fn scope(release: &Release, apps: &str) -> Scope {
    let names = &release.names;
    Scope::namespace(&names.host_namespace)
        .with_labels(format!("app in ({apps}),release={}", names.cluster))
}

impl Old {
    pub(super) async fn read(release: &Release) -> Result<Self, Error> {
        let name = &release.names.cluster;
        let action = format!("use the keys in the host Secret {name}-certs");
        let certs = release.get(&SECRETS, &format!("{name}-certs")).await?;
        let certs = certs
            .ok_or("there is none, so its kubeconfigs cannot stay valid")
            .doing(&action)?;
        if !certs.annotation(CLUSTER_ID).is_empty() {
            return Err(Error::failed(
                action,
                "a syncer has run with them, so the vcluster's state is outdated",
            ));
        }

        let mut config = Value::Null;
        if let Some(secret) = release.get(&SECRETS, &format!("vc-config-{name}")).await? {
            let yaml = text(secret["data"]["config.yaml"].as_str().unwrap_or_default());
            // The parser's own error could quote a password.
            let parsed = serde_saphyr::from_str(&yaml).map_err(|_| "its config.yaml is no YAML");
            config = parsed.doing(format!("read the host Secret vc-config-{name}"))?;
        }

        let workloads = workloads(release).await?;
        let named = |name: &str| {
            let found = workloads
                .iter()
                .find(|(_, workload)| workload.name() == name);
            found.map_or(Value::Null, |(_, workload)| workload.clone())
        };
        Ok(Self {
            config,
            keys: OldKeys::new(&certs).doing(action)?,
            control_plane: named(name),
            etcd: named(&format!("{name}-etcd")),
        })
    }

    /// Why it cannot be taken over as it is set up, or as it runs now.
    pub(super) async fn problems(
        &self,
        release: &Release,
        reads_its_volume: bool,
    ) -> Result<Vec<String>, Error> {
        let unsupported = UNSUPPORTED.iter().filter(|(switch, _)| self.is_on(switch));
        let mut problems = Vec::from_iter(unsupported.map(|(_, problem)| problem.to_string()));
        let domain = self.config.text("networking.advanced.clusterDomain");
        if !matches!(domain, "" | "cluster.local") {
            problems.push(format!(
                "its cluster domain is {domain}, and the syncer's is cluster.local"
            ));
        }
        let exported = release
            .get(&SECRETS, &format!("vc-{}", release.names.cluster))
            .await?;
        if exported.is_some_and(|exported| !self.keys.fit(&exported)) {
            problems.push("its kubeconfig trusts a CA that is not in its Secret of keys".into());
        }

        let mut parts = vec![("vcluster", &self.control_plane)];
        if reads_its_volume {
            parts.push(("vcluster-etcd", &self.etcd));
        }
        for (app, workload) in parts {
            if workload.at(REPLICAS).as_u64() > Some(0) {
                let kind = if workload.has("spec.serviceName") {
                    "statefulset"
                } else {
                    "deployment"
                };
                problems.push(format!(
                    "it is not stopped; run `kubectl -n {} scale {kind} {} --replicas=0`, since `vcluster pause` would delete its pods",
                    workload.namespace(),
                    workload.name(),
                ));
            } else if let Some(pod) = release.list(&PODS, &scope(release, app)).await?.first() {
                problems.push(format!("its pod {} has not ended yet", pod.name()));
            }
        }
        Ok(problems)
    }

    pub(super) fn is_on(&self, switch: &str) -> bool {
        *self.config.at(switch) == true
    }

    /// Whether `vcluster pause` has removed its pods.
    pub(super) fn is_paused(&self) -> bool {
        self.control_plane.annotation("loft.sh/paused") == "true"
    }

    /// The minor version in the image that brings its API server.
    pub(super) fn kubernetes_version(&self) -> Option<KubernetesVersion> {
        let containers = self
            .control_plane
            .at(POD_SPEC)
            .items("initContainers")
            .iter();
        let images = containers
            .filter(|container| matches!(container.text("name"), "kubernetes" | "kube-apiserver"))
            .map(|container| container.text("image"));
        let configured = ["version", "image.tag"]
            .map(|path| self.config.at("controlPlane.distro.k8s").text(path));
        images.chain(configured).find_map(|image| {
            let tag = image.split('@').next()?.rsplit(':').next()?;
            Vec::from_iter(tag.split('.').take(2))
                .join(".")
                .parse()
                .ok()
        })
    }

    pub(super) fn state_on_claim(&self, release: &Release) -> Result<StateOnClaim<'_>, Error> {
        let is_on = |store: &str| self.is_on(&format!("controlPlane.backingStore.{store}.enabled"));
        if is_on("database.external") || is_on("etcd.external") || self.control_plane.is_null() {
            return Err(Error::Usage(
                "no claim is known to hold its state; name a snapshot with --from".into(),
            ));
        }
        if is_on("etcd.deploy") && !is_on("etcd.embedded") {
            return Ok(StateOnClaim {
                claim: format!("data-{}-etcd-0", release.names.cluster),
                writer: self.etcd.at(POD_SPEC),
                files: &[state::DEPLOYED_ETCD],
            });
        }
        Ok(StateOnClaim {
            claim: release.data_claim(),
            writer: self.control_plane.at(POD_SPEC),
            files: if is_on("etcd.embedded") {
                &[state::EMBEDDED_ETCD]
            } else {
                &[state::SQLITE, state::SQLITE_LOG]
            },
        })
    }
}
