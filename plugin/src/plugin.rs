//! A plugin's life: it registers with each run of the syncer, and runs its controller while that
//! syncer leads.

use std::{convert::Infallible, env, fmt, net::SocketAddr, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{net::TcpListener, time::sleep};

use crate::{
    BoxError, Context, Error, Hook,
    protocol::{self, Registration},
    server,
    syncer::Syncer,
};

const NAME: &str = "VCLUSTER_PLUGIN_NAME";
const ADDRESS: &str = "VCLUSTER_PLUGIN_ADDRESS";
const SYNCER_ADDRESS: &str = "KUBEVEIL_PLUGIN_LISTEN_ADDRESS";

/// The protocol has no stream, so a new run or leader is found by asking.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

type Controller = dyn Fn(Context) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

/// A plugin that is yet to be run.
#[must_use = "a plugin does nothing until it is run"]
pub struct Plugin {
    name: String,
    address: SocketAddr,
    syncer: SocketAddr,
    patience: Duration,
    hooks: Vec<Hook>,
    controllers: Vec<Box<Controller>>,
}

impl Plugin {
    /// A plugin with the settings of its environment.
    ///
    /// | Variable | Meaning | Default |
    /// |---|---|---|
    /// | `VCLUSTER_PLUGIN_NAME` | The name under which the syncer expects it | |
    /// | `VCLUSTER_PLUGIN_ADDRESS` | Where it serves its hooks | A free port on loopback |
    /// | `KUBEVEIL_PLUGIN_LISTEN_ADDRESS` | Where the syncer listens | `localhost:10099` |
    pub fn from_env() -> Result<Self, Error> {
        Self::from_variables(|name| {
            env::var_os(name).map(|value| value.to_string_lossy().into_owned())
        })
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let get = |variable| {
            get(variable)
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };

        let address = |variable, default: &str| {
            let text = get(variable).unwrap_or_else(|| default.to_owned());
            let problem =
                format!("is {text:?}, but must be a loopback address such as localhost:14000");
            protocol::loopback(&text).ok_or(Error::Environment { variable, problem })
        };

        let problem = "must be set to the name that the syncer knows this plugin by".to_owned();
        Ok(Self {
            name: get(NAME).ok_or(Error::Environment {
                variable: NAME,
                problem,
            })?,
            address: address(ADDRESS, "localhost:0")?,
            syncer: address(SYNCER_ADDRESS, "localhost:10099")?,
            patience: Duration::from_secs(300),
            hooks: Vec::new(),
            controllers: Vec::new(),
        })
    }

    /// Adds a hook. Those for the same object run in the order in which they were added.
    pub fn hook(mut self, hook: Hook) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Adds work that runs only while the syncer leads and the plugin is switched on.
    ///
    /// When that ends or the syncer restarts, the future is dropped, and later made anew with fresh
    /// clients. So it should spawn no task that outlives it. An error stops the plugin, unless the
    /// syncer has gone too.
    pub fn controller<F>(mut self, start: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.controllers
            .push(Box::new(move |context| start(context).boxed()));
        self
    }

    /// How long to wait for a syncer that is not there, or not there any more. The default is five
    /// minutes.
    pub fn patience(mut self, limit: Duration) -> Self {
        self.patience = limit;
        self
    }

    /// Runs until the syncer refuses the plugin or stays away, or a controller fails. Drop it to
    /// stop it.
    pub async fn run(self) -> Result<(), Error> {
        let failed = |error| {
            Error::failed(
                format!("listen on {}, which {ADDRESS} can change", self.address),
                error,
            )
        };

        let listener = TcpListener::bind(self.address).await.map_err(failed)?;
        let registration = Registration {
            version: protocol::VERSION.into(),
            name: self.name.clone(),
            address: listener.local_addr().map_err(failed)?.to_string(),
            hooks: self.hooks.iter().map(Hook::announcement).collect(),
        };

        tokio::select! {
            error = server::serve(listener, self.hooks.clone()) => Err(error),
            Err(error) = self.follow_syncer(&registration) => Err(error),
        }
    }

    /// Registers with each run of the syncer, and follows it until it ends.
    async fn follow_syncer(&self, registration: &Registration) -> Result<Infallible, Error> {
        let syncer = Syncer::new(self.syncer, &self.name, self.patience)?;
        loop {
            // The run's ID is read first, so that a restart right after the registration is
            // noticed too.
            let run_id = syncer.run_id().await?;
            syncer.register(registration).await?;
            tracing::info!(
                "registered as {:?} with the syncer at {}",
                self.name,
                self.syncer
            );

            self.follow_run(&syncer, &run_id).await?;
            tracing::info!("the syncer has stopped or restarted");
        }
    }

    /// Runs the controllers whenever this run of the syncer leads. Returns when the run is over.
    async fn follow_run(&self, syncer: &Syncer, run_id: &str) -> Result<(), Error> {
        while leadership_changes(syncer, run_id, false).await {
            tokio::select! {
                is_same_run = leadership_changes(syncer, run_id, true) => if !is_same_run { break },
                Err(error) = self.control(syncer) => match syncer.leads(run_id).await {
                    Some(_) => return Err(error),
                    // The virtual API server went with the syncer, which is no fault of the
                    // controller's.
                    None => break,
                },
            }
            tracing::info!("pausing: the syncer no longer leads, or has switched this plugin off");
        }
        Ok(())
    }

    async fn control(&self, syncer: &Syncer) -> Result<(), Error> {
        if self.controllers.is_empty() {
            return Ok(());
        }
        let context = Context::new(syncer.context().await?).await?;
        tracing::info!("starting the controllers");
        let controllers = self.controllers.iter().map(|start| start(context.clone()));
        futures_util::future::try_join_all(controllers)
            .await
            .map(drop)
            .map_err(Error::Controller)
    }
}

/// Waits until the syncer's leadership is no longer `leading`. False if its run ends first.
async fn leadership_changes(syncer: &Syncer, run_id: &str, leading: bool) -> bool {
    loop {
        match syncer.leads(run_id).await {
            Some(leads) if leads == leading => sleep(POLL_INTERVAL).await,
            changed => return changed.is_some(),
        }
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin")
            .field("name", &self.name)
            .field("hooks", &self.hooks)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
