//! The two host Secrets: `NAME-certs` with the cluster's keys, and `vc-NAME` with the admin's kubeconfig.

use std::{path::Path, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_control_plane::Pki;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use crate::{
    Error, Names,
    context::{Anchor, Context, Side},
    error::Doing,
    resources::SECRETS,
};

const ADMIN_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

fn certs_key(names: &Names) -> Key {
    names.on_host(format!("{}-certs", names.cluster))
}

/// The Secret `NAME-certs`, as it is now.
pub(super) async fn certs(context: &Context) -> Result<Value, Error> {
    let key = certs_key(&context.names);
    let action = format!("read the host Secret {key}");
    context.host.api(&SECRETS).get(&key).await.doing(&action)?.ok_or("it is gone").doing(action)
}

pub(super) async fn store_certs(context: &Context, secret: &Value) -> Result<(), Error> {
    let stored = context.host.api(&SECRETS).replace(secret, "").await;
    stored.map(drop).doing(format!("update the host Secret {}", Key::of(secret)))
}

fn new_secret(key: &Key, anchor: &Anchor) -> Value {
    json!({"metadata": {"namespace": key.namespace, "name": key.name, "ownerReferences": anchor.owner_references()}})
}

/// The keys in the Secret. Without one, it is made from the `local` keys or new ones.
pub(super) async fn keys(
    host: &Side,
    names: &Names,
    anchor: &Anchor,
    local: Option<Pki>,
) -> Result<Pki, Error> {
    let (api, key) = (host.api(&SECRETS), certs_key(names));
    if let Some(secret) = api.get(&key).await.doing(format!("read the host Secret {key}"))? {
        let text =
            |value: &str| String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into_owned();
        let pems = secret.entries("data").map(|(name, value)| (name.to_owned(), text(value))).collect();
        return Pki::from_pems(&pems).doing(format!("use the host Secret {key}"));
    }
    let pki = local.map_or_else(Pki::generate, Ok)?;
    let mut secret = new_secret(&key, anchor);
    secret["stringData"] = json!(pki.to_pems());
    api.create(&secret).await.doing(format!("make the host Secret {key}"))?;
    Ok(pki)
}

/// Issues a new admin certificate, and writes its kubeconfig to the Secret and to `file`.
pub(super) async fn export_kubeconfig(
    context: &Context,
    pki: &Pki,
    port: u16,
    file: &Path,
) -> Result<(), Error> {
    let (options, name) = (&context.options, &context.names.cluster);
    let server = match &options.out_kube_config_server {
        Some(server) => server.url.clone(),
        None if options.listen.ip().is_unspecified() => format!("https://localhost:{port}"),
        None => format!("https://{}", std::net::SocketAddr::new(options.listen.ip(), port)),
    };
    let config = kubeveil_control_plane::kubeconfig(
        name,
        &server,
        &pki.ca().certificate_pem(),
        &pki.issue_admin(ADMIN_LIFETIME)?,
    );
    kubeveil_certs::write_private(file, &config)?;

    let (api, key) = (context.host.api(&SECRETS), context.names.on_host(format!("vc-{name}")));
    let action = format!("write the host Secret {key}");
    let mut secret = api.get(&key).await.doing(&action)?.unwrap_or_else(|| new_secret(&key, &context.anchor));
    secret.set("data.config", STANDARD.encode(config));
    let stored =
        if secret.has("metadata.uid") { api.replace(&secret, "").await } else { api.create(&secret).await };
    stored.map(drop).doing(action)
}
