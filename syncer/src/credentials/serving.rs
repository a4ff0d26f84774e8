//! What the listener shows to clients, and which clients' certificates it accepts.

use kubeveil_certs::{San, Serving, TrustBundle};
use kubeveil_controller::Key;
use kubeveil_program::keys::service_names;
use serde_json::Value;

use super::Keys;
use crate::context::Context;

/// The users' CAs, and that of the front proxy.
pub(super) fn client_cas(keys: &Keys) -> TrustBundle {
    let mut cas = keys.cas().trusted().clone();
    cas.extend(&keys.pki.front_proxy_ca().trust_bundle());
    cas
}

/// A certificate for every name by which users, host pods and virtual pods know this API.
pub(super) fn serving(context: &Context, keys: &Keys, service: &Value) -> Serving {
    let Context { names, options, .. } = context;
    let inside = service_names(&Key::new("default", "kubernetes"), &Value::Null);
    let on_host = service_names(&names.on_host(&names.cluster), service);
    let mut sans: Vec<San> = inside
        .iter()
        .chain(&on_host)
        .filter_map(|name| name.parse().ok())
        .collect();

    for list in &options.tls_san {
        sans.extend_from_slice(&list.0);
    }
    let further = options
        .export
        .out_kube_config_secret
        .iter()
        .map(|secret| &secret.server);
    for server in further.chain([&options.out_kube_config_server]).flatten() {
        sans.push(server.host.clone());
    }
    if !options.listen.ip().is_unspecified() {
        sans.push(options.listen.ip().into());
    }

    let ca = keys.cas().serving().clone();
    Serving::issued(ca, sans, options.certificates.tls_lifetime)
}
