//! The configuration as it changes.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use kubeveil_program::ConfigFile;
use kubeveil_proxy::prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use crate::model::config::{Config, InForce};

/// The file of `--config`, or the defaults.
pub(crate) struct ConfigSource {
    file: Option<ConfigFile<Config>>,
    in_force: watch::Sender<Arc<Config>>,
    validity: Gauge,
}

impl ConfigSource {
    pub(crate) fn open(path: Option<&Path>) -> Result<Self> {
        let file = path
            .map(|path| ConfigFile::load(path, Config::check))
            .transpose()?;
        let first = file
            .as_ref()
            .map(|file| file.subscribe().borrow().clone())
            .unwrap_or_default();
        let validity = file.as_ref().map(ConfigFile::validity).unwrap_or_default();
        validity.set(1);
        Ok(Self {
            file,
            in_force: watch::Sender::new(first),
            validity,
        })
    }

    pub(crate) fn current(&self) -> Arc<Config> {
        self.in_force.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> InForce {
        self.in_force.subscribe()
    }

    /// Zero while the file says something else than what is in force.
    pub(crate) fn validity(&self) -> Gauge {
        self.validity.clone()
    }

    /// Offers each new content to `apply`. Subscribers see only what that has accepted, so nothing
    /// applies by halves.
    pub(crate) async fn follow(self, mut apply: impl FnMut(&Config) -> Result<()>) -> Infallible {
        let Self {
            file: Some(file),
            in_force,
            validity,
        } = self
        else {
            return std::future::pending().await;
        };
        let mut read = file.subscribe();
        let adopt = async {
            while read.changed().await.is_ok() {
                let config = read.borrow_and_update().clone();
                match apply(&config) {
                    Ok(()) => drop(in_force.send_replace(config)),
                    Err(error) => {
                        tracing::error!("keeping the last good configuration: {error:#}");
                        validity.set(0);
                    }
                }
            }
        };
        tokio::join!(file.follow(), adopt).0
    }
}
