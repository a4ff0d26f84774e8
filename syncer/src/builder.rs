//! How a program that embeds the syncer sets it up.

use std::{
    ffi::{OsStr, OsString},
    net::SocketAddr,
    path::Path,
};

use clap::{CommandFactory, FromArgMatches};

use crate::{CustomKind, Error, Hook, Options, Syncer, syncing::Extensions};

/// The settings of one virtual cluster, from [`Syncer::builder`].
///
/// They are the flags of `kubeveil-syncer`, with the same defaults and checks. No `KUBEVEIL_`
/// variable is read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    flags: Vec<OsString>,
    extensions: Extensions,
}

impl Syncer {
    /// The virtual cluster `name`, which runs its pods in the host's `target_namespace` and stores
    /// its objects in `data_dir`.
    pub fn builder(name: &str, target_namespace: &str, data_dir: impl AsRef<Path>) -> Builder {
        let builder = Builder {
            flags: Vec::new(),
            extensions: Extensions::default(),
        };
        builder
            .flag("name", name)
            .flag("target-namespace", target_namespace)
            .flag("data-dir", data_dir.as_ref())
    }
}

impl Builder {
    /// The host's kubeconfig, in place of `KUBECONFIG`, `~/.kube/config` or the pod's service
    /// account.
    pub fn kubeconfig(self, file: impl AsRef<Path>) -> Self {
        self.flag("kubeconfig", file.as_ref())
    }

    /// A `SyncerConfig` file, whose changes are followed.
    pub fn config(self, file: impl AsRef<Path>) -> Self {
        self.flag("config", file.as_ref())
    }

    /// Where the virtual API is served.
    pub fn listen(self, address: SocketAddr) -> Self {
        self.flag("listen", address.to_string())
    }

    /// Where `/healthz`, `/readyz`, `/metrics` and `/modules` are served.
    pub fn ops_listen(self, address: SocketAddr) -> Self {
        self.flag("ops-listen", address.to_string())
    }

    /// Any other flag, by its name without the dashes. [`start`](Self::start) fails if either part
    /// is wrong.
    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut flag = OsString::from(format!("--{name}="));
        flag.push(value);
        self.flags.push(flag);
        self
    }

    /// A flag that takes no value, such as `sync-all-nodes`.
    pub fn enable(mut self, name: &str) -> Self {
        self.flags.push(format!("--{name}").into());
        self
    }

    /// Runs `hook` in this process, before those of any plugin.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.extensions.hooks.push(hook);
        self
    }

    /// Syncs a further kind to the host, as a module of its own.
    pub fn kind(mut self, kind: CustomKind) -> Self {
        self.extensions.kinds.push(kind);
        self
    }

    /// Checks the host, starts the virtual control plane, and starts to sync. `/readyz` says how
    /// far it is.
    pub async fn start(self) -> Result<Syncer, Error> {
        Syncer::start(self.options()?, self.extensions).await
    }

    pub(crate) fn options(&self) -> Result<Options, Error> {
        let matches = Options::command()
            .no_binary_name(true)
            .args_override_self(true)
            .mut_args(|flag| flag.env(None))
            .try_get_matches_from(&self.flags)
            .map_err(usage)?;
        Options::from_arg_matches(&matches).map_err(usage)
    }
}

/// Keeps only clap's first line. The rest is advice for a command line, which an embedder lacks.
fn usage(error: clap::Error) -> Error {
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    Error::Usage(first_line.trim_start_matches("error: ").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_setting_is_named() {
        let builder = Syncer::builder("vc", "team-a", "-data");
        assert!(
            builder
                .clone()
                .enable("sync-all-nodes")
                .options()
                .unwrap()
                .sync_all_nodes
        );
        for (name, value) in [("listen", "nowhere"), ("lisen", ":1"), ("name", "A")] {
            let message = builder
                .clone()
                .flag(name, value)
                .options()
                .unwrap_err()
                .to_string();
            assert!(message.contains(&format!("--{name}")), "{message}");
        }
    }
}
