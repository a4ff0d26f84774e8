//! Loads the configuration file, and passes its changes on.

use std::sync::Arc;

use kubeveil_program::ConfigFile;
use kubeveil_proxy::Ops;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    CustomKind, Error, Options,
    config::{Config, switches_of_flags},
    error::Doing,
    tasks::spawn,
};

/// The latest valid configuration. A file must not name the CRDs of the `embedded` kinds.
pub(super) fn follow(
    options: &Options,
    embedded: &[CustomKind],
    ops: &Ops,
    tasks: &mut JoinSet<Error>,
) -> Result<watch::Receiver<Arc<Config>>, Error> {
    // A mistake in the flag must not be blamed on the file.
    switches_of_flags(options).map_err(Error::Usage)?;

    let Some(path) = &options.config else {
        let always: Gauge = Gauge::default();
        always.set(1);
        report_validity(ops, always);
        let (_, unchanging) = watch::channel(Arc::default());
        return Ok(unchanging);
    };

    let options = options.clone();
    let embedded: Vec<_> = embedded.iter().map(CustomKind::module).collect();
    let check = move |config: &Config| {
        for entry in &config.custom_resources {
            if embedded.contains(&entry.crd) {
                return Err(format!("this program syncs {} by itself", entry.crd));
            }
        }
        config.check(&options)
    };
    let file = ConfigFile::load(path, check).doing("use --config")?;
    report_validity(ops, file.validity());

    let config = file.subscribe();
    spawn(tasks, file.follow());
    Ok(config)
}

fn report_validity(ops: &Ops, gauge: Gauge) {
    ops.register(
        "config_valid",
        "Whether the configuration file is in force",
        gauge,
    );
}

/// Calls `apply` before it returns, and then from the future on each change.
pub(super) fn now_and_on_change(
    mut config: watch::Receiver<Arc<Config>>,
    mut apply: impl FnMut(&Config),
) -> impl Future<Output = ()> {
    apply(&config.borrow_and_update().clone());
    on_change(config, apply)
}

/// Never ends, and keeps `apply` alive: without a file, there is no change.
pub(super) async fn on_change(
    mut config: watch::Receiver<Arc<Config>>,
    mut apply: impl FnMut(&Config),
) {
    while config.changed().await.is_ok() {
        let latest = config.borrow_and_update().clone();
        apply(&latest);
    }
    std::future::pending().await
}
