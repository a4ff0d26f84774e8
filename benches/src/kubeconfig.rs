//! An endpoint from a kubeconfig, and a kubeconfig for an endpoint.

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::Kubeconfig;
use kubeveil_certs::Credential;
use serde_json::{Value, json};

use crate::{Endpoint, Login};

impl Endpoint {
    /// The server and the user of the current context.
    pub fn from_kubeconfig(kubeconfig: &Kubeconfig) -> Result<Self> {
        let all = serde_json::to_value(kubeconfig)?;
        let named = |sort: &str, name: &Value| {
            let found = all[format!("{sort}s")]
                .as_array()
                .into_iter()
                .flatten()
                .find(|one| one["name"] == *name);
            found
                .map(|one| &one[sort])
                .with_context(|| format!("the kubeconfig has no {sort} {name}"))
        };
        let context = named("context", &all["current-context"])?;
        let cluster = named("cluster", &context["cluster"])?;
        let user = named("user", &context["user"])?;
        let login = match (
            pem(user, "client-certificate")?,
            pem(user, "client-key")?,
            user["token"].as_str(),
        ) {
            (Some(chain), Some(key), _) => Login::Certificate(Credential::from_pem(chain, key)?),
            (_, _, Some(token)) => Login::Token(token.to_owned()),
            _ => bail!(
                "the kubeconfig's user needs a client certificate or a token, since nginx runs no plugins"
            ),
        };
        let ca_pem =
            pem(cluster, "certificate-authority")?.context("the kubeconfig names no authority")?;
        Self::new(
            cluster["server"].as_str().unwrap_or_default(),
            ca_pem,
            login,
        )
    }

    /// The text of a self-contained kubeconfig.
    pub fn to_kubeconfig(&self) -> String {
        let user = match &self.login {
            Login::Token(token) => json!({"token": token}),
            Login::Certificate(own) => json!({
                "client-certificate-data": STANDARD.encode(own.certificate_pem()),
                "client-key-data": STANDARD.encode(own.key_pem()),
            }),
        };
        let cluster = json!({
            "server": format!("https://{}", self.authority()),
            "certificate-authority-data": STANDARD.encode(&self.ca_pem),
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "only",
            "clusters": [{"name": "only", "cluster": cluster}],
            "users": [{"name": "only", "user": user}],
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        });
        kubeconfig.to_string()
    }
}

/// What `KEY-data` holds, or else the file that `KEY` names.
fn pem(section: &Value, key: &str) -> Result<Option<String>> {
    if let Some(data) = section[format!("{key}-data")].as_str() {
        let decoded = STANDARD
            .decode(data.trim())
            .with_context(|| format!("{key}-data is not base64"))?;
        return Ok(Some(String::from_utf8(decoded)?));
    }
    let read = |path| std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"));
    section[key].as_str().map(read).transpose()
}
