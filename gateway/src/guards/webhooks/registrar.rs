//! Tells the host of the webhooks, and keeps that in step with the CA.

use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubeveil_certs::San;
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::paths::{Hook, Paths};
use crate::guards::egress::{NARROWED, REACH};
use crate::host::resources::LIMIT_RANGES;
use crate::host::{self, Client, HostError, Outcome, objects, poll_until};
use crate::model::labels::{
    POD_CA_ANNOTATION, POD_NAMESPACE_ANNOTATION, POD_VIEW_LABEL, TENANT_LABEL,
};
use crate::model::tenant::{Tenant, TenantName};
use crate::pki::{FrontService, Published};
use crate::quota;

const POD_VIEW_NAME: &str = "kubeveil-pods";
const EGRESS_NAME: &str = "kubeveil-egress";
pub(super) const POD_DEFAULTS_NAME: &str = "kubeveil-pod-defaults";
pub(super) const INGRESS_HOSTS_NAME: &str = "kubeveil-ingress-hosts";
const QUOTA_PREFIX: &str = "kubeveil-quota-";
/// The gateway may make these, but no pods. A dry run of one shows whether the host reaches a
/// quota's webhook.
pub(crate) const PROBED: &str = "limitranges";
pub(crate) const PROBE_ANSWER: &str = "the probe has arrived";
const PROBE_LABEL: &str = "kubeveil.dev/probe";
/// The value of that label for the probe that every host has. That of a quota is empty.
const REACH_PROBE: &str = "reach";
pub(super) const MUTATING: &str = "MutatingWebhookConfiguration";
pub(super) const VALIDATING: &str = "ValidatingWebhookConfiguration";
pub(super) const REPAIR_INTERVAL: Duration = Duration::from_secs(30);

/// Where the host's API server finds the gateway.
#[derive(Clone)]
pub(crate) enum Address {
    Url {
        base: String,
        host: San,
    },
    Service(FrontService),
    /// The URL at which clients reach the gateway.
    Public,
}

/// Writes the webhook configurations. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Registrar {
    pub(crate) client: Client,
    pub(crate) paths: Paths,
    pub(crate) address: Address,
    pub(crate) published: Published,
}

/// Whether an object of the host is one of our webhook configurations.
pub(crate) fn is_registration(object: &Value) -> bool {
    let name = object.name();
    (object["kind"] == MUTATING && [POD_VIEW_NAME, POD_DEFAULTS_NAME, EGRESS_NAME].contains(&name))
        || (object["kind"] == VALIDATING && name == INGRESS_HOSTS_NAME)
        || (object["kind"] == VALIDATING && name.starts_with(QUOTA_PREFIX))
}

impl Registrar {
    pub(crate) async fn register_pod_view(&self) -> Result<()> {
        // Other updates, such as that of a finalizer, go on while no gateway runs.
        let concerns_us = format!(
            "oldObject == null || ({} != '' && (object.spec != oldObject.spec || {} || {}))",
            cel_annotation("oldObject", POD_NAMESPACE_ANNOTATION),
            cel_annotation_differs(POD_NAMESPACE_ANNOTATION),
            cel_annotation_differs(POD_CA_ANNOTATION),
        );

        let mut webhook = self.webhook("pods.kubeveil.dev", &Hook::PodView);
        webhook["rules"] = rules(&["CREATE", "UPDATE"], &["pods", "pods/ephemeralcontainers"]);
        webhook["namespaceSelector"] = json!({"matchExpressions": [
            {"key": TENANT_LABEL, "operator": "Exists"},
            {"key": POD_VIEW_LABEL, "operator": "DoesNotExist"},
        ]});
        webhook["objectSelector"] = json!({"matchExpressions": [
            {"key": POD_VIEW_LABEL, "operator": "NotIn", "values": ["false"]},
        ]});
        webhook["matchConditions"] = match_conditions(&concerns_us);
        webhook["reinvocationPolicy"] = "IfNeeded".into();

        let manifest = configuration(MUTATING, POD_VIEW_NAME, vec![webhook]);
        host::repair(&self.client, &manifest).await
    }

    async fn withdraw_pod_view(&self) -> Result<()> {
        let manifest = configuration(MUTATING, POD_VIEW_NAME, Vec::new());
        Ok(objects::remove(&self.client, &manifest).await?)
    }

    /// Runs for ever. In a rollout that switches the pod view on or off, the leader decides.
    pub(crate) async fn keep_pod_view(mut self, is_on: bool) {
        loop {
            self.published.mark_unchanged();
            let outcome = if is_on {
                self.register_pod_view().await
            } else {
                self.withdraw_pod_view().await
            };
            if let Err(error) = outcome {
                tracing::warn!("cannot check the webhook for pods: {error:#}");
            }
            drop(tokio::time::timeout(REPAIR_INTERVAL, self.published.changed()).await);
        }
    }

    /// Runs for ever. While the webhook cannot be reached, the admission policies refuse what it
    /// would narrow.
    pub(crate) async fn keep_egress(mut self) {
        loop {
            self.published.mark_unchanged();
            if let Err(error) = self.register_egress().await {
                tracing::warn!("cannot check the webhook for NetworkPolicies: {error:#}");
            }
            drop(tokio::time::timeout(REPAIR_INTERVAL, self.published.changed()).await);
        }
    }

    async fn register_egress(&self) -> Result<()> {
        // A policy whose note changes with it comes from the gateway, which has narrowed it
        // already.
        let concerns_us = format!(
            "has(object.spec.egress) \
             && !object.metadata.?name.orValue('').startsWith('kubeveil-') \
             && (oldObject == null ? {new} == '' : {reach_differs} \
                 || (object.spec.?egress != oldObject.spec.?egress && {new} in ['', {old}]))",
            reach_differs = cel_annotation_differs(REACH),
            new = cel_annotation("object", NARROWED),
            old = cel_annotation("oldObject", NARROWED),
        );

        let mut webhook = self.webhook("egress.kubeveil.dev", &Hook::Egress);
        webhook["rules"] = rules(&["CREATE", "UPDATE"], &["networkpolicies"]);
        webhook["rules"][0]["apiGroups"] = json!(["networking.k8s.io"]);
        webhook["namespaceSelector"] =
            json!({"matchExpressions": [{"key": TENANT_LABEL, "operator": "Exists"}]});
        webhook["matchConditions"] = match_conditions(&concerns_us);
        webhook["failurePolicy"] = "Ignore".into();
        webhook["timeoutSeconds"] = 5.into();

        let mut probe = self.webhook("reach.kubeveil.dev", &Hook::Probe);
        probe["rules"] = rules(&["CREATE"], &[PROBED]);
        probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: REACH_PROBE}});
        probe["timeoutSeconds"] = 5.into();

        let manifest = configuration(MUTATING, EGRESS_NAME, vec![webhook, probe]);
        host::repair(&self.client, &manifest).await
    }

    /// Has the host call us for the resources that the tenant's quota counts, and for no others.
    pub(crate) async fn register_quota(&self, name: &TenantName, tenant: &Tenant) -> Result<()> {
        let hook = Hook::Quota(name.clone());
        let counted = quota::counted_resources(&tenant.spec.quota);
        let resize = counted.contains(&"pods").then_some("pods/resize");
        let mut reserve = self.webhook("quota.kubeveil.dev", &hook);
        reserve["namespaceSelector"] = json!({"matchLabels": {TENANT_LABEL: name.as_str()}});
        reserve["sideEffects"] = "NoneOnDryRun".into();

        // This webhook only frees a reservation sooner, so a deletion may go ahead without it.
        let mut release = reserve.clone();
        release["name"] = "release.quota.kubeveil.dev".into();
        release["rules"] = rules(&["DELETE"], &counted);
        release["failurePolicy"] = "Ignore".into();
        release["timeoutSeconds"] = 5.into();

        let mut probe = reserve.clone();
        probe["name"] = "probe.quota.kubeveil.dev".into();
        probe["rules"] = rules(&["CREATE"], &[PROBED]);
        probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: ""}});
        probe["timeoutSeconds"] = 5.into();

        reserve["rules"] = rules(
            &["CREATE", "UPDATE"],
            &[&counted[..], resize.as_slice()].concat(),
        );
        reserve["matchConditions"] =
            match_conditions("oldObject == null || object.spec != oldObject.spec");

        let mut manifest = configuration(
            VALIDATING,
            &format!("{QUOTA_PREFIX}{name}"),
            vec![reserve, release, probe],
        );
        manifest["metadata"]["ownerReferences"] = json!([tenant.owner_reference()]);
        host::overwrite(&self.client, &manifest).await
    }

    /// Returns once the host calls the tenant's webhook, and fails if it cannot reach it.
    pub(crate) async fn await_quota(&self, tenant: &TenantName) -> Result<(), HostError> {
        self.await_answer(tenant, "", "see the host enforce the quota")
            .await
    }

    /// Fails unless the host can call the gateway.
    pub(crate) async fn probe(&self, tenant: &TenantName) -> Result<(), HostError> {
        self.await_answer(tenant, REACH_PROBE, "see the host call the gateway")
            .await
    }

    async fn await_answer(
        &self,
        tenant: &TenantName,
        label: &str,
        action: &str,
    ) -> Result<(), HostError> {
        let namespace = tenant.namespace_prefix() + "default";
        let api = self.client.api(&LIMIT_RANGES).within(&namespace);
        let probe = json!({"metadata": {"name": "kubeveil-probe", "labels": {PROBE_LABEL: label}}});
        let is_our_answer = |error: &HostError| {
            error
                .status()
                .is_some_and(|status| status.message.contains(PROBE_ANSWER))
        };

        poll_until(action, || async {
            match api.create_dry(&probe).await.trying_to(action) {
                Err(error) if is_our_answer(&error) => Ok(true),
                other => other.map(|_| false),
            }
        })
        .await
    }

    pub(crate) async fn withdraw_quota(&self, tenant: &TenantName) -> Result<(), HostError> {
        objects::remove(
            &self.client,
            &configuration(VALIDATING, &format!("{QUOTA_PREFIX}{tenant}"), Vec::new()),
        )
        .await
    }

    /// The fields that all our webhooks start from.
    pub(super) fn webhook(&self, name: &str, hook: &Hook) -> Value {
        json!({
            "name": name,
            "clientConfig": self.client_config(hook),
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "timeoutSeconds": 20,
        })
    }

    /// How the host reaches a webhook, and by which CAs it verifies the name that it dials.
    pub(in crate::guards) fn client_config(&self, hook: &Hook) -> Value {
        let path = self.paths.of(hook);
        let issuer = self.published.borrow().clone();
        let (mut config, host) = match &self.address {
            Address::Url { base, host } => {
                (json!({"url": format!("{base}{path}")}), Some(host.clone()))
            }
            Address::Public => {
                let url = &issuer.endpoint.url;
                let host = url
                    .parse::<http::Uri>()
                    .ok()
                    .and_then(|uri| uri.host()?.parse().ok());
                (json!({"url": format!("{url}{path}")}), host)
            }
            Address::Service(service) => {
                let key = service.key();
                let reference = json!({
                    "namespace": key.namespace,
                    "name": key.name,
                    "port": service.port(),
                    "path": path,
                });
                let host = format!("{}.{}.svc", key.name, key.namespace).parse().ok();
                (json!({"service": reference}), host)
            }
        };

        let ca_bundle = host.and_then(|host| Some(STANDARD.encode(issuer.trust_for(&host)?)));
        config.set("caBundle", ca_bundle);
        config
    }
}

/// A CEL expression for an annotation of `object`, which is empty if there is none.
fn cel_annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}'].orValue('')")
}

pub(super) fn cel_annotation_differs(key: &str) -> String {
    let new = cel_annotation("object", key);
    let old = cel_annotation("oldObject", key);
    format!("{new} != {old}")
}

pub(super) fn match_conditions(expression: &str) -> Value {
    json!([{"name": "applies", "expression": expression}])
}

pub(super) fn rules(operations: &[&str], resources: &[&str]) -> Value {
    json!([{
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": operations,
        "resources": resources,
    }])
}

pub(super) fn configuration(kind: &str, name: &str, webhooks: Vec<Value>) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
        "webhooks": webhooks,
    })
}
