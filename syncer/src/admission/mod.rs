//! Gives a virtual Service the host's addresses and ports before it is stored, and refuses what the
//! guards would.
//!
//! The virtual API server calls this webhook on loopback. Unlike a rewrite in the proxy, that comes
//! after authorization, and sees one plain object whether the client sent protobuf, a patch or a
//! server-side apply.
//!
//! Every replica serves the webhook, and the leader registers it.

mod configuration;
mod early;

mod webhook;

use std::{sync::Arc, time::Duration};

use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_controller::{Key, Resource};
use kubeveil_proxy::Proxy;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::webhook::{Anyone, Webhook};
use crate::{
    Error,
    config::Config,
    context::Context,
    engine::{Copier, MirrorController, Task},
    kinds::services::Services,
    loopback::Loopback,
    resources::SERVICES,
};

const NAME: &str = "kubeveil-services";
const WEBHOOKS: Resource = Resource::cluster(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
/// The webhook refuses a dry run of a Service with this label, and quotes the label. That shows
/// that the API server calls us, whatever later admission does.
const PROBE: &str = "kubeveil.dev/admission-probe";

/// Ends the path of the webhook for the guards.
const EARLY: &str = "/guards";

/// What makes the copies, for as long as Services are synced.
pub(crate) type CurrentCopier = watch::Receiver<Option<Arc<Copier<Services>>>>;

/// The webhook's configuration.
#[derive(Clone)]
pub(crate) struct Admission(Arc<Value>);

impl Admission {
    /// Also returns the server. Replicas must have the same `ca`.
    pub(crate) fn new(
        context: Arc<Context>,
        config: watch::Receiver<Arc<Config>>,
        ca: &CertificateAuthority,
        has_replicas: bool,
        services: CurrentCopier,
    ) -> Result<(Self, impl Future<Output = ()> + use<>), Error> {
        let Loopback {
            listener,
            address,
            secret_path: path,
        } = Loopback::open(NAME, ca, has_replicas)?;
        let configuration = configuration::build(&format!("https://{address}{path}"), ca);
        let tls = ServerTls::new(ca, &[address.ip().into()])?;
        let webhook = Webhook {
            path,
            services,
            context,
            config,
        };
        let server = Proxy::new(Anyone, webhook).serve(listener, tls, std::future::pending());
        Ok((Self(Arc::new(configuration)), server))
    }

    /// Puts the configuration back if the tenant changes it.
    pub(crate) fn keep(&self, context: &Arc<Context>) -> Task {
        let desired = self.0.clone();
        MirrorController::start(context, &WEBHOOKS, |_| {
            move |key: &Key| (key.name == NAME).then(|| Value::clone(&desired))
        })
    }

    /// Removes the configuration that an earlier run left. With no server behind it, it refuses
    /// every Service.
    pub(crate) async fn uninstall(context: &Context) -> Result<(), kubeveil_controller::Error> {
        let api = context.virtual_cluster.api(&WEBHOOKS);
        if let Some(stale) = api.get(&Key::cluster(NAME)).await? {
            api.delete(&stale, None).await?;
        }
        Ok(())
    }

    /// Registers the webhook, and waits until the API server uses it.
    pub(crate) async fn install(
        &self,
        context: &Context,
    ) -> Result<(), kubeveil_controller::Error> {
        context
            .virtual_cluster
            .api(&WEBHOOKS)
            .apply(&self.0)
            .await?;
        Self::in_use(context).await;
        Ok(())
    }

    /// Waits until the API server has the configuration, and not that of the last run.
    pub(crate) async fn in_use(context: &Context) {
        let metadata = json!({"namespace": "default", "name": NAME, "labels": {PROBE: "true"}});
        let api = context.virtual_cluster.api(&SERVICES);
        let probe = json!({"metadata": metadata, "spec": {"clusterIP": "None"}});
        while !api
            .create_dry(&probe)
            .await
            .is_err_and(|refusal| refusal.to_string().contains(PROBE))
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
