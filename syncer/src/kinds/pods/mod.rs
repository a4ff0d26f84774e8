//! Pods. The host schedules and runs them; from inside, each sees only its virtual names.

mod affinity;
mod environment;
mod inputs;
mod isolation;
mod network;
pub(crate) mod placement;
mod spec;
mod status;
#[cfg(test)]
mod tests;
mod tokens;
mod update;

use std::{collections::BTreeMap, sync::Arc};

use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

use self::{inputs::PodInputs, isolation::Isolation};
use super::{
    Behaviour, BuiltInKind, Extra, ManagedObjects, Reviewed,
    common::{POD_REFERENCES, References, links},
    nodes::node_link,
    priority_classes::is_system_priority,
};
use crate::{
    context::Context,
    engine::{Copier, SyncError, SyncedKind, TargetKind, Task, Treatment, Write},
    names::markers,
    resources::{
        CLAIMS, CONFIG_MAPS, ENDPOINTS, NAMESPACES, NETWORK_POLICIES, NODES, PODS,
        PRIORITY_CLASSES, SECRETS, SERVICE_ACCOUNTS, SERVICES, paths,
    },
    switches::Switches,
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "pods",
    is_on_by_default: true,
    manages: &[ManagedObjects::Copies(PODS), ManagedObjects::Tokens],
    tasks,
    behaviour: Behaviour {
        depends_on: || {
            vec![
                SECRETS,
                CONFIG_MAPS,
                CLAIMS,
                ENDPOINTS,
                SERVICE_ACCOUNTS,
                PRIORITY_CLASSES,
                NETWORK_POLICIES,
            ]
        },
        reads_allow: true,
        is_kept_when_off: true,
        reviewed: &[
            Reviewed::creates("", "pods", "Pod"),
            Reviewed::creates("", "pods/binding", "Binding"),
            Reviewed::creates("", "bindings", "Binding"),
            Reviewed::writes("apps", "daemonsets", "DaemonSet"),
        ],
        events: Some(POD_REFERENCES),
        conflict,
        extras: &[Extra::PrivilegeCheck, Extra::ClusterDns, Extra::Metrics],
        ..Behaviour::PLAIN
    },
};

fn conflict(on: &Switches) -> Option<&'static str> {
    let lacks_services = on.syncs(&PODS) && !on.syncs(&SERVICES);
    lacks_services.then_some("pods need services, for cluster DNS")
}

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    vec![
        Copier::task(context, |queue| Pods::new(context, queue)),
        tokens::start(context),
    ]
}

struct Pods {
    context: Arc<Context>,
    references: References,
    namespaces: Arc<Cache>,
    services: Arc<Cache>,
    nodes: Arc<Cache>,
    isolation: Isolation,
}

impl Pods {
    fn new(context: &Arc<Context>, queue: &Queue) -> Self {
        // A copy carries the labels of its Namespace, so it must follow them.
        let namespaces = context.originals(&NAMESPACES);
        let originals = context.originals(&PODS);
        let for_labels = queue.clone();
        namespaces.on_change(move |change| {
            for pod in originals.keys_in(&change.key.name) {
                for_labels.add(pod);
            }
        });

        let nodes = context.originals(&NODES);
        queue_when_node_arrives(context, &nodes, queue);

        Self {
            context: context.clone(),
            references: References::new(POD_REFERENCES),
            namespaces,
            services: context.originals(&SERVICES),
            nodes,
            isolation: Isolation::new(context, queue),
        }
    }

    /// Whether every pod tolerates this taint on the host.
    fn is_enforced(&self, taint: &str) -> bool {
        let enforced = &self.context.options.enforce_toleration;
        enforced
            .iter()
            .any(|toleration| ["", taint].contains(&toleration.text("key")))
    }

    fn inputs(&self, pod: &Value) -> PodInputs<'_> {
        let all =
            |cache: &Cache, keys: Vec<Key>| keys.iter().filter_map(|key| cache.get(key)).collect();
        let has_links = *pod.at("spec.enableServiceLinks") != false;
        let services = if has_links {
            self.services.keys_in(pod.namespace())
        } else {
            Vec::new()
        };

        let namespaces = if affinity::needs_namespaces(pod) {
            self.namespaces.keys()
        } else {
            Vec::new()
        };

        let dns = self.services.get(&Key::new("kube-system", "kube-dns"));
        let context = &self.context;
        PodInputs {
            names: &context.names,
            references: &self.references,
            api_ip: &context.owner.ip,
            dns_ip: dns.map(|service| service.text(paths::CLUSTER_IP).to_owned()),
            services: all(&self.services, services),
            namespaces: all(&self.namespaces, namespaces),
            hosts_image: &context.options.override_hosts_container_image,
            node_selector: &context.options.node_selector,
            tolerations: &context.options.enforce_toleration,
            allow: context.allow(),
            maps_accounts: context.syncs(&SERVICE_ACCOUNTS),
            maps_priorities: context.syncs(&PRIORITY_CLASSES),
        }
    }
}

impl SyncedKind for Pods {
    fn resource(&self) -> Resource {
        PODS
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        let mut resources = vec![SECRETS, CONFIG_MAPS, CLAIMS, ENDPOINTS];
        // Unless these two are synced, no copy names them.
        for optional in [SERVICE_ACCOUNTS, PRIORITY_CLASSES] {
            if self.context.syncs(&optional) {
                resources.push(optional);
            }
        }
        resources.into_iter().map(TargetKind::BuiltIn).collect()
    }

    fn targets(&self, pod: &Value) -> Vec<Link> {
        let mut targets = links(&self.references, pod);
        for volume in pod
            .items(paths::VOLUMES)
            .iter()
            .filter(|volume| volume.has("ephemeral"))
        {
            let claim = Key::new(pod.namespace(), spec::ephemeral_claim(pod, volume));
            targets.push(Link::new("persistentvolumeclaims", claim));
        }
        let class = pod.text("spec.priorityClassName");
        if !class.is_empty() && !is_system_priority(class) {
            targets.push(Link::new("priorityclasses", Key::cluster(class)));
        }
        targets
    }

    fn treatment(&self, _original: &Value, breach: &Breach) -> Treatment {
        match breach {
            Breach::Taint(key) if self.is_enforced(key) => Treatment::Harmless,
            Breach::Taint(_) | Breach::EveryTaint => Treatment::LeftOut,
            _ => Treatment::Refused,
        }
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let mut copy = spec::translate(&self.inputs(original), original)?;
        update::remember_gates(original, &mut copy);
        Ok(copy)
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        let namespace = self
            .namespaces
            .get(&Key::cluster(original.namespace()))
            .ok_or(SyncError::StaleCache)?;

        for (key, value) in namespace.entries(paths::LABELS) {
            copy["metadata"]["labels"][self.context.names.namespace_label_key(key)] = value.into();
        }
        self.isolation
            .label(original, &mut copy["metadata"]["labels"]);

        // The downward API reads the virtual labels from an annotation, in the kubelet's format.
        let labels: BTreeMap<_, _> = original.entries(paths::LABELS).collect();
        let labels: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key}=\"{value}\""))
            .collect();
        let annotations = &mut copy["metadata"]["annotations"];
        placement::note_controller(original, annotations);
        annotations[markers::POD_LABELS] = labels.join("\n").into();
        annotations[update::SPEC_DIGEST] = update::spec_digest(original).into();

        for (path, annotation) in environment::DOWNWARD {
            annotations[annotation] = original.text(path).into();
        }
        Ok(())
    }

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        check_node(original, copy)?;

        if update::is_due(original, copy) {
            update::merge_spec(
                &self.context.names,
                &self.references,
                self.context.allow(),
                original,
                copy,
            );
        }
        status::send_gate_conditions(original, copy);
        Ok(())
    }

    fn needs_merge(&self, original: &Value, copy: &Value) -> bool {
        check_node(original, copy).is_err()
            || update::is_due(original, copy)
            || status::has_gates(original)
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        let node = copy.text(paths::NODE_NAME);
        if node.is_empty() || original.has(paths::NODE_NAME) {
            status::copy_back(copy, original);
        } else if self.nodes.contains(&Key::cluster(node)) && !original.is_terminating() {
            original.set(paths::NODE_NAME, node);
        }
    }

    fn is_settled_by_status(&self, copy: &Value) -> bool {
        // The host's deletion is passed on only to an original that has a status.
        !copy.is_terminating()
    }

    fn writes(&self, before: &Value, after: &Value) -> Vec<Write> {
        if before.at(paths::NODE_NAME) == after.at(paths::NODE_NAME) {
            return update::writes(before, after);
        }
        // Only a Binding can give a pod its node.
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": after.at(paths::NAME), "uid": after.at(paths::UID)},
            "target": {
                "kind": "Node",
                "name": after.at(paths::NODE_NAME),
                "fieldPath": placement::CHOSEN_BY_HOST,
            },
        });
        vec![Write::Post("binding", binding)]
    }

    fn is_irreplaceable(&self, original: &Value) -> bool {
        status::was_on_host(original)
    }

    fn finalize(&self, original: &mut Value) {
        // A Job's finalizer stays until the pod has ended, one way or the other.
        if original.has(paths::FINALIZERS)
            && !matches!(original.text(paths::PHASE), "Succeeded" | "Failed")
        {
            original.set(paths::PHASE, "Failed");
        }
    }
}

fn check_node(original: &Value, copy: &Value) -> Result<(), SyncError> {
    let inside = original.text(paths::NODE_NAME);
    let outside = copy.text(paths::NODE_NAME);
    if !inside.is_empty() && !outside.is_empty() && inside != outside {
        return Err(SyncError::Invalid(format!(
            "it was bound to {inside}, but the host runs it on {outside}"
        )));
    }
    Ok(())
}

/// A virtual pod is bound only once its node shows in the virtual cluster.
fn queue_when_node_arrives(context: &Context, nodes: &Cache, queue: &Queue) {
    let copies = context.copies(&PODS);
    copies.link_by(node_link);
    // A change lists only the links that came or went, so a link to itself tells a node's arrival
    // from its heartbeats.
    nodes.link_by(|node| vec![Link::new("nodes", Key::of(node))]);

    let names = context.names.clone();
    let queue = queue.clone();
    nodes.on_change(move |change| {
        let waiting = change.links.iter().flat_map(|node| copies.linking(node));
        for pod in waiting.filter_map(|key| names.origin(&PODS, &copies.metadata(&key)?)) {
            queue.add(pod);
        }
    });
}
