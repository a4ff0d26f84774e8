//! What becomes of a call to a webhook whose own pods have gone to sleep with the tenant.

use std::sync::Arc;
use std::time::Duration;

use kubeveil_controller::Json;
use kubeveil_translate::NameMap;
use serde_json::Value;

use super::Relay;
use crate::directory::TenantEntry;
use crate::host::resources::SERVICES;
use crate::model::admission::OwnWebhook;
use crate::model::tenant::SleepPhase;
use crate::model::webhook::Place;

/// How long pods wait for the tenant's webhooks, whose own pods start first.
const HEAD_START: Duration = Duration::from_secs(60);

/// For a pod that a controller makes, and that a sleeping webhook could not be asked about.
pub(crate) enum Passage {
    /// A webhook needs this pod in order to wake.
    Admitted,
    /// Even if the webhook may be skipped, since the pod would come back without its changes.
    Deferred,
    ByFailurePolicy,
}

/// A Service in front of a webhook, with its namespace as the tenant knows it.
struct Backend<'a> {
    namespace: &'a str,
    name: &'a str,
    port: u16,
}

impl Relay {
    /// Whether the webhook runs in the tenant, and has no ready pod.
    pub(crate) async fn lacks_pods(&self, tenant: &TenantEntry, webhook: &OwnWebhook) -> bool {
        let Some(Backend {
            namespace,
            name,
            port,
        }) = Backend::of(webhook)
        else {
            return false;
        };
        self.pods
            .pick(tenant.names.host_namespace(namespace), name, port)
            .await
            .is_err()
    }

    /// `pod` is in the tenant's names, and `all` are its webhooks, which may guard each other's pods.
    pub(crate) async fn passage(
        &self,
        tenant: &TenantEntry,
        failed: &OwnWebhook,
        all: &[Arc<OwnWebhook>],
        namespace: &str,
        pod: &Value,
    ) -> Passage {
        let sleep = tenant.object().sleep();
        let Some(sleep) = sleep.filter(|_| Backend::of(failed).is_some()) else {
            return Passage::ByFailurePolicy;
        };
        let is_late = sleep.phase == SleepPhase::Waking && sleep.age() > HEAD_START;
        for backend in all.iter().filter_map(|webhook| Backend::of(webhook)) {
            // A webhook that is late may be waiting for something beside it, such as its database.
            if backend.namespace == namespace
                && (is_late || self.leads_to(tenant, &backend, pod).await)
            {
                return Passage::Admitted;
            }
        }
        if is_late {
            Passage::ByFailurePolicy
        } else {
            Passage::Deferred
        }
    }

    async fn leads_to(&self, tenant: &TenantEntry, backend: &Backend<'_>, pod: &Value) -> bool {
        let Some(namespace) = tenant.names.namespace_to_host(backend.namespace) else {
            return false;
        };
        let services = self.pods.client.api(&SERVICES).within(&namespace);
        // After a failure the pod is deferred, and its controller asks again.
        let Ok(Some(service)) = services.get(backend.name).await else {
            return false;
        };
        let mut selector = service.entries("spec.selector").peekable();
        selector.peek().is_some()
            && selector.all(|(key, value)| pod.at("metadata.labels")[key] == value)
    }
}

impl<'a> Backend<'a> {
    fn of(webhook: &'a OwnWebhook) -> Option<Self> {
        match &webhook.target.as_ref()?.place {
            Place::Service {
                namespace,
                name,
                port,
            } => Some(Self {
                namespace,
                name,
                port: *port,
            }),
            Place::Host { .. } => None,
        }
    }
}
