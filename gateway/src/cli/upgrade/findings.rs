//! What one tenant has that the defaults of 0.2 no longer allow.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeveil_controller::{Json, Key, Resource};
use kubeveil_program::guards::{Breach, Egress, Guards};
use serde_json::{Value, json};

use crate::guards::{MAX_COPIES, Term};
use crate::host::resources::{
    CLAIMS, CONFIG_MAPS, EVENTS, INGRESSES, JOBS, NETWORK_POLICIES, PODS, REPLICA_SETS,
    ROLE_BINDINGS, SECRETS, SERVICES,
};
use crate::host::{Client, objects};
use crate::model::config::Network;
use crate::model::labels::TENANT_LABEL;
use crate::model::markers::is_reserved;
use crate::model::tenant::{Exemption, PodSecurity, Tenant};

const POD_TEMPLATE: &str = "spec.template.spec";

/// The kinds that hold a pod's spec, each with the path to that spec.
const WORKLOADS: [(Resource, &str); 8] = [
    (
        Resource::namespaced("v1", "ReplicationController", "replicationcontrollers"),
        POD_TEMPLATE,
    ),
    (REPLICA_SETS, POD_TEMPLATE),
    (PODS, "spec"),
    (
        Resource::namespaced("apps/v1", "DaemonSet", "daemonsets"),
        POD_TEMPLATE,
    ),
    (
        Resource::namespaced("apps/v1", "Deployment", "deployments"),
        POD_TEMPLATE,
    ),
    (
        Resource::namespaced("apps/v1", "StatefulSet", "statefulsets"),
        POD_TEMPLATE,
    ),
    (
        Resource::namespaced("batch/v1", "CronJob", "cronjobs"),
        "spec.jobTemplate.spec.template.spec",
    ),
    (JOBS, POD_TEMPLATE),
];
const ROUTES: [Resource; 2] = [INGRESSES, SERVICES];

/// Goes through one tenant's namespaces, and collects what the upgrade would take from it.
pub(super) struct Inspection<'a> {
    tenant: &'a Tenant,
    network: &'a Network,
    /// All PersistentVolumes of the host.
    volumes: &'a [Value],
    /// The labels by which the host's own objects select namespaces.
    selected: &'a [Term],
    objects: u64,
    /// The RoleBindings that stand in for the tenant's ClusterRoleBindings.
    copies: usize,
    found: BTreeSet<String>,
}

impl<'a> Inspection<'a> {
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
        let name = namespace.name();
        self.check_labels(namespace);

        for (resource, path) in &WORKLOADS {
            for workload in objects::list(client, resource, name).await? {
                self.check_workload(&workload, workload.at(path));
            }
        }
        for resource in &ROUTES {
            for route in objects::list(client, resource, name).await? {
                self.check_new_guards(&route, &route);
            }
        }
        for claim in objects::list(client, &CLAIMS, name).await? {
            self.check_claim(&claim);
        }
        for policy in objects::list(client, &NETWORK_POLICIES, name).await? {
            self.check_egress(&policy);
        }

        let bindings = objects::list(client, &ROLE_BINDINGS, name).await?;
        self.copies += bindings
            .iter()
            .filter(|one| one.name().starts_with("kubeveil-cluster-"))
            .count();
        self.objects += count_objects(client, name).await?;
        Ok(())
    }

    pub(super) fn findings(mut self) -> impl Iterator<Item = String> {
        if self.copies > MAX_COPIES {
            self.found.insert(format!(
                "its namespaces times its ClusterRoleBindings are above {MAX_COPIES}, so it could \
                 add neither"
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
        self.found
            .insert(format!("the {kind} {} {what}", Key::of(object)));
    }

    fn check_labels(&mut self, namespace: &Value) {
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

    fn check_workload(&mut self, object: &Value, pod: &Value) {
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

        // For an object that a workload has made, only that workload is reported, since the change
        // belongs there.
        let is_workload = |owner: &Value| {
            let kind = owner.text("kind");
            kind != "Pod" && WORKLOADS.iter().any(|(resource, _)| resource.kind == kind)
        };
        if !object
            .items("metadata.ownerReferences")
            .iter()
            .any(is_workload)
        {
            self.check_new_guards(object, &json!({"kind": "Pod", "spec": pod}));
        }
    }

    /// Reports under the name of `object` what `judged` has against the guards that 0.2 adds.
    fn check_new_guards(&mut self, object: &Value, judged: &Value) {
        let spec = &self.tenant.spec;
        let guards = Guards {
            allow: &spec.allow,
            is_privileged: spec.pod_security == PodSecurity::Privileged,
            offer: (TENANT_LABEL, ""),
        };
        for breach in guards.breaches(judged) {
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
    fn check_egress(&mut self, policy: &Value) {
        if self.is_exempt(Exemption::AnyEgress) || policy.name().starts_with("kubeveil-") {
            return;
        }

        let own = &self.tenant.spec.allow.egress_cidrs;
        let own = own.iter().filter_map(|range| range.parse().ok());
        let open = Vec::from_iter(self.network.allowed_cidrs.iter().copied().chain(own));
        let egress = Egress {
            own: &Value::Null,
            blocked: &[],
            open: &open,
        };

        let rules = policy.items("spec.egress");
        for peer in rules.iter().flat_map(|rule| rule.items("to")) {
            if egress.narrow(std::slice::from_ref(peer)).is_empty() {
                let range = peer.text("ipBlock.cidr");
                self.report(policy, format!("would lose {range}; see allow.egressCIDRs"));
            }
        }
    }

    /// A tenant with a claim of some class is likely to want the next free volume of that class.
    fn check_claim(&mut self, claim: &Value) {
        let class = claim.text("spec.storageClassName");
        let name = self.tenant.metadata.name.as_deref();
        let is_withheld = |volume: &Value| {
            !volume.has("spec.claimRef")
                && volume.text("spec.storageClassName") == class
                && Some(volume.label(TENANT_LABEL)) != name
        };
        if self.volumes.iter().any(is_withheld) && !self.is_exempt(Exemption::VolumeSelection) {
            self.found.insert(format!(
                "its claims would no longer bind the free volumes of the class {class:?}; offer \
                 it some with the label {TENANT_LABEL}"
            ));
        }
    }

    fn is_exempt(&self, exemption: Exemption) -> bool {
        self.tenant.spec.allow.exempts(exemption)
    }
}

/// Counts only the kinds that tenants have most of, so the result is a lower bound.
async fn count_objects(client: &Client, namespace: &str) -> Result<u64> {
    let mut count = 0;
    for resource in [CONFIG_MAPS, EVENTS, PODS, SECRETS, REPLICA_SETS, JOBS] {
        count += client.api(&resource).within(namespace).count().await?;
    }
    Ok(count)
}
