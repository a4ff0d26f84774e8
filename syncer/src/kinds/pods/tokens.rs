//! Service-account tokens. Each pod's come from the virtual API, live in one host Secret, and are
//! renewed there.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kubeveil_controller::{Cache, Json, Key, Link, Next, Queue};
use serde_json::{Value, json};

use crate::{
    context::Context,
    engine::{self, Reconcile, SyncError, Task},
    kinds::common::follow_links,
    names::markers,
    resources::{PODS, SECRETS, SERVICE_ACCOUNTS, paths},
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

pub(super) fn start(context: &Arc<Context>) -> Task {
    let (queue, workers) = Queue::new();

    let host_pods = context.copies(&PODS);
    let names = context.names.clone();
    host_pods.link_by(move |pod| {
        let secret = names.token_secret(pod.annotation(markers::OBJECT_UID));
        let is_mounted = projected_sources(pod).any(|source| source.text("secret.name") == secret);
        if !is_mounted || names.origin(&PODS, pod).is_none() {
            return Vec::new();
        }
        vec![Link::new("tokens", names.on_host(secret))]
    });
    follow_links(&host_pods, "tokens", &queue);

    let secrets = context.copies(&SECRETS);
    secrets.on_change(move |change| {
        if !change.object.annotation(TOKENS_OF).is_empty() {
            queue.add(change.key.clone());
        }
    });

    let controller = Tokens {
        reporter: engine::Reporter::default(),
        pods: context.originals(&PODS),
        context: context.clone(),
        host_pods,
        secrets,
    };
    engine::task(workers, Arc::new(controller))
}

fn projected_sources(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items(paths::VOLUMES)
        .iter()
        .flat_map(|volume| volume.items("projected.sources"))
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
        let copy = self.host_pods.metadata(host_pod)?;
        let pod = self.pods.get(&self.context.names.origin(&PODS, &copy)?)?;
        (pod.uid() == copy.annotation(markers::OBJECT_UID)).then_some(pod)
    }

    /// Deletes a Secret of tokens that no pod mounts any more.
    async fn collect(&self, secret: Option<Value>) -> Result<Next, SyncError> {
        let Some(secret) = secret.filter(|secret| self.context.names.is_token_secret(secret))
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

    async fn issue(
        &self,
        key: &Key,
        pod: &Value,
        existing: Option<Value>,
    ) -> Result<Next, SyncError> {
        let now = Timestamp::now();
        let mut secret = existing.unwrap_or_else(|| self.empty_secret(key, pod));
        let accounts = self.context.virtual_cluster.api(&SERVICE_ACCOUNTS);
        let account = Key::new(pod.namespace(), pod.text(paths::SERVICE_ACCOUNT_NAME));

        let mut refresh_at = Timestamp::MAX;
        let projections =
            projected_sources(pod).filter_map(|source| source.get("serviceAccountToken"));
        for (index, projection) in projections.enumerate() {
            let request = token_request(pod, projection);
            let answer = accounts.post(&account, "token", &request).await?;
            secret["data"][format!("token-{index}")] =
                STANDARD.encode(answer.text("status.token")).into();
            refresh_at = refresh_at.min(refresh_time(&answer, now));
        }
        secret["metadata"]["annotations"][REFRESH_AT] =
            refresh_at.strftime("%FT%TZ").to_string().into();

        // This call passes no hook, because tokens are not for plugins to see.
        let secrets = self.context.host.api(&SECRETS).version_only();
        let saved = secrets.save(&secret).await?;
        self.secrets.catch_up(&saved).await;
        Ok(Next::Settled)
    }

    fn empty_secret(&self, key: &Key, pod: &Value) -> Value {
        let names = &self.context.names;
        let mut secret = self.context.owner.owned(key);
        secret["metadata"]["labels"] = json!({
            markers::MANAGED_BY: names.cluster,
            markers::NAMESPACE: pod.namespace(),
        });
        secret["metadata"]["annotations"] = json!({
            TOKENS_OF: names.host_key(&Key::of(pod)).name,
            markers::POD_UID: pod.uid(),
        });
        secret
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
                .finish(&self.context, &SECRETS, &key, None, outcome)
                .await;
        };

        if let Some(wait) = secret.as_ref().and_then(time_until_refresh) {
            return Next::After(wait.min(LONGEST_WAIT));
        }
        let Some(pod) = self.original(&host_pod) else {
            return Next::Settled;
        };
        let outcome = self.issue(&key, &pod, secret).await;
        self.reporter
            .finish(&self.context, &SECRETS, &key, Some(&pod), outcome)
            .await
    }
}

fn token_request(pod: &Value, projection: &Value) -> Value {
    let mut request = json!({"spec": {
        "expirationSeconds": projection["expirationSeconds"],
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()},
    }});
    if projection.has("audience") {
        request.push("spec.audiences", projection["audience"].clone());
    }
    request
}

/// A token is renewed after two thirds of its life. The last third is for the kubelet, which takes
/// a minute or so to notice.
fn refresh_time(issued: &Value, now: Timestamp) -> Timestamp {
    let expiry = issued
        .text("status.expirationTimestamp")
        .parse()
        .unwrap_or(now);
    let wait = (expiry.duration_since(now) * 2 / 3).unsigned_abs();
    now + wait.max(Duration::from_secs(10))
}

/// `None` if the Secret's tokens are due.
fn time_until_refresh(secret: &Value) -> Option<Duration> {
    let due: Timestamp = secret.annotation(REFRESH_AT).parse().ok()?;
    let wait = due.duration_since(Timestamp::now());
    wait.is_positive().then(|| wait.unsigned_abs())
}
