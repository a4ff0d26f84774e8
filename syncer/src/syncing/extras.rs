//! The work that a kind's module needs besides its own controllers: see [`Extra`].

use std::sync::Arc;

use kubeveil_program::Task;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::dns;
use crate::{
    Error, admission::Admission, context::Context, error::Doing, kinds::Extra, metrics,
    preflight::privileges, resources::SERVICES, tasks,
};

/// What makes the virtual API server call this process.
#[derive(Clone)]
pub(crate) struct Callbacks {
    pub(super) admission: Admission,
    pub(super) metrics: metrics::Registration,
}

pub(super) struct Extras {
    /// The first attempts at the webhook and at cluster DNS, which the start waits for.
    pub(super) first_installs: TaskTracker,
    callbacks: Callbacks,
    is_webhook_in_use: watch::Sender<bool>,
    /// Whether the start has left it open if the host would admit a privileged pod.
    must_check_host: bool,
}

impl Extras {
    pub(super) fn new(callbacks: Callbacks, must_check_host: bool) -> Self {
        Self {
            first_installs: TaskTracker::new(),
            callbacks,
            is_webhook_in_use: watch::Sender::new(false),
            must_check_host,
        }
    }

    pub(super) async fn prepare(
        &self,
        extra: Extra,
        context: &Arc<Context>,
    ) -> Result<Vec<Task>, Error> {
        match extra {
            Extra::Webhook => Ok(vec![
                self.callbacks.admission.keep(context),
                self.webhook(context),
            ]),
            Extra::ClusterDns => Ok(vec![self.cluster_dns(context)]),
            Extra::Metrics => Ok(self.callbacks.metrics.keep(context).await),
            Extra::PrivilegeCheck => {
                if self.must_check_host {
                    privileges::refuse_privileged(&context.host, &context.names).await?;
                }
                Ok(Vec::new())
            }
        }
    }

    pub(super) async fn clean(&self, extra: Extra, context: &Context) -> Result<(), Error> {
        match extra {
            Extra::Webhook => {
                self.is_webhook_in_use.send_replace(false);
                Admission::uninstall(context)
                    .await
                    .doing("remove the webhook")
            }
            Extra::Metrics => metrics::Registration::remove(context)
                .await
                .doing("remove the metrics API"),
            Extra::ClusterDns | Extra::PrivilegeCheck => Ok(()),
        }
    }

    fn webhook(&self, context: &Arc<Context>) -> Task {
        let owned_context = context.clone();
        let admission = self.callbacks.admission.clone();
        let is_in_use = self.is_webhook_in_use.clone();
        self.install(context, "admission of Services", move || {
            let context = owned_context.clone();
            let admission = admission.clone();
            let is_in_use = is_in_use.clone();
            async move {
                admission
                    .install(&context)
                    .await
                    .doing("register the webhook")?;
                is_in_use.send_replace(true);
                Ok(())
            }
        })
    }

    fn cluster_dns(&self, context: &Arc<Context>) -> Task {
        let owned_context = context.clone();
        let services = context.originals(&SERVICES);
        let webhook = self.is_webhook_in_use.subscribe();
        self.install(context, "cluster DNS", move || {
            let context = owned_context.clone();
            let services = services.clone();
            let mut webhook = webhook.clone();
            async move {
                // The Service of CoreDNS gets the host's address from the webhook.
                webhook
                    .wait_for(|is_in_use| *is_in_use)
                    .await
                    .map(drop)
                    .doing("wait for the webhook")?;
                dns::install(&context, &services).await
            }
        })
    }

    /// Repeats `attempt` until it succeeds.
    ///
    /// The start waits only for the first attempt. A tenant's own broken webhook can fail them all,
    /// and the tenant needs the API to mend that.
    fn install<F: Future<Output = Result<(), Error>> + Send>(
        &self,
        context: &Context,
        what: &'static str,
        attempt: impl Fn() -> F + Send + 'static,
    ) -> Task {
        let mut first_attempt = Some(self.first_installs.token());
        let monitor = context.monitor.clone();
        Task::new(async move {
            let on_failure = |error: &Error| {
                monitor.fail(error);
                first_attempt.take();
            };
            tasks::retry(what, attempt, on_failure).await;

            if first_attempt.take().is_none() {
                tracing::info!("{what} is in place now");
            }
            std::future::pending().await
        })
    }
}
