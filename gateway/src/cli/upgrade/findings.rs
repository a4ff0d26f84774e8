//! What one tenant has that the defaults of 0.2 no longer allow.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeveil_controller::{Json, Resource};
use kubeveil_program::guards::{Breach, Egress, Guards};
use serde_json::{Value, json};

use crate::guards::{MAX_COPIES, Term};
use crate::host::resources::{
    CLAIMS, CONFIG_MAPS, EVENTS, JOBS, NETWORK_POLICIES, PODS, REPLICA_SETS, ROLE_BINDINGS, SECRETS,
};
use crate::host::{Client, objects};
use crate::model::config::Network;
use crate::model::labels::TENANT_LABEL;
use crate::model::markers::is_reserved;
use crate::model::tenant::{Exemption, PodSecurity, Tenant};

/// The kinds that hold a pod's spec, and where.
const WORKLOADS: [(Resource, &str); 8] = [
    (
        Resource::namespaced("v1", "ReplicationController", "replicationcontrollers"),
        "spec.template.spec",
    ),
    (
        Resource::namespaced("apps/v1", "ReplicaSet", "replicasets"),
        "spec.template.spec",
    ),
    (Resource::namespaced("v1", "Pod", "pods"), "spec"),
    (
        Resource::namespaced("apps/v1", "DaemonSet", "daemonsets"),
        "spec.template.spec",
    ),
    (
        Resource::namespaced("apps/v1", "Deployment", "deployments"),
        "spec.template.spec",
    ),
    (
        Resource::namespaced("apps/v1", "StatefulSet", "statefulsets"),
        "spec.template.spec",
    ),
    (
        Resource::namespaced("batch/v1", "CronJob", "cronjobs"),
        "spec.jobTemplate.spec.template.spec",
    ),
    (
        Resource::namespaced("batch/v1", "Job", "jobs"),
        "spec.template.spec",
    ),
];
const ROUTES: [Resource; 2] = [
    Resource::namespaced("networking.k8s.io/v1", "Ingress", "ingresses"),
    Resource::namespaced("v1", "Service", "services"),
];

pub(super) struct Holdings<'a> {
    tenant: &'a Tenant,
    network: &'a Network,
    volumes: &'a [Value],
    selected: &'a [Term],
    objects: u64,
    copies: usize,
    found: BTreeSet<String>,
}

impl<'a> Holdings<'a> {
    pub(super) fn new(
        tenant: &'a Tenant,
        network: &'a Network,
        volumes: &'a [Value],
        selected: &'a [Term],
    ) -> Self {
        Self {
            tenant,
            network,
            volumes,
            selected,
            objects: 0,
            copies: 0,
            found: BTreeSet::new(),
        }
    }

    pub(super) async fn inspect(&mut self, client: &Client, namespace: &Value) -> Result<()> {
        let name = namespace.text("metadata.name");
        self.labels(namespace);
        for (resource, path) in &WORKLOADS {
            for workload in objects::list(client, resource, name).await? {
                self.workload(&workload, workload.at(path));
            }
        }
        for resource in &ROUTES {
            objects::list(client, resource, name)
                .await?
                .iter()
                .for_each(|route| self.breaches(route, route));
        }
        objects::list(client, &CLAIMS, name)
            .await?
            .iter()
            .for_each(|claim| self.claim(claim));
        objects::list(client, &NETWORK_POLICIES, name)
            .await?
            .iter()
            .for_each(|policy| self.egress(policy));
        let bindings = objects::list(client, &ROLE_BINDINGS, name).await?;
        self.copies += bindings
            .iter()
            .filter(|one| one.text("metadata.name").starts_with("kubeveil-cluster-"))
            .count();
        self.objects += count_objects(client, name).await?;
        Ok(())
    }

    pub(super) fn findings(mut self) -> impl Iterator<Item = String> {
        if self.copies > MAX_COPIES {
            self.found.insert(format!(
                "its namespaces times its ClusterRoleBindings are above {MAX_COPIES}, so it could add neither"
            ));
        }
        if self.objects >= self.tenant.spec.effective_object_limit() {
            self.found.insert(format!(
                "it has {} objects or more, and could add none; raise spec.objectLimit",
                self.objects
            ));
        }
        self.found.into_iter()
    }

    fn report(&mut self, object: &Value, what: String) {
        let kind = object.text("kind");
        let name = object.text("metadata.name");
        let place =
            Some(object.text("metadata.namespace")).filter(|namespace| !namespace.is_empty());
        self.found.insert(format!(
            "the {kind} {}{name} {what}",
            place.map(|at| format!("{at}/")).unwrap_or_default()
        ));
    }

    fn labels(&mut self, namespace: &Value) {
        let allow = &self.tenant.spec.allow;
        for (key, value) in namespace.entries("metadata.labels") {
            let is_selected = self.selected.iter().any(|term| term.names(key, value))
                && !is_reserved(key, &[], allow)
                && !allow.namespace_labels.iter().any(|allowed| allowed == key);
            if is_selected || (key.contains("azure.com/") && is_reserved(key, &[], allow)) {
                self.report(
                    namespace,
                    format!(
                        "has the reserved label {key}; remove it, or see allow.namespaceLabels"
                    ),
                );
            }
        }
    }

    fn workload(&mut self, object: &Value, pod: &Value) {
        let allow = &self.tenant.spec.allow;
        // Nothing tells where pods connect to. Any opened range shows that the operator has thought
        // about it.
        if self.network.allowed_cidrs.is_empty()
            && allow.egress_cidrs.is_empty()
            && !self.is_exempt(Exemption::AnyEgress)
        {
            let loss =
                "its pods lose private addresses, and resolvers there other than the cluster's";
            self.found.insert(format!(
                "{loss}; see allow.egressCIDRs, network.allowedCIDRs and network.dnsServers"
            ));
        }
        // Its controller is reported, which is where the change belongs.
        let is_made = object
            .items("metadata.ownerReferences")
            .iter()
            .any(|owner| {
                WORKLOADS.iter().any(|(resource, _)| {
                    resource.kind != "Pod" && resource.kind == owner.text("kind")
                })
            });
        if !is_made {
            self.breaches(object, &json!({"kind": "Pod", "spec": pod}));
        }
    }

    /// Of the guards that are new.
    fn breaches(&mut self, object: &Value, judged: &Value) {
        let spec = &self.tenant.spec;
        let is_privileged = spec.pod_security == PodSecurity::Privileged;
        for breach in (Guards {
            allow: &spec.allow,
            is_privileged,
            offer: (TENANT_LABEL, ""),
        })
        .breaches(judged)
        {
            let what = match breach {
                Breach::VolumeType(kind) => {
                    format!("has a volume of the type {kind}; see allow.volumeTypes")
                }
                Breach::CsiDriver(driver) => {
                    format!("has an inline volume of {driver}; see allow.csiDrivers")
                }
                Breach::ProbeHost(_) => "names a host in a probe or a hook; remove that".into(),
                Breach::Snippet { key, .. } => {
                    format!("could keep {key}, but not change it; see allow.ingressSnippets")
                }
                _ => continue,
            };
            self.report(object, what);
        }
    }

    /// A private range that a policy names, and of which nothing is open, is one that pods are sure
    /// to miss.
    fn egress(&mut self, policy: &Value) {
        if self.is_exempt(Exemption::AnyEgress)
            || policy.text("metadata.name").starts_with("kubeveil-")
        {
            return;
        }
        let own = self
            .tenant
            .spec
            .allow
            .egress_cidrs
            .iter()
            .filter_map(|range| range.parse().ok());
        let open = Vec::from_iter(self.network.allowed_cidrs.iter().copied().chain(own));
        let egress = Egress {
            own: &Value::Null,
            blocked: &[],
            open: &open,
        };
        for peer in policy
            .items("spec.egress")
            .iter()
            .flat_map(|rule| rule.items("to"))
        {
            if egress.narrow(std::slice::from_ref(peer)).is_empty() {
                self.report(
                    policy,
                    format!(
                        "would lose {}; see allow.egressCIDRs",
                        peer.text("ipBlock.cidr")
                    ),
                );
            }
        }
    }

    /// A tenant with a claim of some class is likely to want the next free volume of that class.
    fn claim(&mut self, claim: &Value) {
        let class = claim.text("spec.storageClassName");
        let name = self.tenant.metadata.name.as_deref();
        let is_withheld = |volume: &Value| {
            !volume.has("spec.claimRef")
                && volume.text("spec.storageClassName") == class
                && Some(volume.label(TENANT_LABEL)) != name
        };
        if self.volumes.iter().any(is_withheld) && !self.is_exempt(Exemption::VolumeSelection) {
            self.found.insert(format!(
                "its claims would no longer bind the free volumes of the class {class:?}; offer it some with the label {TENANT_LABEL}"
            ));
        }
    }

    fn is_exempt(&self, exemption: Exemption) -> bool {
        self.tenant.spec.allow.exemptions.contains(&exemption)
    }
}

/// Of the kinds that tenants have most of.
async fn count_objects(client: &Client, namespace: &str) -> Result<u64> {
    let mut count = 0;
    for resource in [CONFIG_MAPS, EVENTS, PODS, SECRETS, REPLICA_SETS, JOBS] {
        count += client.api(&resource).within(namespace).count().await?;
    }
    Ok(count)
}
