//! Finding the host cluster.

mod http_proxy;

use std::error::Error;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use x509_parser::pem::Pem;
use x509_parser::x509::X509Version;

/// Why there is no way to the host cluster. The user's kubeconfig or flags are at fault in each
/// case.
///
/// The causes are kept as text and not as sources, because kube's errors can quote a kubeconfig,
/// which holds keys and tokens.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostConfigError {
    /// A kubeconfig is missing, or is no valid one.
    #[error("cannot read {what}: {cause}")]
    Unreadable {
        /// The file, or the variable that lists it.
        what: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The kubeconfig lacks the context, or names none as the current one.
    #[error("cannot use the kubeconfig: {0}; pick a context with --context")]
    NoContext(String),
    /// The context's cluster or user is unusable.
    #[error("cannot use the kubeconfig: {0}")]
    Unusable(String),
    /// A context was named, and there is no kubeconfig.
    #[error("--context needs a kubeconfig; give --kubeconfig or set KUBECONFIG")]
    ContextWithoutKubeconfig,
    /// There is no kubeconfig, and this is no pod.
    #[error("found no host cluster; give --kubeconfig or set KUBECONFIG")]
    NotFound,
}

/// The host cluster of `file`, or else of `KUBECONFIG`, `~/.kube/config` or the pod's service
/// account.
///
/// Unlike `Config::infer`, it never hides a broken kubeconfig behind the service account, whose
/// cluster may be another.
pub async fn host_config(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<Config, HostConfigError> {
    let Some(kubeconfig) = find(file)? else {
        return match context {
            Some(_) => Err(HostConfigError::ContextWithoutKubeconfig),
            None => Config::incluster().map_err(|_| HostConfigError::NotFound),
        };
    };
    config_of(kubeconfig, context).await
}

/// The cluster and user of a context, or of the current one, as kubectl would reach them.
pub async fn config_of(
    kubeconfig: Kubeconfig,
    context: Option<&str>,
) -> Result<Config, HostConfigError> {
    let own_proxy = proxy_url(&kubeconfig, context);
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..Default::default()
    };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .map_err(|error| match error {
            KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
                HostConfigError::NoContext(error.to_string())
            }
            _ => HostConfigError::Unusable(error.to_string()),
        })?;

    let variable = |name: &str| std::env::var(name).ok();
    let proxy = http_proxy::for_cluster(&config.cluster_url, own_proxy.as_deref(), variable);
    config.proxy_url = proxy.map_err(|cause| {
        HostConfigError::Unusable(format!("the address of its proxy is invalid: {cause}"))
    })?;

    if has_certificate_of_version_1(&config.auth_info) {
        let cause = "its client certificate is of X.509 version 1, \
                     and only version 3 is supported; \
                     issue it again with an extension, such as extendedKeyUsage=clientAuth";
        return Err(HostConfigError::Unusable(cause.into()));
    }
    Ok(config)
}

/// The `proxy-url` of a context's cluster.
fn proxy_url(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let name = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig
        .contexts
        .iter()
        .find(|context| context.name == name)?
        .context
        .as_ref()?;
    let cluster = kubeconfig
        .clusters
        .iter()
        .find(|cluster| cluster.name == context.cluster)?;
    cluster.cluster.as_ref()?.proxy_url.clone()
}

/// `openssl x509 -req` makes such certificates. Whatever else is wrong with one is reported when it
/// is used.
fn has_certificate_of_version_1(user: &AuthInfo) -> bool {
    let pem = match &user.client_certificate_data {
        Some(data) => STANDARD.decode(data.trim()).ok(),
        None => user
            .client_certificate
            .as_ref()
            .and_then(|path| std::fs::read(path).ok()),
    };
    let first = pem.and_then(|pem| Pem::iter_from_buffer(&pem).next()?.ok());
    first.is_some_and(|pem| {
        pem.parse_x509()
            .is_ok_and(|certificate| certificate.version == X509Version::V1)
    })
}

fn find(file: Option<&Path>) -> Result<Option<Kubeconfig>, HostConfigError> {
    let read = |path: &Path| {
        Kubeconfig::read_from(path)
            .map_err(|error| unreadable(format!("the kubeconfig {}", path.display()), &error))
    };
    if let Some(file) = file {
        return read(file).map(Some);
    }

    let listed =
        Kubeconfig::from_env().map_err(|error| unreadable("$KUBECONFIG".into(), &error))?;
    if listed.is_some() {
        return Ok(listed);
    }

    let home = std::env::home_dir()
        .map(|home| home.join(".kube/config"))
        .filter(|path| path.exists());
    home.as_deref().map(read).transpose()
}

/// Keeps only the first line of the root cause: after that, the YAML parser quotes the file.
fn unreadable(what: String, error: &(dyn Error + 'static)) -> HostConfigError {
    let root = std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error);
    let message = root.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    let cause = first_line.trim_start_matches("error: ").into();
    HostConfigError::Unreadable { what, cause }
}
