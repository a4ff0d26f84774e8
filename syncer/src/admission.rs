//! Gives a virtual Service the host's addresses and ports before it is stored.
//!
//! The virtual API server calls this webhook on loopback. Unlike a rewrite in the proxy, that comes after
//! authorization, and sees one plain object whether the client sent protobuf, a patch or a server-side apply.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use kubeveil_certs::{CertificateAuthority, ServerTls};
use kubeveil_controller::{Json, Key, Resource};
use kubeveil_proxy::{Authenticator, Body, Call, Credentials, Proxy, Response, Router, Status};
use kubeveil_translate::Target;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{
    Error,
    context::Context,
    engine::{Copier, Fault, Mirror, Task},
    error::Doing,
    kinds::{Services, allocated_fields, lacks_allocation},
    names::markers,
    resources::SERVICES,
};

const NAME: &str = "kubeveil-services";
const WEBHOOKS: Resource = Resource::cluster(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);

/// The webhook, bound to its port.
pub(crate) struct Admission {
    context: Arc<Context>,
    configuration: Value,
    was_called: Arc<AtomicBool>,
}

impl Admission {
    /// Also returns the server, and the task that puts the configuration back if the tenant changes it.
    pub(crate) async fn new(
        context: &Arc<Context>,
        services: &Arc<Copier<Services>>,
        ca: &CertificateAuthority,
    ) -> Result<(Self, [Task; 2]), Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing("listen on loopback")?;
        // Other users of this machine can reach the port, but cannot read the configuration.
        let path = format!("/{}", random_word(32).doing("make a secret path")?);
        let configuration =
            configuration(&format!("https://{}{path}", listener.local_addr().doing("listen")?), ca);
        let was_called = Arc::new(AtomicBool::new(false));

        let hook = Proxy::new(
            Anyone,
            Hook { path, services: Arc::downgrade(services), was_called: was_called.clone() },
        );
        let tls = ServerTls::new(ca, &[])?;
        let server = Task::new(async move {
            hook.serve(listener, tls, std::future::pending()).await;
            std::future::pending().await
        });
        let desired = configuration.clone();
        let keeper = Mirror::start(context, &WEBHOOKS, |_| {
            move |key: &Key| (key.name == NAME).then(|| desired.clone())
        });
        Ok((Self { context: context.clone(), configuration, was_called }, [server, keeper]))
    }

    /// Removes the configuration that an earlier run left. With no server behind it, it refuses every Service.
    pub(crate) async fn uninstall(context: &Context) -> Result<(), kubeveil_controller::Error> {
        let api = context.inner.api(&WEBHOOKS);
        if let Some(stale) = api.get(&Key::cluster(NAME)).await? {
            api.delete(&stale, None).await?;
        }
        Ok(())
    }

    /// Registers the webhook, and waits until the API server uses it.
    pub(crate) async fn install(&self) -> Result<(), kubeveil_controller::Error> {
        self.context.inner.api(&WEBHOOKS).apply(&self.configuration).await?;
        let probe =
            json!({"metadata": {"namespace": "default", "name": NAME}, "spec": {"clusterIP": "None"}});
        while !self.was_called.load(Ordering::Relaxed) {
            // It fails while the API server still has the address of the last run.
            let _ = self.context.inner.api(&SERVICES).create_dry(&probe).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

/// With every default spelled out, so that it equals what is stored.
fn configuration(url: &str, ca: &CertificateAuthority) -> Value {
    json!({
        "apiVersion": WEBHOOKS.api_version,
        "kind": WEBHOOKS.kind,
        "metadata": {"name": NAME, "labels": {markers::MIRROR: "true"}},
        "webhooks": [{
            "name": "services.kubeveil.dev",
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(ca.certificate_pem())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE", "UPDATE"], "scope": "*"}],
            "matchConditions": [{"name": "not-the-api", "expression": "!has(request.name) || request.name != 'kubernetes' || request.namespace != 'default'"}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Fail",
            "matchPolicy": "Equivalent",
            "reinvocationPolicy": "Never",
            "namespaceSelector": {},
            "objectSelector": {},
            "timeoutSeconds": 30,
        }],
    })
}

struct Anyone;

impl Authenticator for Anyone {
    type Caller = ();

    async fn authenticate(&self, _: &Credentials<'_>) -> Result<(), Status> {
        Ok(())
    }
}

struct Hook {
    path: String,
    /// A connection may outlast the module, and must make no copy after its cleanup.
    services: Weak<Copier<Services>>,
    was_called: Arc<AtomicBool>,
}

impl Router<()> for Hook {
    async fn route(&self, (): (), call: Call) -> Result<Response, Status> {
        if !matches!(&call.request.target, Target::Other(path) if *path == self.path) {
            return Err(Status::forbidden("this port is for the virtual API server"));
        }
        self.was_called.store(true, Ordering::Relaxed);
        let review: Value =
            serde_json::from_slice(call.body()).map_err(|error| Status::bad_request(error.to_string()))?;
        let mut response = match self.patch(&review["request"]).await {
            Ok(patch) if patch.is_empty() => json!({"allowed": true}),
            Ok(patch) => {
                json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(json!(patch).to_string())})
            }
            Err(fault) => {
                let code = if let Fault::Call(error) = &fault { error.code().unwrap_or(503) } else { 409 };
                json!({"allowed": false, "status": {"code": code, "message": format!("on the host cluster: {fault}")}})
            }
        };
        response["uid"] = review.at("request.uid").clone();
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Ok(Body::json_response(StatusCode::OK, &review))
    }
}

impl Hook {
    async fn patch(&self, request: &Value) -> Result<Vec<Value>, Fault> {
        let (mut service, is_new) = (request["object"].clone(), request["operation"] == "CREATE");
        if request["dryRun"] == true || !(is_new || lacks_allocation(&service)) {
            return Ok(Vec::new());
        }
        let add = |path: &str, value: &Value| json!({"op": "add", "path": path, "value": value});
        let mut patch = Vec::new();
        // The API server would pick the name only after admission.
        if service.text("metadata.name").is_empty() {
            let Some(stem) = service.at("metadata.generateName").as_str() else { return Ok(patch) };
            let name =
                stem[..stem.floor_char_boundary(58)].to_owned() + &random_word(5).map_err(Fault::Unfit)?;
            service.set("metadata.name", name);
            patch.push(add("/metadata/name", service.at("metadata.name")));
        }
        service.set("metadata.namespace", request.text("namespace"));
        if is_new {
            // The API server discards a UID that the client sent, as in a restore from a backup.
            service.remove("metadata.uid");
        }
        let Some(services) = self.services.upgrade() else { return Ok(patch) };
        if let Some(copy) = services.anticipate(&service, is_new).await? {
            patch.extend(allocated_fields(&copy).map(|(path, value)| add(&path, value)));
        }
        Ok(patch)
    }
}

/// In the alphabet of Kubernetes' generated names, which spells no words.
fn random_word(length: usize) -> Result<String, String> {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut bytes = vec![0; length];
    kubeveil_certs::crypto_provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| "there are no random numbers")?;
    Ok(bytes.into_iter().map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect())
}
