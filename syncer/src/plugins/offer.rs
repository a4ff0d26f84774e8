//! What `GetContext` gives out.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::Config;
use kubeveil_controller::Json;
use kubeveil_plugin::protocol;
use serde_json::json;
use tokio::sync::watch;

use super::Plugins;
use crate::{Error, Options, credentials::Keys, error::Doing};

const ADMIN_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Offer {
    /// All but the proxy's kubeconfig.
    context: protocol::Context,
    name: String,
    proxy_url: String,
    keys: watch::Receiver<Arc<Keys>>,
}

impl Plugins {
    /// Lets plugins have their context. `port` is the proxy's.
    pub(crate) fn offer(
        &self,
        options: &Options,
        keys: watch::Receiver<Arc<Keys>>,
        port: u16,
        virtual_server: &Config,
        host: &Config,
    ) -> Result<(), Error> {
        let name = &options.name;
        let namespace = &options.target_namespace;
        let context = protocol::Context {
            virtual_kubeconfig: kubeconfig(virtual_server)?,
            host_kubeconfig: kubeconfig(host)?,
            proxy_kubeconfig: String::new(),
            target_namespace: namespace.clone(),
            current_namespace: host.default_namespace.clone(),
            options: json!({"name": name, "serviceName": name, "targetNamespace": namespace})
                .to_string(),
        };

        let offer = Offer {
            context,
            name: name.clone(),
            proxy_url: options.local_url(port),
            keys,
        };
        self.0.offer.send_replace(Some(Arc::new(offer)));
        Ok(())
    }
}

impl Offer {
    /// Each call gets a new certificate, so a plugin that starts late gets no expired one.
    pub(super) fn context(&self) -> Result<protocol::Context, Error> {
        let keys = self.keys.borrow().clone();
        let ca = keys.cas().server_trust_pem();
        let admin = keys.issue_master("kubeveil-plugin", ADMIN_LIFETIME)?;
        let proxy_kubeconfig =
            kubeveil_control_plane::kubeconfig(&self.name, &self.proxy_url, Some(&ca), &admin);
        Ok(protocol::Context {
            proxy_kubeconfig,
            ..self.context.clone()
        })
    }
}

/// A kubeconfig for this one cluster and user. A token file stays a path, so that a sidecar sees it
/// rotate.
fn kubeconfig(config: &Config) -> Result<String, Error> {
    let server = config.cluster_url.to_string();
    let mut cluster = json!({"server": server.trim_end_matches('/')});
    let authorities = config
        .root_cert
        .as_ref()
        .map(|all| all.iter().map(|der| pem(der)).collect::<String>());
    cluster.set(
        "certificate-authority-data",
        authorities.map(|pems| STANDARD.encode(pems)),
    );
    cluster.set(
        "insecure-skip-tls-verify",
        config.accept_invalid_certs.then_some(true),
    );
    cluster.set("tls-server-name", config.tls_server_name.clone());
    cluster.set(
        "proxy-url",
        config.proxy_url.as_ref().map(ToString::to_string),
    );

    let user = serde_json::to_value(&config.auth_info).doing("write a kubeconfig for plugins")?;
    let context =
        json!({"cluster": "default", "user": "default", "namespace": config.default_namespace});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": context}],
    });
    Ok(kubeconfig.to_string())
}

fn pem(der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| STANDARD.encode(chunk) + "\n")
        .collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
