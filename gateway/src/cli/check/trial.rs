//! Tries one object. A dry run leaves nothing behind, so what an object needs of the others in the
//! file is made up for here.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use http::StatusCode;
use kubeveil_controller::Json;
use kubeveil_program::guards::{Breach, Guards};
use serde_json::{Value, json};

use super::findings::{Finding, Verdict};
use crate::cli::session::{Answer, Session, escape, root_of};
use crate::model::labels::TENANT_LABEL;
use crate::model::tenant::PodSecurity;
use crate::model::workload::{PODS_REFUSED, cause_of, pod_spec_path, remove_account};

pub(super) struct Trial<'a> {
    session: &'a Session,
    all: &'a [Value],
    default_namespace: &'a str,
    /// Those that the objects name, and that exist.
    namespaces: BTreeSet<&'a str>,
    /// Discovery for each `apiVersion`, which is null if that is not served.
    resources: BTreeMap<&'a str, Value>,
}

impl<'a> Trial<'a> {
    pub(super) async fn prepare(
        session: &'a Session,
        all: &'a [Value],
        default_namespace: &'a str,
    ) -> Result<Self> {
        let mut resources = BTreeMap::new();
        for version in BTreeSet::from_iter(all.iter().map(|object| object.text("apiVersion"))) {
            resources.insert(
                version,
                session.get(&root_of(version)).await?.unwrap_or_default(),
            );
        }
        let named = all.iter().map(Json::namespace).chain([default_namespace]);
        let mut namespaces = BTreeSet::new();
        for name in BTreeSet::from_iter(named.filter(|name| !name.is_empty())) {
            if session
                .get(&format!("/api/v1/namespaces/{}", escape(name)))
                .await?
                .is_some()
            {
                namespaces.insert(name);
            }
        }
        Ok(Self {
            session,
            all,
            default_namespace,
            namespaces,
            resources,
        })
    }

    pub(super) async fn run(&self, given: &Value) -> Result<Vec<Finding>> {
        let mut object = self.self_contained(given);
        let Some(collection) = self.place(&mut object) else {
            return Ok(vec![self.unserved(given)]);
        };
        let mut answer = self.session.dry_run(&collection, &object).await?;
        // The host looks a binding's role up. With any other role, it still checks the subjects.
        if answer.code == StatusCode::NOT_FOUND && self.has_role_in_file(&object) {
            object.set("roleRef.kind", "ClusterRole");
            object.set("roleRef.name", "view");
            answer = self.session.dry_run(&collection, &object).await?;
        }

        // The host names only the first refusal, and the guards name each.
        let breaches = self.breaches(&object, &answer).into_iter();
        let named = Vec::from_iter(
            breaches.map(|breach| Finding::new(given, Verdict::Refused, breach.to_string())),
        );
        let mut findings = self.read(given, &answer);
        findings.retain(|found| !named.iter().any(|other| other.remedy == found.remedy));
        findings.extend(named);
        Ok(findings)
    }

    /// Without the references that only a real installation would make good.
    fn self_contained(&self, given: &Value) -> Value {
        let mut object = given.clone();
        for field in ["resourceVersion", "uid", "managedFields"] {
            object["metadata"].remove(field);
        }
        if let Some(spec) = pod_spec_path(given).and_then(|path| object.at_mut(&path)) {
            if given["kind"] == "Pod" {
                remove_account(spec);
            }
            if self
                .in_file("PriorityClass")
                .any(|class| class.name() == spec.text("priorityClassName"))
            {
                spec.remove("priorityClassName");
            }
        }
        object
    }

    /// The path of the object's collection. `default` stands in for a namespace that is yet to come.
    fn place(&self, object: &mut Value) -> Option<String> {
        let version = object.text("apiVersion");
        let root = root_of(version);
        let mut served = self.resources.get(version)?.items("resources").iter();
        let resource =
            served.find(|one| one["kind"] == object["kind"] && !one.text("name").contains('/'))?;
        let plural = resource.text("name");
        if resource["namespaced"] != true {
            object.remove("metadata.namespace");
            return Some(format!("{root}/{plural}"));
        }
        let wanted = Some(object.namespace()).filter(|name| !name.is_empty());
        let namespace = self
            .namespaces
            .get(wanted.unwrap_or(self.default_namespace))
            .map_or("default", |name| *name);
        object.set("metadata.namespace", namespace);
        Some(format!("{root}/namespaces/{namespace}/{plural}"))
    }

    fn unserved(&self, object: &Value) -> Finding {
        let version = object.text("apiVersion");
        let defines_it = |crd: &Value| {
            crd.at("spec.names.kind") == &object["kind"]
                && version.split('/').next() == Some(crd.text("spec.group"))
        };
        if self.in_file("CustomResourceDefinition").any(defines_it) {
            Finding::new(
                object,
                Verdict::Unchecked,
                "its CRD is in the file, and not installed yet",
            )
        } else {
            Finding::new(
                object,
                Verdict::Refused,
                format!("the tenant has no such kind in {version}"),
            )
        }
    }

    fn read(&self, object: &Value, answer: &Answer) -> Vec<Finding> {
        let mut findings = Vec::from_iter(answer.warnings.iter().map(|warning| {
            let is_fatal = warning.starts_with(PODS_REFUSED)
                || warning.starts_with("would violate PodSecurity");
            Finding::new(
                object,
                if is_fatal {
                    Verdict::Refused
                } else {
                    Verdict::Warning
                },
                warning,
            )
        }));
        let cause = cause_of(answer.body.text("message"));
        let (verdict, cause) = match answer.code {
            code if code.is_success() => return findings,
            StatusCode::NOT_FOUND => (Verdict::Unchecked, format!("it needs what is not there yet: {cause}")),
            _ if cause.contains("allow.ingressHosts") && self.has_class_in_file(object) => (
                Verdict::Warning,
                "only the controller of its own class will see the hosts outside spec.allow.ingressHosts".into(),
            ),
            _ => (Verdict::Refused, cause.into()),
        };
        findings.push(Finding::new(object, verdict, cause));
        findings
    }

    fn has_role_in_file(&self, binding: &Value) -> bool {
        let role = &binding["roleRef"];
        self.all
            .iter()
            .any(|object| object["kind"] == role["kind"] && role["name"] == object.name())
    }

    fn has_class_in_file(&self, ingress: &Value) -> bool {
        let named = [
            ingress.text("spec.ingressClassName"),
            ingress.annotation("kubernetes.io/ingress.class"),
        ];
        self.in_file("IngressClass").any(|class| match named {
            ["", ""] => class.annotation("ingressclass.kubernetes.io/is-default-class") == "true",
            named => named.contains(&class.name()),
        })
    }

    fn breaches(&self, object: &Value, answer: &Answer) -> BTreeSet<Breach> {
        let tenant = &self.session.tenant;
        let guards = Guards {
            allow: &tenant.spec.allow,
            is_privileged: tenant.spec.pod_security == PodSecurity::Privileged,
            offer: (
                TENANT_LABEL,
                tenant.metadata.name.as_deref().unwrap_or_default(),
            ),
        };
        let Some(path) = pod_spec_path(object) else {
            let is_refused_service =
                object["kind"] == "Service" && answer.code == StatusCode::FORBIDDEN;
            return if is_refused_service {
                guards.breaches(object)
            } else {
                BTreeSet::new()
            };
        };
        let mut found =
            guards.new_breaches(&json!({"kind": "Pod", "spec": object.at(&path)}), None);
        // Only the level `privileged` allows this type, which Pod Security has said already.
        found.remove(&Breach::VolumeType("hostPath".into()));
        for claim in object.items("spec.volumeClaimTemplates") {
            let claim = json!({"kind": "PersistentVolumeClaim", "metadata": claim["metadata"], "spec": claim["spec"]});
            found.extend(guards.breaches(&claim));
        }
        found
    }

    fn in_file(&self, kind: &'static str) -> impl Iterator<Item = &'a Value> {
        self.all.iter().filter(move |object| object["kind"] == kind)
    }
}
