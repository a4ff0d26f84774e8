//! Plugins, which run beside the syncer and speak gRPC to it, and the hooks of programs that embed
//! it.

mod calls;
mod identity;
mod offer;
mod peers;
mod registry;
mod remote;
mod server;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use kubeveil_plugin::Hook;
use kubeveil_proxy::Ops;
use tokio::{sync::watch, time::timeout};

pub(crate) use self::registry::PluginState;
use self::{offer::Offer, registry::Registry};
use crate::{Error, engine::excerpt};

/// The part of `/readyz` that names the awaited plugins.
const READINESS: &str = "plugins";

/// The syncer's plugins and hooks.
#[derive(Clone)]
pub(crate) struct Plugins(Arc<PluginHub>);

/// What the gRPC server, the modules' hooks and the configuration all reach.
struct PluginHub {
    registry: watch::Sender<Registry>,
    releases: watch::Sender<()>,
    offer: watch::Sender<Option<Arc<Offer>>>,
    embedded: Vec<Hook>,
    leader: watch::Receiver<bool>,
    run_id: String,
    ops: Ops,
}

impl Plugins {
    /// The `embedded` hooks run in this process, before those of any plugin.
    pub(crate) fn new(embedded: Vec<Hook>, leader: watch::Receiver<bool>, ops: Ops) -> Self {
        Self(Arc::new(PluginHub {
            registry: watch::Sender::default(),
            releases: watch::Sender::default(),
            offer: watch::Sender::default(),
            embedded,
            leader,
            run_id: format!("{:x}", jiff::Timestamp::now().as_nanosecond()),
            ops,
        }))
    }

    /// Sets the plugins that may register, and whether each is on.
    pub(crate) fn configure(&self, listed: impl IntoIterator<Item = (String, bool)>) {
        self.change(|registry| registry.configure(listed));
        self.0.releases.send_replace(());
    }

    /// Waits until each plugin has registered or has been switched off.
    pub(crate) async fn await_all(&self, limit: Duration) -> Result<(), Error> {
        let mut registry = self.0.registry.subscribe();
        let Some(what) = registry.borrow().awaited_and_why() else {
            return Ok(());
        };
        tracing::info!("waiting for {what}");
        let _ = timeout(
            limit,
            registry.wait_for(|registry| registry.awaited().is_none()),
        )
        .await;
        let missing = registry.borrow().awaited_and_why();
        missing.map_or(Ok(()), |what| Err(Error::Timeout { what, limit }))
    }

    /// Changes whenever work that a plugin held up is worth another try.
    pub(crate) fn releases(&self) -> watch::Receiver<()> {
        self.0.releases.subscribe()
    }

    pub(crate) fn states(&self) -> Vec<PluginState> {
        self.0.registry.borrow().states()
    }

    fn change(&self, edit: impl FnOnce(&mut Registry)) {
        self.0.registry.send_modify(|registry| {
            edit(registry);
            match registry.awaited_and_why() {
                Some(what) => self
                    .0
                    .ops
                    .wait_for(READINESS, format!("waiting for {what}")),
                None => self.0.ops.ready(READINESS),
            }
        });
    }
}
