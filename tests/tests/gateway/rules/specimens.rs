//! For each stored resource that has rules, a valid object in which every such field is set.

use kubeveil_tests::{Value, json};

use super::field::LAST_APPLIED;

/// The namespace that specimens are made in.
pub(super) const HOME: &str = "specimens";

pub(super) struct Specimen {
    /// As the rules spell it.
    pub(super) resource: &'static str,
    version: &'static str,
    template: Value,
}

impl Specimen {
    /// Where it is created, if [`HOME`] is called `PREFIXspecimens`.
    pub(super) fn collection(&self, prefix: &str) -> String {
        match self.resource.split_once('.') {
            None if self.resource == "namespaces" => "/api/v1/namespaces".into(),
            None => format!("/api/v1/namespaces/{prefix}{HOME}/{}", self.resource),
            Some((plural, group)) => {
                format!(
                    "/apis/{group}/{}/namespaces/{prefix}{HOME}/{plural}",
                    self.version
                )
            }
        }
    }

    /// The object without its status, and a patch that sets the status. Each `$NS` becomes a name
    /// of its own, so that a rule cannot pass by finding its neighbour. `$USER` stands for the
    /// prefix of users and groups, and `$API_GROUP` for a group of the tenant's own.
    pub(super) fn render(
        &self,
        name: &str,
        prefix: &str,
        user_prefix: &str,
    ) -> (Value, Option<Value>) {
        let text = self
            .template
            .to_string()
            .replace("$HOME", &format!("{prefix}{HOME}"));
        let mut text = text.replace("$NAME", name).replace("$USER", user_prefix);
        let mark = if prefix.is_empty() { "" } else { "zz." };
        text = text.replace("$API_GROUP", &format!("{mark}{prefix}seeds.test"));
        for number in 0..text.matches("$NS").count() {
            text = text.replacen("$NS", &format!("{prefix}n{number}"), 1);
        }
        let mut object: Value = serde_json::from_str(&text).unwrap();
        let status = object.as_object_mut().unwrap().remove("status");
        (object, status.map(|status| json!({"status": status})))
    }
}

#[rustfmt::skip]
pub(super) fn all() -> Vec<Specimen> {
    let labels = json!({"app": "$NAME"});
    let selector = json!({"matchLabels": labels});
    let template = |restart: &str| json!({"metadata": {"labels": labels}, "spec": pod_spec(restart)});
    let workload = json!({"replicas": 0, "selector": selector, "template": template("Always")});
    let job = json!({"suspend": true, "manualSelector": true, "selector": selector, "template": template("Never")});
    let conditions = json!({"conditions": [{"type": "Specimen", "status": "True", "message": "about \"$NS\""}]});
    let reference = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "$NS", "name": "web"});
    let own = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "$HOME", "name": "web"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "name": "$NS"});
    let peers = json!([{"namespaceSelector": namespace_selector()}, {"namespaceSelector": {}}]);
    let waiting = |name: &str| {
        json!([{"name": name, "image": "none", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"waiting": {"message": "no volume in $NS"}}}])
    };
    let revision = json!({"spec": {"template": template("Always")}});
    let subject = |kind: &str, name: &str| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});

    let specimens = [
        ("namespaces", "Namespace", json!({"metadata": {"generateName": "$NS-"}, "status": conditions})),
        ("pods", "Pod", json!({"spec": pod_spec("Always"), "status": {
            "message": "evicted from $NS",
            "conditions": conditions["conditions"],
            "containerStatuses": waiting("main"),
            "initContainerStatuses": waiting("init"),
            "ephemeralContainerStatuses": waiting("debug"),
        }})),
        ("podtemplates", "PodTemplate", json!({"template": template("Always")})),
        ("replicationcontrollers", "ReplicationController",
            json!({"spec": {"replicas": 0, "template": template("Always")}, "status": conditions})),
        ("deployments.apps", "Deployment", json!({"spec": workload, "status": conditions})),
        ("replicasets.apps", "ReplicaSet", json!({"spec": workload, "status": conditions})),
        ("statefulsets.apps", "StatefulSet", json!({"status": conditions, "spec": {
            "replicas": 0, "selector": selector, "template": template("Always"),
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
        }})),
        ("daemonsets.apps", "DaemonSet",
            json!({"spec": {"selector": selector, "template": template("Always")}, "status": conditions})),
        ("jobs.batch", "Job", json!({"spec": job, "status": conditions})),
        ("cronjobs.batch", "CronJob", json!({"status": {"active": [reference]}, "spec": {
            "suspend": true, "schedule": "@yearly", "jobTemplate": {"spec": {"template": template("Never")}},
        }})),
        ("controllerrevisions.apps", "ControllerRevision", json!({
            "metadata": {"name": "$NAME", "annotations": {LAST_APPLIED: revision.to_string()}},
            "revision": 1,
            "data": revision,
        })),
        ("horizontalpodautoscalers.autoscaling", "HorizontalPodAutoscaler", json!({
            "spec": {"maxReplicas": 1, "scaleTargetRef": {"apiVersion": "$API_GROUP/v1", "kind": "Pool", "name": "none"}},
            "status": conditions,
        })),
        ("persistentvolumeclaims", "PersistentVolumeClaim", json!({"spec": claim_spec(), "status": conditions})),
        ("rolebindings.rbac.authorization.k8s.io", "RoleBinding", json!({
            "roleRef": subject("ClusterRole", "view"),
            "subjects": [
                {"kind": "ServiceAccount", "name": "bot", "namespace": "$NS"},
                subject("User", "system:serviceaccount:$NS:bot"),
                subject("Group", "system:serviceaccounts:$NS"),
                subject("User", "$USERann"),
                subject("Group", "$USERsystem:authenticated"),
                subject("Group", "$USERsystem:serviceaccounts"),
            ],
        })),
        ("networkpolicies.networking.k8s.io", "NetworkPolicy",
            json!({"spec": {"podSelector": {}, "ingress": [{"from": peers}], "egress": [{"to": peers}]}})),
        ("events", "Event", json!({"involvedObject": own, "related": namespace, "message": "seen in $NS"})),
        ("events.events.k8s.io", "Event", json!({
            "metadata": {"name": "$NAME-v1"},
            "regarding": own, "related": namespace, "note": "seen in $NS", "eventTime": "2026-01-01T00:00:00.000000Z",
            "type": "Normal", "action": "Test", "reason": "Test",
            "reportingController": "example.com/test", "reportingInstance": "test",
        })),
        ("endpoints", "Endpoints", json!({"subsets": [{
            "addresses": [{"ip": "192.0.2.1", "targetRef": reference}],
            "notReadyAddresses": [{"ip": "192.0.2.2", "targetRef": reference}],
        }]})),
        ("endpointslices.discovery.k8s.io", "EndpointSlice",
            json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"], "targetRef": reference}]})),
    ];
    specimens.into_iter().map(|(resource, kind, template)| specimen(resource, kind, template)).collect()
}

fn specimen(resource: &'static str, kind: &str, mut template: Value) -> Specimen {
    let version = if resource.ends_with(".autoscaling") {
        "v2"
    } else {
        "v1"
    };
    template["kind"] = kind.into();
    template["apiVersion"] = resource
        .split_once('.')
        .map_or(version.into(), |(_, group)| format!("{group}/{version}"))
        .into();
    if template["metadata"].is_null() {
        template["metadata"] = json!({"name": "$NAME", "namespace": "$HOME"});
    }
    Specimen {
        resource,
        version,
        template,
    }
}

fn pod_spec(restart_policy: &str) -> Value {
    let term = json!({"topologyKey": "zone", "namespaces": ["$NS", "$NS"], "namespaceSelector": namespace_selector()});
    let affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": [term],
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}],
    });
    json!({
        "restartPolicy": restart_policy,
        "containers": [{"name": "main", "image": "none"}],
        "initContainers": [{"name": "init", "image": "none"}],
        "affinity": {"podAffinity": affinity, "podAntiAffinity": affinity},
        "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}],
    })
}

fn claim_spec() -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Mi"}},
        "dataSourceRef": {"apiGroup": "$API_GROUP", "kind": "Seed", "name": "origin", "namespace": "$NS"},
    })
}

fn namespace_selector() -> Value {
    json!({
        "matchLabels": {"kubernetes.io/metadata.name": "$NS", "team": "blue"},
        "matchExpressions": [
            {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["$NS", "$NS"]},
            {"key": "team", "operator": "In", "values": ["blue"]},
        ],
    })
}
