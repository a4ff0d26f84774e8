//! The flags that say where else the admin's kubeconfig goes.

use kubeveil_plugin::BoxError;
use kubeveil_program::dns_names;

use super::{ServerUrl, dns_label, server_url};

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct ExportOptions {
    /// The context's name in the admin's kubeconfig [default: the virtual cluster's]
    #[arg(long, env = "KUBEVEIL_KUBE_CONFIG_CONTEXT_NAME", value_name = "NAME")]
    pub(crate) kube_config_context_name: Option<String>,
    /// A further host Secret for the admin's kubeconfig, with any of namespace=, server= and
    /// context= after commas; repeats
    #[arg(long, env = "KUBEVEIL_OUT_KUBE_CONFIG_SECRET", value_name = "NAME[,KEY=VALUE]", value_parser = secret)]
    pub(crate) out_kube_config_secret: Vec<ExportedSecret>,
}

/// What is not given is as in the Secret `vc-NAME`.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExportedSecret {
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) server: Option<ServerUrl>,
    pub(crate) context: Option<String>,
}

fn secret(text: &str) -> Result<ExportedSecret, BoxError> {
    const HINT: &str = "write it like vc1-kubeconfig,namespace=argocd,server=https://vc1.team-a";
    let mut parts = text.split(',').map(str::trim);
    let name = parts
        .next()
        .filter(|name| dns_names::is_subdomain(name))
        .ok_or(HINT)?;
    let mut secret = ExportedSecret {
        name: name.into(),
        ..ExportedSecret::default()
    };
    for part in parts {
        match part.split_once('=').ok_or(HINT)? {
            ("namespace", namespace) => secret.namespace = Some(dns_label(namespace)?),
            ("server", url) => secret.server = Some(server_url(url)?),
            ("context", context) => secret.context = Some(context.into()),
            _ => return Err(HINT.into()),
        }
    }
    Ok(secret)
}
