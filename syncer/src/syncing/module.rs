//! How one module starts, and how it is cleaned up after.

use std::sync::Arc;

use kubeveil_program::{Module, Monitor, Run, Task};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::{Holding, Record, Syncing, dns, holdings, hooks};
use crate::{
    CustomKind, Error,
    admission::Admission,
    config::CustomResource,
    context::{Context, Watches},
    error::Doing,
    kinds::{self, custom},
    plugins::Plugins,
    start::{privileges, retry},
    switches::{Switch, View},
};

/// What the modules have in common.
pub(super) struct Shared {
    pub(super) context: Arc<Context>,
    pub(super) record: Record,
    pub(super) kinds: Vec<CustomKind>,
    /// The first attempts at the webhook and at cluster DNS, which the start waits for.
    pub(super) first_installs: TaskTracker,
    plugins: Plugins,
    admission: Admission,
    has_admission: watch::Sender<bool>,
    /// Whether the start has left it open if the host would admit a privileged pod.
    must_check_host: bool,
}

impl Shared {
    pub(super) fn new(
        syncing: &Syncing,
        context: &Arc<Context>,
        admission: &Admission,
        record: Record,
    ) -> Self {
        Self {
            context: context.clone(),
            record,
            kinds: syncing.kinds.clone(),
            first_installs: TaskTracker::new(),
            plugins: syncing.plugins.clone(),
            admission: admission.clone(),
            has_admission: watch::Sender::new(false),
            must_check_host: !syncing.first_switches.has(Switch::Pods)
                && !context.options.allow_privileged_host,
        }
    }

    /// A tenant's own broken webhook can block this. The tenant needs the API to mend that, so the
    /// start goes on.
    fn install<F: Future<Output = Result<(), Error>> + Send>(
        &self,
        context: &Context,
        what: &'static str,
        attempt: impl Fn() -> F + Send + 'static,
    ) -> Task {
        let mut first = Some(self.first_installs.token());
        let monitor = context.monitor.clone();
        Task::new(async move {
            let failed = |error: &Error| {
                monitor.fail(error);
                first.take();
            };
            retry::until_done_telling(what, attempt, failed).await;
            if first.take().is_none() {
                tracing::info!("{what} is in place now");
            }
            std::future::pending().await
        })
    }
}

/// All that decides how a module behaves.
#[derive(PartialEq)]
pub(super) enum Wish {
    BuiltIn(Switch, View),
    Custom(CustomResource, View),
    Embedded(usize),
    /// Off, with its copies left on the host.
    Kept,
    Off,
}

pub(super) struct Spec {
    pub(super) shared: Arc<Shared>,
    pub(super) name: String,
    pub(super) wish: Wish,
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.wish == other.wish
    }
}

impl Module for Spec {
    fn is_on(&self) -> bool {
        !matches!(self.wish, Wish::Kept | Wish::Off)
    }

    async fn prepare(&self, monitor: &Monitor) -> Result<Run, String> {
        let Shared {
            context,
            record,
            plugins,
            ..
        } = &*self.shared;
        let view = match &self.wish {
            Wish::BuiltIn(_, view) | Wish::Custom(_, view) => view.clone(),
            _ => View::default(),
        };
        let watches = Watches(Arc::new(context.for_module(
            view,
            monitor.clone(),
            hooks::interceptors(plugins),
        )));
        let prepared = async {
            let (tasks, holdings) = self.build(&watches.0).await?;
            watches.0.fill_caches().await?;
            record
                .enter(context, &self.name, holdings)
                .await
                .map(|()| tasks)
        };
        let mut tasks = prepared.await.map_err(|error| error.to_string())?;
        tasks.push(hooks::retry_on_release(plugins, &tasks));
        Ok(Run::new(watches, tasks))
    }

    async fn clean(&self) -> Result<(), String> {
        let Shared {
            context,
            record,
            has_admission,
            ..
        } = &*self.shared;
        let cleaned = async {
            if self.name == Switch::Services.name() {
                has_admission.send_replace(false);
                Admission::uninstall(context)
                    .await
                    .doing("remove the webhook")?;
            }
            let Some(held) = record
                .entries()
                .remove(&self.name)
                .filter(|_| self.wish == Wish::Off)
            else {
                return Ok(());
            };
            holdings::remove(context, &self.name, &held).await?;
            record.strike(context, &self.name).await
        };
        cleaned.await.map_err(|error| error.to_string())
    }
}

impl Spec {
    /// Opens the caches and makes the tasks. Nothing is synced yet.
    async fn build(&self, context: &Arc<Context>) -> Result<(Vec<Task>, Vec<Holding>), Error> {
        match &self.wish {
            Wish::BuiltIn(switch, _) => {
                let mut tasks = kinds::tasks(*switch, context);
                match switch {
                    Switch::Services => tasks.extend(self.services(context)),
                    Switch::Pods => tasks.push(self.pods(context).await?),
                    _ => {}
                }
                Ok((tasks, kinds::holdings(*switch)))
            }
            Wish::Custom(entry, _) => custom::configured(context, entry).await,
            Wish::Embedded(index) => custom::embedded(context, &self.shared.kinds[*index]).await,
            Wish::Kept | Wish::Off => Ok(Default::default()),
        }
    }

    fn services(&self, context: &Arc<Context>) -> [Task; 3] {
        let copying = kinds::services(context).1;
        let keeper = self.shared.admission.keep(context);
        let needs = (
            context.clone(),
            self.shared.admission.clone(),
            self.shared.has_admission.clone(),
        );
        let attempt = move || {
            let (context, admission, installed) = needs.clone();
            async move {
                admission
                    .install(&context)
                    .await
                    .doing("register the webhook")?;
                installed.send_replace(true);
                Ok(())
            }
        };
        [
            copying,
            keeper,
            self.shared
                .install(context, "admission of Services", attempt),
        ]
    }

    async fn pods(&self, context: &Arc<Context>) -> Result<Task, Error> {
        if self.shared.must_check_host {
            privileges::refuse_privileged(&context.host, &context.names).await?;
        }
        let for_dns = context.clone();
        let admission = self.shared.has_admission.subscribe();
        let services = context.originals(&crate::resources::SERVICES);
        let attempt = move || {
            let context = for_dns.clone();
            let services = services.clone();
            let mut admission = admission.clone();
            async move {
                // Its Service needs the host's address.
                admission
                    .wait_for(|is_there| *is_there)
                    .await
                    .map(drop)
                    .doing("wait for the webhook")?;
                dns::install(&context, &services).await
            }
        };
        Ok(self.shared.install(context, "cluster DNS", attempt))
    }
}
