//! A tenant that one test has to itself.

use crate::{Client, Gateway, Value, Webhook, eventually, json, leak};

const TENANTS: &str = "/apis/kubeveil.dev/v1alpha1/tenants";

/// A new tenant with a random name. Each of its clients fails the test when it is shown a host
/// name.
///
/// It stays until its host ends, because deleting namespaces is slow.
#[derive(Debug)]
pub struct Tenant<'g> {
    /// Its name.
    pub name: String,
    /// Its admin, through the gateway.
    pub admin: Client,
    /// The host's admin, straight at the host.
    pub host: Client,
    gateway: &'g Gateway,
}

impl Tenant<'static> {
    /// A tenant of [`Gateway::shared`].
    #[track_caller]
    pub fn create() -> Self {
        Self::with_spec(json!({}))
    }

    /// A tenant of [`Gateway::shared`] with this `spec`.
    #[track_caller]
    pub fn with_spec(spec: Value) -> Self {
        Tenant::on(Gateway::shared(), spec)
    }
}

impl<'g> Tenant<'g> {
    /// A tenant with this `spec`, whose clients talk to `gateway`.
    #[track_caller]
    pub fn on(gateway: &'g Gateway, spec: Value) -> Self {
        let name = leak::new_tenant_name();
        let host = gateway.host().admin.clone();
        let object = json!({
            "apiVersion": "kubeveil.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": name}, "spec": spec,
        });
        host.post(TENANTS, &object).ok();
        wait_until_ready(&host, &name);
        let admin = client(gateway, &name, "");
        // Another replica may have been the one that made it ready.
        admin.wait_for_namespace("default");
        admin.wait_for_namespace("kube-system");
        Self {
            name,
            admin,
            host,
            gateway,
        }
    }

    /// The gateway that its clients talk to.
    pub fn gateway(&self) -> &'g Gateway {
        self.gateway
    }

    /// Applies a merge patch to its `spec`, and waits until that is in force.
    #[track_caller]
    pub fn patch_spec(&self, patch: Value) {
        self.host
            .patch(&format!("{TENANTS}/{}", self.name), &json!({"spec": patch}))
            .ok();
        wait_until_ready(&self.host, &self.name);
    }

    /// A user with a certificate from `kubeveil kubeconfig`.
    #[track_caller]
    pub fn user(&self, name: &str, groups: &[&str]) -> Client {
        let groups: String = groups
            .iter()
            .map(|group| format!(" --group {group}"))
            .collect();
        client(self.gateway, &self.name, &format!("--user {name}{groups}"))
    }

    /// A service account, made unless it exists, with its token at the gateway.
    #[track_caller]
    pub fn service_account(&self, namespace: &str, name: &str) -> Client {
        self.admin
            .with_token(&self.admin.service_account_token(namespace, name))
    }

    /// The host's name for one of its namespaces.
    pub fn host_namespace(&self, namespace: &str) -> String {
        format!("{}--{namespace}", self.name)
    }

    /// The host's name for one of its users or groups.
    pub fn host_subject(&self, subject: &str) -> String {
        format!("kubeveil:{}:{subject}", self.name)
    }

    /// The host's name for one of its own API groups.
    pub fn host_group(&self, group: &str) -> String {
        format!("zz.{}--{group}", self.name)
    }

    /// Puts a Service and a ready pod before a webhook. No kubelet runs, so the host's admin says that
    /// the pod is at 127.0.0.1.
    #[track_caller]
    pub fn run_webhook(&self, webhook: &Webhook) {
        let labels = json!({"app": Webhook::SERVICE});
        let ports = json!([{"name": "https", "containerPort": webhook.port()}]);
        let pod = json!({
            "metadata": {"name": "hook", "labels": labels},
            "spec": {"containers": [{"name": "hook", "image": "none", "ports": ports}]},
        });
        self.admin
            .post("/api/v1/namespaces/default/pods", &pod)
            .ok();
        let status = json!({"status": {
            "phase": "Running",
            "podIP": "127.0.0.1",
            "conditions": [{"type": "Ready", "status": "True"}],
        }});
        self.host
            .patch(
                &self.host_path("/api/v1/namespaces/default/pods/hook/status"),
                &status,
            )
            .ok();
        let service = json!({
            "metadata": {"name": Webhook::SERVICE},
            "spec": {"selector": labels, "ports": [{"port": 443, "targetPort": "https"}]},
        });
        self.admin
            .post("/api/v1/namespaces/default/services", &service)
            .ok();
    }

    /// The host's path for a path with `/namespaces/NAME` in it.
    pub fn host_path(&self, path: &str) -> String {
        path.replacen("/namespaces/", &format!("/namespaces/{}--", self.name), 1)
    }

    /// What the host has stored for the object or list that the tenant knows by `path`.
    #[track_caller]
    pub fn stored(&self, path: &str) -> Value {
        self.host.get(&self.host_path(path)).ok()
    }
}

impl Drop for Tenant<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.gateway.print_log_tail(&self.name);
        }
    }
}

#[track_caller]
fn client(gateway: &Gateway, tenant: &str, flags: &str) -> Client {
    let kubeconfig = gateway
        .kubeveil(&format!(
            "kubeconfig {tenant} --server {} {flags}",
            gateway.url()
        ))
        .ok();
    Client::from_kubeconfig(&kubeconfig).checked()
}

#[track_caller]
fn wait_until_ready(host: &Client, name: &str) {
    eventually("the tenant to be ready", || {
        let tenant = host.get(&format!("{TENANTS}/{name}")).ok();
        let is_ready = tenant["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|condition| {
                condition["type"] == "Ready"
                    && condition["status"] == "True"
                    && condition["observedGeneration"] == tenant["metadata"]["generation"]
            });
        if is_ready {
            Ok(())
        } else {
            Err(tenant["status"].to_string())
        }
    });
}
