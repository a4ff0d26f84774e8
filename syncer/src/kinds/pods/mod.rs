//! Pods. The host schedules and runs them; from inside, each sees only its virtual names.

mod affinity;
mod environment;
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

use crate::reference_fields::References;
use kubeveil_controller::{Cache, Json, Key, Link, Queue, Resource};
use kubeveil_program::guards::Breach;
use serde_json::{Value, json};

pub(crate) use self::tokens::is_token_secret;
pub(super) use self::tokens::start as tokens;
use self::{isolation::Isolation, spec::Surroundings};
use super::{classes::is_system_priority, nodes::node_link, references::links};
use crate::{
    context::Context,
    engine::{Fault, Kind, TargetKind, Treatment, Write},
    names::markers,
    resources::{NAMESPACES, NODES, PODS, SERVICES},
    switches::Switch,
};

pub(super) struct Pods {
    context: Arc<Context>,
    references: References,
    namespaces: Arc<Cache>,
    services: Arc<Cache>,
    nodes: Arc<Cache>,
    isolation: Isolation,
}

impl Pods {
    pub(super) fn new(context: &Arc<Context>, queue: &Queue) -> Self {
        let originals = context.originals(&PODS);
        let copies = context.copies(&PODS);
        let namespaces = context.originals(&NAMESPACES);
        let nodes = context.originals(&NODES);
        let references = References::of("pods");
        // The copier links the copies to their targets.
        copies.link_by(node_link);

        let for_labels = queue.clone();
        namespaces.on_change(move |change| {
            originals
                .keys_in(&change.key.name)
                .into_iter()
                .for_each(|pod| for_labels.add(pod))
        });
        // A link to itself tells a node's arrival from its heartbeats.
        nodes.link_by(|node| vec![Link::new("nodes", Key::of(node))]);
        let names = context.names.clone();
        let for_binding = queue.clone();
        nodes.on_change(move |change| {
            let waiting = change.links.iter().flat_map(|node| copies.linking(node));
            waiting
                .filter_map(|key| names.origin(&PODS, &copies.get(&key)?))
                .for_each(|pod| for_binding.add(pod));
        });

        let services = context.originals(&SERVICES);
        Self {
            context: context.clone(),
            references,
            namespaces,
            services,
            nodes,
            isolation: Isolation::new(context, queue),
        }
    }

    fn surroundings(&self, pod: &Value) -> Surroundings<'_> {
        let all =
            |cache: &Cache, keys: Vec<Key>| keys.iter().filter_map(|key| cache.get(key)).collect();
        let has_links = *pod.at("spec.enableServiceLinks") != false;
        let services = if has_links {
            self.services.keys_in(pod.text("metadata.namespace"))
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
        Surroundings {
            names: &context.names,
            references: &self.references,
            api_ip: &context.anchor.ip,
            dns_ip: dns.map(|service| service.text("spec.clusterIP").to_owned()),
            services: all(&self.services, services),
            namespaces: all(&self.namespaces, namespaces),
            hosts_image: &context.options.override_hosts_container_image,
            node_selector: &context.options.node_selector,
            allow: context.allow(),
            maps_accounts: context.syncs(Switch::ServiceAccounts),
            maps_priorities: context.syncs(Switch::PriorityClasses),
        }
    }
}

impl Kind for Pods {
    fn resource(&self) -> Resource {
        PODS
    }

    fn target_kinds(&self) -> Vec<TargetKind> {
        // Unless these two are synced, no copy names them.
        let optional = [Switch::ServiceAccounts, Switch::PriorityClasses];
        let named = optional
            .into_iter()
            .filter(|switch| self.context.syncs(*switch));
        let always = [
            Switch::Secrets,
            Switch::ConfigMaps,
            Switch::Claims,
            Switch::Endpoints,
        ];
        always
            .into_iter()
            .chain(named)
            .map(TargetKind::BuiltIn)
            .collect()
    }

    fn targets(&self, pod: &Value) -> Vec<Link> {
        let mut targets = links(&self.references, pod);
        for volume in pod
            .items("spec.volumes")
            .iter()
            .filter(|volume| volume.has("ephemeral"))
        {
            let claim = Key::new(
                pod.text("metadata.namespace"),
                spec::ephemeral_claim(pod, volume),
            );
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
            Breach::Taint(_) | Breach::EveryTaint => Treatment::LeftOut,
            _ => Treatment::Refused,
        }
    }

    fn translate(&self, original: &Value) -> Result<Value, Fault> {
        let mut copy = spec::translate(&self.surroundings(original), original)?;
        update::remember_gates(original, &mut copy);
        Ok(copy)
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let namespace = self
            .namespaces
            .get(&Key::cluster(original.text("metadata.namespace")))
            .ok_or(Fault::Behind)?;
        for (key, value) in namespace.entries("metadata.labels") {
            copy["metadata"]["labels"][self.context.names.namespace_label_key(key)] = value.into();
        }
        self.isolation
            .label(original, &mut copy["metadata"]["labels"]);
        // As the kubelet writes the file of labels.
        let labels: BTreeMap<_, _> = original.entries("metadata.labels").collect();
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

    fn merge(&self, original: &Value, copy: &mut Value) -> Result<(), Fault> {
        let [inside, outside] = [original, &*copy].map(|pod| pod.text("spec.nodeName"));
        if !inside.is_empty() && !outside.is_empty() && inside != outside {
            return Err(Fault::Unfit(format!(
                "it was bound to {inside}, but the host runs it on {outside}"
            )));
        }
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

    fn reflect(&self, copy: &Value, original: &mut Value) {
        let node = copy.text("spec.nodeName");
        if node.is_empty() || original.has("spec.nodeName") {
            status::reflect(copy, original);
        } else if self.nodes.contains(&Key::cluster(node)) && !original.is_terminating() {
            original.set("spec.nodeName", node);
        }
    }

    fn writes(&self, before: &Value, after: &Value) -> Vec<Write> {
        if before.at("spec.nodeName") == after.at("spec.nodeName") {
            return update::writes(before, after);
        }
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": after.at("metadata.name"), "uid": after.at("metadata.uid")},
            "target": {"kind": "Node", "name": after.at("spec.nodeName"), "fieldPath": placement::CHOSEN_BY_HOST},
        });
        vec![Write::Post("binding", binding)]
    }

    fn is_irreplaceable(&self, original: &Value) -> bool {
        status::was_on_host(original)
    }

    fn conclude(&self, original: &mut Value) {
        // A Job's finalizer stays until the pod has ended, one way or the other.
        if original.has("metadata.finalizers")
            && !matches!(original.text("status.phase"), "Succeeded" | "Failed")
        {
            original.set("status.phase", "Failed");
        }
    }
}
