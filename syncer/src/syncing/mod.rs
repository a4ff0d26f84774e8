//! All that runs the syncing: the configuration file, the plugins, and a module for each kind.

mod config_file;
mod dns;
mod extras;
mod hooks;
mod inventory;
mod manifests;
mod module;
mod plan;
mod removal;

use std::{sync::Arc, time::Duration};

use kubeveil_certs::CertificateAuthority;
use kubeveil_program::{Board, Modules, Monitor};
use kubeveil_proxy::Ops;
use tokio::{sync::watch, task::JoinSet, time::timeout};

use self::{
    config_file::{now_and_on_change, on_change},
    extras::Extras,
    manifests::Manifests,
    module::ModuleEnvironment,
};
pub(crate) use self::{extras::Callbacks, inventory::Inventory};
use crate::{
    CustomKind, Error, Hook, Options,
    admission::Admission,
    arrival,
    config::Config,
    context::{CloseOnDrop, Context, ModuleSettings},
    kinds::services,
    metrics,
    plugins::Plugins,
    preflight::{generation, owners, pairing},
    resources::{NODES, PODS, SERVICES},
    store::Store,
    switches::Switches,
    tasks::spawn,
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
    manifests: Manifests,
}

impl Syncing {
    /// Reads and follows the configuration file, and lets plugins register.
    pub(crate) async fn new(
        options: &Options,
        extensions: Extensions,
        leader: watch::Receiver<bool>,
        ops: &Ops,
        tasks: &mut JoinSet<Error>,
    ) -> Result<Self, Error> {
        let Extensions { hooks, kinds } = extensions;
        let config = config_file::follow(options, &kinds, ops, tasks)?;
        let first_switches = config.borrow().switches(options).map_err(Error::Usage)?;
        // A file may switch nodes on later.
        if options.sync_all_nodes && !first_switches.syncs(&NODES) && options.config.is_none() {
            return Err(Error::Usage("--sync-all-nodes needs --sync nodes".into()));
        }

        let board = Board::default();
        for (name, help, metric) in board.metrics() {
            ops.register(name, help, metric);
        }
        let for_page = board.clone();
        ops.page("/modules", move || for_page.page());

        let plugins = Plugins::new(hooks, leader, ops.clone());
        let flags = options.clone();
        let for_switching = plugins.clone();
        let switch_plugins = move |config: &Config| for_switching.configure(config.plugins(&flags));
        spawn(tasks, now_and_on_change(config.clone(), switch_plugins));
        spawn(tasks, plugins.serve(options.plugin_listen_address).await?);
        spawn(tasks, hooks::show(plugins.clone(), board.clone()));

        Ok(Self {
            config,
            plugins,
            first_switches,
            board,
            kinds,
            manifests: Manifests::read(options.manifests.as_deref())?,
        })
    }

    /// Serves the webhook and the metrics. `ca` is that of the front proxy.
    pub(crate) fn serve_callbacks(
        &self,
        context: &Arc<Context>,
        ca: &CertificateAuthority,
        store: &Store,
        tasks: &mut JoinSet<Error>,
    ) -> Result<Callbacks, Error> {
        let has_replicas = store.external().is_some();
        let (metrics, server) = metrics::serve(context.clone(), ca, has_replicas)?;
        spawn(tasks, server);
        let admission = self.serve_webhook(context, ca, has_replicas, tasks)?;
        Ok(Callbacks { admission, metrics })
    }

    /// Serves the webhook of Services. It has a copier of its own, since only the leader runs the
    /// module.
    fn serve_webhook(
        &self,
        context: &Arc<Context>,
        ca: &CertificateAuthority,
        has_replicas: bool,
        tasks: &mut JoinSet<Error>,
    ) -> Result<Admission, Error> {
        let (copier, current) = watch::channel(None);
        let (admission, server) = Admission::new(
            context.clone(),
            self.config.clone(),
            ca,
            has_replicas,
            current,
        )?;

        let context = context.clone();
        let plugins = self.plugins.clone();
        let mut running = None::<(ModuleSettings, CloseOnDrop)>;
        let follow_switch = move |config: &Config| {
            let wanted = match config.switches(&context.options) {
                Ok(on) if on.syncs(&SERVICES) => {
                    Some(services::KIND.settings(&on, &on, &config.allow))
                }
                _ => None,
            };
            if wanted.as_ref() == running.as_ref().map(|(settings, _)| settings) {
                return;
            }

            running = wanted.map(|settings| {
                let hooks = hooks::interceptors(&plugins);
                let own = context.for_module(settings.clone(), Monitor::default(), hooks);
                (settings, own)
            });
            copier.send_replace(running.as_ref().map(|(_, own)| services::copier(&own.0)));
        };

        spawn(tasks, now_and_on_change(self.config.clone(), follow_switch));
        spawn(tasks, server);
        Ok(admission)
    }

    /// Checks that the objects fit the host, which must come before anything is written there.
    pub(crate) async fn pair(&self, context: &Context, store: &Store) -> Result<Inventory, Error> {
        let inventory = Inventory::load(&context.host, &context.names).await?;
        let copied = plan::copied_resources(&self.switches(context)?, &inventory);
        let absent = arrival::absent(context, store, &self.switches(context)?).await?;
        pairing::check(context, store, &copied, absent).await?;
        owners::update_claims(context).await?;
        Ok(inventory)
    }

    /// Starts to sync, and returns when each module runs or has failed once. Dropping `tasks` stops
    /// it all.
    pub(crate) async fn start(
        &self,
        context: &Arc<Context>,
        store: &Store,
        inventory: Inventory,
        callbacks: &Callbacks,
        tasks: &mut JoinSet<Error>,
    ) -> Result<(), Error> {
        self.plugins
            .await_all(context.options.plugin_timeout)
            .await?;
        let switches = self.switches(context)?;
        self.settle_arrival(context, store, &switches).await?;
        spawn(tasks, generation::follow_storage(context, store));
        if !switches.syncs(&SERVICES) {
            // An earlier run's webhook must go before the API is served. If this fails, the
            // module's own cleanup tries again, and reports that.
            let _ = Admission::uninstall(context).await;
        }

        let environment = Arc::new(self.environment(context, inventory, callbacks));
        let installs = environment.extras.first_installs.clone();
        let mut modules = Modules::new(self.board.clone());
        let mut config = self.config.clone();
        plan::apply(
            &environment,
            &config.borrow_and_update().clone(),
            &mut modules,
        );
        let started = modules.started();
        let replan = move |config: &Config| plan::apply(&environment, config, &mut modules);
        spawn(tasks, on_change(config, replan));

        let settled = async {
            started.await;
            installs.close();
            installs.wait().await;
            self.manifests.start(context, &self.board, tasks).await;
        };

        if timeout(START_LIMIT, settled).await.is_err() {
            tracing::warn!(
                "going on without the modules that are still starting; /modules shows them"
            );
        }
        Ok(())
    }

    async fn settle_arrival(
        &self,
        context: &Context,
        store: &Store,
        on: &Switches,
    ) -> Result<(), Error> {
        let settings = services::KIND.settings(on, on, &self.config.borrow().allow);
        let own = context.for_module(
            settings,
            Monitor::default(),
            hooks::interceptors(&self.plugins),
        );
        let imports = self.config.borrow().from_host.clone();
        arrival::settle(&own.0, store, on, &imports).await
    }

    fn environment(
        &self,
        context: &Arc<Context>,
        inventory: Inventory,
        callbacks: &Callbacks,
    ) -> ModuleEnvironment {
        // The start checks the host only if pods are on by then.
        let must_check_host =
            !self.first_switches.syncs(&PODS) && !context.options.allow_privileged_host;
        ModuleEnvironment {
            context: context.clone(),
            inventory,
            embedded_kinds: self.kinds.clone(),
            plugins: self.plugins.clone(),
            extras: Extras::new(callbacks.clone(), must_check_host),
        }
    }

    fn switches(&self, context: &Context) -> Result<Switches, Error> {
        let config = self.config.borrow();
        config.switches(&context.options).map_err(Error::Usage)
    }
}
