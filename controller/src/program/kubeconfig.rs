//! Finding the host cluster.

use std::{error::Error, path::Path};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

/// Why there is no way to the host cluster. No variant quotes a kubeconfig, which holds keys and tokens.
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

/// The host cluster of `file`, or else of `KUBECONFIG`, `~/.kube/config` or the pod's service account.
///
/// Unlike `Config::infer`, it never hides a broken kubeconfig behind the service account, whose cluster may be
/// another.
pub async fn host_config(file: Option<&Path>, context: Option<&str>) -> Result<Config, HostConfigError> {
    let Some(kubeconfig) = find(file)? else {
        return match context {
            Some(_) => Err(HostConfigError::ContextWithoutKubeconfig),
            None => Config::incluster().map_err(|_| HostConfigError::NotFound),
        };
    };
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| match error {
        KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
            HostConfigError::NoContext(error.to_string())
        }
        _ => HostConfigError::Unusable(error.to_string()),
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
    if let Some(listed) = Kubeconfig::from_env().map_err(|error| unreadable("$KUBECONFIG".into(), &error))? {
        return Ok(Some(listed));
    }
    let home = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    home.as_deref().map(read).transpose()
}

/// After its first line, the YAML parser's message quotes the file.
fn unreadable(what: String, error: &(dyn Error + 'static)) -> HostConfigError {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    let cause = root.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").into();
    HostConfigError::Unreadable { what, cause }
}
