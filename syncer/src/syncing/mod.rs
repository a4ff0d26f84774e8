//! All that runs the syncing: the configuration file, the plugins, and a module for each kind.

mod dns;
mod holdings;
mod hooks;
mod module;
mod plan;
mod record;

use std::{sync::Arc, time::Duration};

use kubeveil_certs::CertificateAuthority;
use kubeveil_program::{Board, ConfigFile, Modules, Monitor};
use kubeveil_proxy::Ops;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{sync::watch, task::JoinSet, time::timeout};

use self::module::Shared;
pub(crate) use self::{holdings::Holding, record::Record};
use crate::{
    CustomKind, Error, Hook, Options,
    admission::Admission,
    config::Config,
    context::{Context, Watches},
    error::Doing,
    kinds,
    plugins::Plugins,
    start::{generation, owners, pairing, spawn},
    store::Store,
    switches::{Switch, Switches, View},
};

/// How long the start waits for a module that neither runs nor fails.
const START_LIMIT: Duration = Duration::from_secs(90);

/// What an embedding program adds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extensions {
    pub(crate) hooks: Vec<Hook>,
    pub(crate) kinds: Vec<CustomKind>,
}

/// What every replica has ready. Only the leader calls [`start`](Self::start).
#[derive(Clone)]
pub(crate) struct Syncing {
    pub(crate) config: watch::Receiver<Arc<Config>>,
    pub(crate) plugins: Plugins,
    /// The kinds that were on when the process started.
    pub(crate) first_switches: Switches,
    board: Board,
    kinds: Vec<CustomKind>,
}

impl Syncing {
    /// Reads and follows the configuration file, and lets plugins register.
    pub(crate) async fn new(
        options: &Options,
        Extensions { hooks, kinds }: Extensions,
        leader: watch::Receiver<bool>,
        ops: &Ops,
        tasks: &mut JoinSet<Error>,
    ) -> Result<Self, Error> {
        let config = follow_config(options, &kinds, ops, tasks)?;
        let first_switches = config.borrow().switches(options).map_err(Error::Usage)?;
        if options.sync_all_nodes && !first_switches.has(Switch::Nodes) && options.config.is_none()
        {
            return Err(Error::Usage("--sync-all-nodes needs --sync nodes".into()));
        }
        let board = Board::default();
        board
            .metrics()
            .into_iter()
            .for_each(|(name, help, metric)| ops.register(name, help, metric));
        let for_page = board.clone();
        ops.page("/modules", move || for_page.page());

        let plugins = Plugins::new(hooks, leader, ops.clone());
        let flags = options.clone();
        let for_switching = plugins.clone();
        spawn(
            tasks,
            now_and_on_change(config.clone(), move |config| {
                for_switching.configure(config.plugins(&flags))
            }),
        );
        spawn(tasks, plugins.serve(options.plugin_listen_address).await?);
        spawn(tasks, hooks::show(plugins.clone(), board.clone()));
        Ok(Self {
            config,
            plugins,
            first_switches,
            board,
            kinds,
        })
    }

    /// Serves the webhook of Services. It has a copier of its own, since only the leader runs the
    /// module.
    pub(crate) fn admit(
        &self,
        context: &Arc<Context>,
        ca: &CertificateAuthority,
        store: &Store,
        tasks: &mut JoinSet<Error>,
    ) -> Result<Admission, Error> {
        let (copier, current) = watch::channel(None);
        let (admission, server) = Admission::new(
            context.clone(),
            self.config.clone(),
            ca,
            store.external().is_some(),
            current,
        )?;
        let context = context.clone();
        let plugins = self.plugins.clone();
        let mut running = None::<(View, Watches)>;
        let follow_switch = move |config: &Config| {
            let on = config
                .switches(&context.options)
                .ok()
                .filter(|on| on.has(Switch::Services));
            let wanted = on.map(|on| kinds::view(Switch::Services, &on, &on, &config.allow));
            if wanted.as_ref() != running.as_ref().map(|(view, _)| view) {
                running = wanted.map(|view| {
                    let own = context.for_module(
                        view.clone(),
                        Monitor::default(),
                        hooks::interceptors(&plugins),
                    );
                    (view, Watches(Arc::new(own)))
                });
                copier.send_replace(
                    running
                        .as_ref()
                        .map(|(_, watches)| kinds::services(&watches.0).0),
                );
            }
        };
        spawn(tasks, now_and_on_change(self.config.clone(), follow_switch));
        spawn(tasks, server);
        Ok(admission)
    }

    /// Checks that the objects fit the host, which must come before anything is written there.
    pub(crate) async fn pair(&self, context: &Context, store: &Store) -> Result<Record, Error> {
        let record = Record::load(&context.host, &context.names).await?;
        let switches = self
            .config
            .borrow()
            .switches(&context.options)
            .map_err(Error::Usage)?;
        pairing::check(context, store, &plan::suspects(&switches, &record)).await?;
        owners::settle(context).await.map(|()| record)
    }

    /// Starts to sync, and returns when each module runs or has failed once. Dropping `tasks` stops
    /// it all.
    pub(crate) async fn start(
        &self,
        context: &Arc<Context>,
        store: &Store,
        record: Record,
        admission: &Admission,
        tasks: &mut JoinSet<Error>,
    ) -> Result<(), Error> {
        self.plugins
            .await_all(context.options.plugin_timeout)
            .await?;
        let switches = self
            .config
            .borrow()
            .switches(&context.options)
            .map_err(Error::Usage)?;
        spawn(tasks, generation::follow_storage(context, store));
        if !switches.has(Switch::Services) {
            // Before the API is served. The module's own cleanup tries again, and reports a
            // failure.
            let _ = Admission::uninstall(context).await;
        }

        let shared = Arc::new(Shared::new(self, context, admission, record));
        let mut modules = Modules::new(self.board.clone());
        let mut config = self.config.clone();
        plan::apply(&shared, &config.borrow_and_update().clone(), &mut modules);
        let started = modules.started();
        let installs = shared.first_installs.clone();
        spawn(
            tasks,
            on_change(config, move |config| {
                plan::apply(&shared, config, &mut modules)
            }),
        );
        let settled = async {
            started.await;
            installs.close();
            installs.wait().await;
        };
        if timeout(START_LIMIT, settled).await.is_err() {
            tracing::warn!(
                "going on without the modules that are still starting; /modules shows them"
            );
        }
        Ok(())
    }
}

fn follow_config(
    options: &Options,
    kinds: &[CustomKind],
    ops: &Ops,
    tasks: &mut JoinSet<Error>,
) -> Result<watch::Receiver<Arc<Config>>, Error> {
    let register = |gauge| {
        ops.register(
            "config_valid",
            "Whether the configuration file is in force",
            gauge,
        )
    };
    // A mistake in the flag must not be blamed on the file.
    options.sync_switches().map_err(Error::Usage)?;
    let Some(path) = &options.config else {
        let always: Gauge = Gauge::default();
        always.set(1);
        register(always);
        return Ok(watch::channel(Arc::default()).1);
    };
    let options = options.clone();
    let embedded = kinds.iter().map(CustomKind::module).collect::<Vec<_>>();
    let file = ConfigFile::load(path, move |config: &Config| {
        match config
            .custom_resources
            .iter()
            .find(|entry| embedded.contains(&entry.crd))
        {
            Some(entry) => Err(format!("this program syncs {} by itself", entry.crd)),
            None => config.check(&options),
        }
    });
    let file = file.doing("use --config")?;
    register(file.validity());
    let config = file.subscribe();
    spawn(tasks, file.follow());
    Ok(config)
}

fn now_and_on_change(
    mut config: watch::Receiver<Arc<Config>>,
    mut apply: impl FnMut(&Config),
) -> impl Future<Output = ()> {
    apply(&config.borrow_and_update().clone());
    on_change(config, apply)
}

/// Never ends, and keeps `apply` alive: without a file, there is no change.
async fn on_change(mut config: watch::Receiver<Arc<Config>>, mut apply: impl FnMut(&Config)) {
    while config.changed().await.is_ok() {
        let latest = config.borrow_and_update().clone();
        apply(&latest);
    }
    std::future::pending().await
}
