//! Writes a kubeconfig.

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::Credential;
use serde_json::json;

/// The text of a self-contained kubeconfig, whose one cluster, user and context are all called
/// `name`.
///
/// Without `ca_pem`, it trusts the system's CAs.
pub fn kubeconfig(name: &str, server: &str, ca_pem: Option<&str>, client: &Credential) -> String {
    // A JSON string is a YAML scalar, whatever it holds.
    let name = json!(name);
    let server = json!(server);
    let certificate = STANDARD.encode(client.certificate_pem());
    let key = STANDARD.encode(client.key_pem());
    let ca =
        ca_pem.map(|pem| format!("\n    certificate-authority-data: {}", STANDARD.encode(pem)));
    let ca = ca.unwrap_or_default();
    format!(
        "\
apiVersion: v1
kind: Config
current-context: {name}
clusters:
- name: {name}
  cluster:
    server: {server}{ca}
users:
- name: {name}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
contexts:
- name: {name}
  context:
    cluster: {name}
    user: {name}
"
    )
}
