//! Service-account tokens. Each pod's come from the virtual API, live in one host Secret, and are
//! renewed there.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kubeveil_controller::{Cache, Json, Key, Link, Next, Queue};
use serde_json::{Value, json};

use crate::{
    Names,
    context::Context,
    engine::{self, Fault, Reconcile, Task},
    kinds::references::follow_links,
    names::markers,
    resources::{PODS, SECRETS, SERVICE_ACCOUNTS},
};

/// On a token Secret: the host name of its pod.
const TOKENS_OF: &str = "kubeveil.dev/tokens-of";
const REFRESH_AT: &str = "kubeveil.dev/refresh-at";
/// Timers stand still while a machine sleeps, so a long wait is cut into pieces.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Replaces each token projection with a key of the Secret. The keys count the projections, in
/// order.
pub(super) fn mount(secret: &str, spec: &mut Value) {
    let sources = spec
        .items_mut("volumes")
        .iter_mut()
        .flat_map(|volume| volume.items_mut("projected.sources"));
    for (index, source) in sources
        .filter(|source| source.has("serviceAccountToken"))
        .enumerate()
    {
        let item =
            json!({"key": format!("token-{index}"), "path": source.at("serviceAccountToken.path")});
        *source = json!({"secret": {"name": secret, "items": [item]}});
    }
}

pub(crate) fn is_token_secret(names: &Names, secret: &Value) -> bool {
    names.token_secret(secret.annotation(markers::POD_UID)) == secret.text("metadata.name")
}

pub(crate) fn start(context: &Arc<Context>) -> Task {
    let (queue, workers) = Queue::new();
    let host_pods = context.copies(&PODS);
    let secrets = context.copies(&SECRETS);
    let names = context.names.clone();
    host_pods.link_by(move |pod| {
        let secret = names.token_secret(pod.annotation(markers::OBJECT_UID));
        let mut sources = pod
            .items("spec.volumes")
            .iter()
            .flat_map(|volume| volume.items("projected.sources"));
        let is_mounted = sources.any(|source| source.text("secret.name") == secret)
            && names.origin(&PODS, pod).is_some();
        is_mounted
            .then(|| Link::new("tokens", names.on_host(secret)))
            .into_iter()
            .collect()
    });
    follow_links(&host_pods, "tokens", &queue);
    secrets.on_change(move |change| {
        if !change.object.annotation(TOKENS_OF).is_empty() {
            queue.add(change.key.clone());
        }
    });
    engine::task(
        workers,
        Arc::new(Tokens {
            reporter: engine::Reporter::default(),
            pods: context.originals(&PODS),
            context: context.clone(),
            host_pods,
            secrets,
        }),
    )
}

struct Tokens {
    reporter: engine::Reporter,
    context: Arc<Context>,
    pods: Arc<Cache>,
    host_pods: Arc<Cache>,
    secrets: Arc<Cache>,
}

impl Tokens {
    /// The virtual pod that a host pod runs, unless it is gone.
    fn original(&self, host_pod: &Key) -> Option<Value> {
        let copy = self.host_pods.get(host_pod)?;
        let pod = self.pods.get(&self.context.names.origin(&PODS, &copy)?)?;
        (pod.text("metadata.uid") == copy.annotation(markers::OBJECT_UID)).then_some(pod)
    }

    async fn collect(&self, secret: Option<Value>) -> Result<Next, Fault> {
        let Some(secret) = secret.filter(|secret| is_token_secret(&self.context.names, secret))
        else {
            return Ok(Next::Settled);
        };
        if let Some(deleted) = self
            .context
            .host
            .api(&SECRETS)
            .delete(&secret, None)
            .await?
        {
            self.secrets.catch_up(&deleted).await;
        }
        Ok(Next::Settled)
    }

    async fn issue(&self, key: &Key, pod: &Value, existing: Option<Value>) -> Result<Next, Fault> {
        let names = &self.context.names;
        let now = Timestamp::now();
        let mut secret = existing.unwrap_or_else(|| {
            json!({"metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": {markers::MANAGED_BY: names.cluster, markers::NAMESPACE: pod.at("metadata.namespace")},
                "annotations": {TOKENS_OF: names.host_key(&Key::of(pod)).name, markers::POD_UID: pod.at("metadata.uid")},
                "ownerReferences": self.context.anchor.owner_references(),
            }})
        });
        let account = Key::new(
            pod.text("metadata.namespace"),
            pod.text("spec.serviceAccountName"),
        );
        let sources = pod
            .items("spec.volumes")
            .iter()
            .flat_map(|volume| volume.items("projected.sources"));
        let mut refresh_at = Timestamp::MAX;
        for (index, wanted) in sources
            .filter_map(|source| source.get("serviceAccountToken"))
            .enumerate()
        {
            let answer = self
                .context
                .inner
                .api(&SERVICE_ACCOUNTS)
                .post(&account, "token", &token_request(pod, wanted))
                .await?;
            secret["data"][format!("token-{index}")] =
                STANDARD.encode(answer.text("status.token")).into();
            // The last third is for the kubelet, which takes a minute or so to notice.
            let expiry: Timestamp = answer
                .text("status.expirationTimestamp")
                .parse()
                .unwrap_or(now);
            refresh_at = refresh_at.min(
                now + (expiry.duration_since(now) * 2 / 3)
                    .unsigned_abs()
                    .max(Duration::from_secs(10)),
            );
        }
        secret["metadata"]["annotations"][REFRESH_AT] =
            refresh_at.strftime("%FT%TZ").to_string().into();
        // Past the hooks: tokens are not for plugins to see.
        self.secrets
            .catch_up(&self.context.host.api(&SECRETS).save(&secret).await?)
            .await;
        Ok(Next::Settled)
    }
}

impl Reconcile for Tokens {
    async fn reconcile(&self, key: Key) -> Next {
        let secret = self.secrets.get(&key);
        let Some(host_pod) = self
            .host_pods
            .first_linking(&Link::new("tokens", key.clone()))
        else {
            let outcome = self.collect(secret).await;
            return self
                .reporter
                .settle(&self.context, &SECRETS, &key, None, outcome)
                .await;
        };
        let due = secret
            .as_ref()
            .and_then(|secret| secret.annotation(REFRESH_AT).parse::<Timestamp>().ok());
        if let Some(wait) = due
            .map(|due| due.duration_since(Timestamp::now()))
            .filter(|wait| wait.is_positive())
        {
            return Next::After(wait.unsigned_abs().min(LONGEST_WAIT));
        }
        let Some(pod) = self.original(&host_pod) else {
            return Next::Settled;
        };
        let outcome = self.issue(&key, &pod, secret).await;
        self.reporter
            .settle(&self.context, &SECRETS, &key, Some(&pod), outcome)
            .await
    }
}

fn token_request(pod: &Value, projection: &Value) -> Value {
    let mut request = json!({"spec": {
        "expirationSeconds": projection["expirationSeconds"],
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.at("metadata.name"), "uid": pod.at("metadata.uid")},
    }});
    if projection.has("audience") {
        request.push("spec.audiences", projection["audience"].clone());
    }
    request
}
