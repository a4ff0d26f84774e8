//! Gives a virtual Service the host's addresses and ports before it is stored, and refuses what the
//! guards would.
//!
//! The virtual API server calls this webhook on loopback. Unlike a rewrite in the proxy, that comes
//! after authorization, and sees one plain object whether the client sent protobuf, a patch or a
//! server-side apply.
//!
//! Every replica serves the webhook, and the leader registers it.

mod early;
mod hook;
mod listener;

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_controller::{Key, Resource};
use kubeveil_proxy::Proxy;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::hook::{Anyone, Hook};
use crate::{
    Error,
    config::Config,
    context::Context,
    engine::{Copier, Mirror, Task},
    error::Doing,
    kinds::{Services, placement},
    names::markers,
    resources::SERVICES,
};

const NAME: &str = "kubeveil-services";
const WEBHOOKS: Resource = Resource::cluster(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
/// The webhook refuses a Service that has this label with these words, which no later admission can
/// hide.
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
        let (listener, path) = if has_replicas {
            listener::shared(ca)?
        } else {
            listener::private()?
        };
        let address = listener.local_addr().doing("listen")?;
        let configuration = configuration(&format!("https://{address}{path}"), ca);
        let tls = ServerTls::new(ca, &[address.ip().into()])?;
        let server = Proxy::new(
            Anyone,
            Hook {
                path,
                services,
                context,
                config,
            },
        )
        .serve(listener, tls, std::future::pending());
        Ok((Self(Arc::new(configuration)), server))
    }

    /// Puts the configuration back if the tenant changes it.
    pub(crate) fn keep(&self, context: &Arc<Context>) -> Task {
        let desired = self.0.clone();
        Mirror::start(context, &WEBHOOKS, |_| {
            move |key: &Key| (key.name == NAME).then(|| Value::clone(&desired))
        })
    }

    /// Removes the configuration that an earlier run left. With no server behind it, it refuses
    /// every Service.
    pub(crate) async fn uninstall(context: &Context) -> Result<(), kubeveil_controller::Error> {
        let api = context.inner.api(&WEBHOOKS);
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
        context.inner.api(&WEBHOOKS).apply(&self.0).await?;
        Self::in_use(context).await;
        Ok(())
    }

    /// Waits until the API server has the configuration, and not that of the last run.
    pub(crate) async fn in_use(context: &Context) {
        let metadata = json!({"namespace": "default", "name": NAME, "labels": {PROBE: "true"}});
        let api = context.inner.api(&SERVICES);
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

fn configuration(url: &str, ca: &CertificateAuthority) -> Value {
    let rule = |group: &str, resources: &[&str], operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations, "scope": "*"});
    let writes = ["CREATE", "UPDATE"];
    let not_the_api = json!({
        "name": "not-the-api",
        "expression": "!has(request.name) || request.name != 'kubernetes' || request.namespace != 'default'",
    });
    let not_derived = json!({
        "name": "not-derived",
        "expression": "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:endpoint')",
    });
    let not_from_the_host = json!({
        "name": "not-from-the-host",
        "expression": format!("object.?target.?fieldPath.orValue('') != '{}'", placement::CHOSEN_BY_HOST),
    });

    let mut guards = webhook("guards.kubeveil.dev", &format!("{url}{EARLY}"), ca);
    guards["rules"] = json!([
        rule(
            "",
            &["bindings", "persistentvolumeclaims", "pods", "pods/binding"],
            &["CREATE"]
        ),
        rule("", &["endpoints", "services"], &writes),
        rule("apps", &["daemonsets"], &writes),
        rule("discovery.k8s.io", &["endpointslices"], &writes),
        rule("networking.k8s.io", &["ingresses"], &writes),
    ]);
    guards["matchConditions"] = json!([not_the_api, not_derived, not_from_the_host]);
    guards["failurePolicy"] = "Ignore".into();

    let mut services = webhook("services.kubeveil.dev", url, ca);
    services["rules"] = json!([rule("", &["services"], &writes)]);
    services["matchConditions"] = json!([not_the_api]);
    json!({
        "apiVersion": WEBHOOKS.api_version,
        "kind": WEBHOOKS.kind,
        "metadata": {"name": NAME, "labels": {markers::MIRROR: "true"}},
        "webhooks": [guards, services],
    })
}

/// With every default spelled out, so that it equals what is stored.
fn webhook(name: &str, url: &str, ca: &CertificateAuthority) -> Value {
    json!({
        "name": name,
        "clientConfig": {"url": url, "caBundle": STANDARD.encode(ca.certificate_pem())},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "reinvocationPolicy": "Never",
        "namespaceSelector": {},
        "objectSelector": {},
        "timeoutSeconds": 30,
    })
}
