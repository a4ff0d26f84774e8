//! What changes for a namespace that is adopted or released, and for those who use it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::ResourceExt;
use kube::discovery::{Scope, verbs};
use kubeveil_controller::{Json, Resource};
use kubeveil_program::guards::Guards;
use serde_json::Value;

use crate::guards::Reach;
use crate::host::resources::{
    CONFIG_MAPS, DEPLOYMENTS, ENDPOINTS, INGRESSES, NETWORK_POLICIES, PODS, ROLE_BINDINGS, SECRETS,
    SERVICES,
};
use crate::host::{Client, Outcome, objects, record};
use crate::model::api_groups::owner_of_group;
use crate::model::host_names::{HOSTS_ROLES, TenantNames, namespace_of_subject, owner_of};
use crate::model::host_rules::HostRules;
use crate::model::labels::{GUARD_LABEL, POD_NAMESPACE_ANNOTATION, STARTER_NOTE, TENANT_LABEL};
use crate::model::tenant::{CopyKind, PodSecurity, Tenant, TenantName};
use crate::model::workload::{cause_of, is_running, like_new, template_of, trial_pod};

const WORKLOADS: [Resource; 4] = [
    DEPLOYMENTS,
    Resource::namespaced("apps/v1", "DaemonSet", "daemonsets"),
    Resource::namespaced("apps/v1", "StatefulSet", "statefulsets"),
    Resource::namespaced("batch/v1", "CronJob", "cronjobs"),
];

#[derive(Default)]
pub(super) struct Findings {
    /// By these the tenant could reach past its guards, or they stop a workload at its next pod.
    hazards: BTreeSet<String>,
    frozen: BTreeSet<String>,
    cut_off: BTreeSet<String>,
    outsiders: BTreeSet<String>,
    remaining: BTreeSet<String>,
}

impl Findings {
    pub(super) async fn of_adoption(
        client: &Client,
        name: &TenantName,
        tenant: &Tenant,
        namespace: &Value,
    ) -> Result<Self> {
        let rules = record::rules(client)
            .await?
            .context("the gateway's record is gone; run `kubeveil init`")?;
        let mut found = Self::default();
        found.try_pods(client, name, namespace.name()).await?;
        found.check_routes(client, tenant, namespace.name()).await?;
        let reach = Reach::new(name, &tenant.spec.allow, &rules.network()?);
        found
            .check_network(client, &reach, namespace.name())
            .await?;
        found.check_bindings(client, namespace.name()).await?;
        found.check_copies(client, tenant, namespace.name()).await?;
        found
            .check_kinds(client, name, &rules, namespace.name())
            .await?;
        for owner in namespace.items("metadata.ownerReferences") {
            let owner = format!("{} {}", owner.text("kind"), owner.text("name"));
            found.outsiders.insert(format!(
                "the {owner} owns the namespace, which is deleted with it"
            ));
        }
        Ok(found)
    }

    pub(super) async fn of_release(client: &Client, namespace: &str) -> Result<Self> {
        let mut found = Self::default();
        for pod in objects::list(client, &PODS, namespace).await? {
            if !pod.annotation(POD_NAMESPACE_ANNOTATION).is_empty() && is_running(&pod) {
                let why = "has the gateway as its DNS and API server, and loses both; restart it afterwards";
                found
                    .cut_off
                    .insert(format!("the {} {why}", objects::name(&pod)));
            }
        }
        for binding in objects::list(client, &ROLE_BINDINGS, namespace).await? {
            if owner_of(binding.text("roleRef.name")).is_some()
                && binding.label(GUARD_LABEL).is_empty()
            {
                found.cut_off.insert(format!(
                    "the {} refers to a ClusterRole of the tenant's, and is deleted",
                    objects::name(&binding)
                ));
            }
        }
        for policy in objects::list(client, &NETWORK_POLICIES, namespace).await? {
            let is_written = policy.annotation(STARTER_NOTE).is_empty()
                && !policy.name().starts_with("kubeveil-");
            if is_written && policy["spec"].to_string().contains(TENANT_LABEL) {
                found.cut_off.insert(format!(
                    "the {} selects the tenant's namespaces, which this one leaves",
                    objects::name(&policy)
                ));
            }
        }
        found.remaining.insert(
            "its Pod Security label, and all that the tenant has made or changed there".into(),
        );
        Ok(found)
    }

    pub(super) fn has_hazards(&self) -> bool {
        !self.hazards.is_empty()
    }

    async fn check_copies(
        &mut self,
        client: &Client,
        tenant: &Tenant,
        namespace: &str,
    ) -> Result<()> {
        for copy in &tenant.spec.copies {
            let resource = match copy.kind {
                CopyKind::ConfigMap => CONFIG_MAPS,
                CopyKind::Secret => SECRETS,
            };
            if client
                .api(&resource)
                .within(namespace)
                .metadata_only()
                .get(&copy.name)
                .await?
                .is_some()
            {
                self.frozen.insert(format!(
                    "the {} {}, which keeps the tenant's copy of that name out",
                    resource.kind, copy.name
                ));
            }
        }
        Ok(())
    }

    /// The host judges each pod, by a dry run in the tenant's `default`.
    async fn try_pods(
        &mut self,
        client: &Client,
        tenant: &TenantName,
        namespace: &str,
    ) -> Result<()> {
        let mut trials = Vec::new();
        for resource in &WORKLOADS {
            for workload in objects::list(client, resource, namespace).await? {
                trials.extend(trial_pod(&workload).map(|pod| (objects::name(&workload), pod)));
            }
        }
        // A pod can differ from its workload's template, by a webhook or an earlier revision.
        let mut tried = HashSet::new();
        for pod in objects::list(client, &PODS, namespace).await? {
            if is_running(&pod) && tried.insert(template_of(&pod)) {
                trials.push((objects::name(&pod), like_new(&pod)));
            }
        }

        let api = client
            .api(&PODS)
            .within(&TenantNames::of(tenant)?.host_namespace("default"));
        for (what, pod) in trials {
            match api.create_dry(&pod).await {
                Err(error) if error.is(403) || error.is(422) || error.is(400) => {
                    let cause = cause_of(error.status().map_or("", |status| &status.message));
                    self.hazards.insert(format!("the {what}: {cause}"));
                }
                outcome => drop(outcome.trying_to(format!("try out the {what}"))?),
            }
        }
        Ok(())
    }

    async fn check_routes(
        &mut self,
        client: &Client,
        tenant: &Tenant,
        namespace: &str,
    ) -> Result<()> {
        let guards = Guards {
            allow: &tenant.spec.allow,
            is_privileged: tenant.spec.pod_security == PodSecurity::Privileged,
            offer: (TENANT_LABEL, ""),
        };
        let mut routes = objects::list(client, &SERVICES, namespace).await?;
        let is_manual = |endpoints: &Value| {
            !routes
                .iter()
                .any(|service| service.name() == endpoints.name() && service.has("spec.selector"))
        };
        let mut endpoints = objects::list(client, &ENDPOINTS, namespace).await?;
        endpoints.retain(is_manual);
        routes.extend(endpoints);
        routes.extend(objects::list(client, &INGRESSES, namespace).await?);
        for route in &routes {
            for breach in guards.breaches(route) {
                self.frozen
                    .insert(format!("the {}: {breach}", objects::name(route)));
            }
        }
        Ok(())
    }

    async fn check_network(
        &mut self,
        client: &Client,
        reach: &Reach,
        namespace: &str,
    ) -> Result<()> {
        self.cut_off.insert(
            "traffic with other namespaces and with private addresses, but for the tenant's own; see \
             network.allowedNamespaces and spec.allow.egressCIDRs"
                .into(),
        );
        for mut policy in objects::list(client, &NETWORK_POLICIES, namespace).await? {
            let name = objects::name(&policy);
            let selects_others = |rules: &str, peers: &str| {
                let mut peers = policy
                    .items(rules)
                    .iter()
                    .flat_map(|rule| rule.items(peers));
                peers.any(|peer| {
                    peer.has("namespaceSelector")
                        && !selects_only(&peer["namespaceSelector"], namespace)
                })
            };
            if selects_others("spec.egress", "to") {
                self.hazards.insert(format!(
                    "the {name} lets pods reach namespaces that may not be the tenant's"
                ));
            }
            if selects_others("spec.ingress", "from") {
                self.frozen.insert(format!(
                    "the {name} lets in namespaces that may not be the tenant's"
                ));
            }
            if policy.name().starts_with("kubeveil-") && policy.has("spec.egress") {
                self.hazards.insert(format!(
                    "the {name} counts as the operator's by its name, and is not narrowed"
                ));
            } else if reach.narrow(&mut policy) {
                self.cut_off.insert(format!(
                    "the {name} loses the private and the blocked addresses"
                ));
            }
        }
        Ok(())
    }

    async fn check_bindings(&mut self, client: &Client, namespace: &str) -> Result<()> {
        let api = client
            .api(&ROLE_BINDINGS)
            .within(namespace)
            .typed::<RoleBinding>();
        for binding in api.list().await? {
            let role = &binding.role_ref;
            if role.kind == "ClusterRole" && !HOSTS_ROLES.contains(&&*role.name) {
                self.frozen.insert(format!(
                    "the RoleBinding {} to the host's ClusterRole {}, which it cannot apply either",
                    binding.name_any(),
                    role.name
                ));
            }
            for subject in binding.subjects.iter().flatten() {
                if namespace_of_subject(subject, namespace) != Some(namespace) {
                    let within = subject
                        .namespace
                        .as_ref()
                        .map(|name| format!("{name}/"))
                        .unwrap_or_default();
                    self.outsiders.insert(format!(
                        "the {} {within}{} has the {} {}, by the RoleBinding {}",
                        subject.kind,
                        subject.name,
                        role.kind,
                        role.name,
                        binding.name_any()
                    ));
                }
            }
        }
        Ok(())
    }

    async fn check_kinds(
        &mut self,
        client: &Client,
        tenant: &TenantName,
        rules: &HostRules,
        namespace: &str,
    ) -> Result<()> {
        let offered = rules.namespaced()?;
        let sharing = rules.sharing();
        let discovery = match client.discover_all().await {
            Ok(discovery) => discovery,
            Err(error) => {
                self.cut_off.insert(format!(
                    "any objects of kinds that the tenant does not have, which are unknown: {error}"
                ));
                return Ok(());
            }
        };
        let hosts_groups = discovery
            .groups()
            .filter(|group| owner_of_group(group.name()).is_none());
        for (resource, facts) in hosts_groups.flat_map(|group| group.resources_by_stability()) {
            let mut entries = sharing
                .iter()
                .filter(|shared| shared.covers(&resource.group, &resource.plural))
                .peekable();
            let is_had = match entries.peek() {
                Some(_) => entries.any(|shared| shared.is_with(tenant)),
                None => offered.contains(&resource.group, &resource.plural),
            };
            if is_had || facts.scope != Scope::Namespaced || !facts.supports_operation(verbs::LIST)
            {
                continue;
            }
            let kind = format!("{}.{}", resource.plural, resource.group);
            let count = client
                .discovered(resource)
                .within(namespace)
                .metadata_only()
                .count()
                .await
                .unless(404)?;
            if let Some(count @ 1..) = count {
                self.cut_off.insert(format!(
                    "{count} {kind}, which the tenant neither sees nor changes; see sharedResources"
                ));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, lines) in [
            ("The guards would refuse", &self.hazards),
            (
                "These stay, and the tenant could not make them again",
                &self.frozen,
            ),
            ("This is cut off", &self.cut_off),
            (
                "These outsiders keep their rights, as do those with rights in the whole host",
                &self.outsiders,
            ),
            ("This stays", &self.remaining),
        ] {
            if !lines.is_empty() {
                writeln!(f, "{title}:")?;
            }
            for line in lines {
                // The namespace's users have written these names, which must not steer the terminal.
                writeln!(f, "  {}", line.replace(char::is_control, " "))?;
            }
        }
        Ok(())
    }
}

fn selects_only(selector: &Value, namespace: &str) -> bool {
    selector["matchLabels"]["kubernetes.io/metadata.name"] == namespace
}
