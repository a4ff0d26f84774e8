//! Asks the host whether it would admit a privileged pod. Nothing is stored.

use std::time::Duration;

use kubeveil_controller::Error as CallError;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{Error, Names, context::Cluster, resources::PODS};

/// A new namespace takes no pod until its default service account is there.
const ACCOUNT_LIMIT: Duration = Duration::from_secs(30);

enum Verdict {
    Admitted,
    ViolatesPodSecurity,
    /// By some policy, for a reason that may have nothing to do with privileges.
    Denied(CallError),
}

/// Fails unless the host is known to keep privileged pods out of the target namespace.
pub(crate) async fn refuse_privileged(host: &Cluster, names: &Names) -> Result<(), Error> {
    let namespace = names.host_namespace.clone();
    match ask(host, &namespace, true).await? {
        Verdict::Admitted => Err(Error::PrivilegedHost { namespace }),
        Verdict::ViolatesPodSecurity => Ok(()),
        // Two differently worded refusals prove nothing: of several policies, any one may answer
        // first.
        Verdict::Denied(cause) => match ask(host, &namespace, false).await? {
            Verdict::Admitted => Ok(()),
            _ => Err(Error::InconclusiveHost {
                namespace,
                cause: cause.into(),
            }),
        },
    }
}

async fn ask(host: &Cluster, namespace: &str, privileged: bool) -> Result<Verdict, Error> {
    let pod = probe(namespace, privileged);
    let deadline = Instant::now() + ACCOUNT_LIMIT;
    loop {
        let Err(error) = host.api(&PODS).create_dry(&pod).await else {
            return Ok(Verdict::Admitted);
        };
        let says = |words: &[&str]| {
            error.code().is_some() && words.iter().any(|word| error.to_string().contains(word))
        };
        if says(&[
            "denied the request",
            "denied request",
            "disallowed by cluster policy",
        ]) {
            return Ok(Verdict::Denied(error));
        }
        if says(&["violates PodSecurity"]) {
            return Ok(Verdict::ViolatesPodSecurity);
        }
        // The quota is the last to be asked, so every policy has let the pod pass.
        if says(&["exceeded quota", "failed quota"]) {
            return Ok(Verdict::Admitted);
        }
        if !says(&["error looking up service account"]) || Instant::now() > deadline {
            return Err(Error::failed(
                format!("check the Pod Security level of the host namespace {namespace}"),
                error,
            ));
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// But for `privileged`, as harmless as a pod can be, so that strict policies admit the twin.
fn probe(namespace: &str, privileged: bool) -> Value {
    let amounts = json!({"cpu": "100m", "memory": "64Mi"});
    json!({
        "metadata": {"namespace": namespace, "generateName": "privileged-probe-"},
        "spec": {"containers": [{
            "name": "probe",
            "image": "registry.k8s.io/pause:3.10",
            "securityContext": {
                "privileged": privileged,
                // The API server lets no privileged container switch this off.
                "allowPrivilegeEscalation": privileged,
                "runAsNonRoot": true,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "resources": {"requests": amounts, "limits": amounts},
        }]},
    })
}
