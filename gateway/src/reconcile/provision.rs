//! Gives an admitted tenant what its spec asks for: quota, default namespaces, guards, suspension.

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::json;

use super::Reconciler;
use super::status::State;
use super::template::Following;
use crate::directory::TenantEntry;
use crate::host::resources::NAMESPACES;
use crate::host::{HostError, Outcome};
use crate::model::tenant::DEFAULT_NAMESPACES;

impl Reconciler {
    pub(super) async fn provision(&self, tenant: &TenantEntry) -> Result<Option<State>> {
        if self.review_adoptions(tenant).await? {
            return Ok(None);
        }
        let stuck = match self.follow_template(tenant).await {
            Following::InStep => None,
            Following::Changed => return Ok(None),
            // Without a namespace it is new, and must not start without its template's rules.
            Following::Stuck(why) if self.directory.namespaces_of(&tenant.name).is_empty() => {
                return Ok(Some(State::TemplateRefused(why)));
            }
            Following::Stuck(why) => Some(why),
        };

        let is_suspended = tenant.spec().suspended;
        let status = tenant.object().status.as_ref();
        let was_suspended = status.is_some_and(|status| status.bindings_suspended);
        // The status is written before any binding, so that no crash can leave one suspended
        // unnoticed. That write starts the next round.
        if is_suspended && !was_suspended {
            self.record_suspension(tenant, true).await?;
            return Ok(None);
        }

        let defaults = DEFAULT_NAMESPACES.map(|name| tenant.name.namespace_prefix() + name);
        let created = self.create_missing_namespaces(tenant, &defaults).await;
        // This also labels the namespaces, after which a suspended tenant can make no new binding.
        let repaired = self.provisioner.repair(tenant).await;
        let shown = self.show_to_owner(tenant).await;
        let converted = self.provisioner.keep_conversions(tenant).await;
        let restarted = self.provisioner.restart_deletions(tenant).await;
        let relayed = self.provisioner.keep_webhooks(tenant).await;
        let uncopied = self.provisioner.keep_copies(tenant).await;

        // A failure above must not hold up a suspension or its end.
        if was_suspended {
            self.provisioner.settle_suspension(tenant).await?;
            if !is_suspended {
                self.record_suspension(tenant, false).await?;
                return Ok(None);
            }
        }
        let prepared = (|| {
            repaired?;
            created?;
            shown?;
            converted?;
            restarted?;
            relayed?;
            anyhow::Ok(())
        })();
        if prepared.is_err() {
            self.finish_releases(tenant).await?;
        }
        prepared?;
        Box::pin(self.advance_adoptions(tenant)).await?;

        let state = self.await_readiness(tenant, &defaults).await?;
        Ok(Some(match (state, stuck.or(uncopied?)) {
            (State::Ready, Some(why)) => State::RuleUnmet(why),
            (state, _) => state,
        }))
    }

    async fn record_suspension(
        &self,
        tenant: &TenantEntry,
        is_suspended: bool,
    ) -> Result<(), HostError> {
        let status = json!({"bindingsSuspended": is_suspended.then_some(true)});
        self.patch_status(tenant.object(), status)
            .await
            .unless_raced()?;
        Ok(())
    }

    /// The quota's webhook is brought up to date first, so that no namespace starts without it.
    async fn create_missing_namespaces(
        &self,
        tenant: &TenantEntry,
        names: &[String],
    ) -> Result<()> {
        self.keep_quota(tenant).await?;

        let missing = names
            .iter()
            .filter(|name| self.directory.namespace(name).is_none());
        let created = join_all(missing.map(|name| self.create_namespace(tenant, name))).await;
        Ok(created.into_iter().collect::<Result<(), _>>()?)
    }

    async fn create_namespace(&self, tenant: &TenantEntry, name: &str) -> Result<(), HostError> {
        // If our copy is stale, another replica may just have deleted this namespace along with the
        // tenant.
        let live = self.client.tenants().get(tenant.name.as_str()).await?;
        let is_alive = live.is_some_and(|live| {
            live.metadata.uid.as_ref() == Some(&tenant.uid)
                && live.metadata.deletion_timestamp.is_none()
        });
        if !is_alive {
            return Ok(());
        }

        let markers = tenant.markers();
        let namespace = json!({"metadata": {
            "name": name,
            "labels": markers.labels,
            "annotations": markers.annotations,
        }});
        let api = self.client.api(&NAMESPACES);
        api.create(&namespace).await.unless(409)?;
        self.directory.await_namespace(name).await
    }

    /// Waits until the host honours what was written, unless the tenant was ready before.
    async fn await_readiness(&self, tenant: &TenantEntry, defaults: &[String]) -> Result<State> {
        let was_ready = tenant.object().is_ready();
        for name in defaults {
            let namespace = self.directory.namespace(name);
            if namespace.is_none_or(|namespace| namespace.is_terminating()) {
                let why = format!("the namespace {name} was deleted, and will be made again");
                return Ok(State::Provisioning(why));
            }
            if !was_ready {
                self.provisioner.await_access(tenant, name).await?;
            }
        }
        if tenant.spec().suspended {
            return Ok(State::Suspended);
        }

        if !was_ready && !tenant.spec().quota.is_empty() {
            // In this order, nothing can be made between the count and the first reservation.
            self.registrar.await_quota(&tenant.name).await?;
            self.quotas.count(&tenant.name).await?;
        }
        if !was_ready && tenant.spec().has_pod_defaults() {
            self.registrar.probe(&tenant.name).await?;
        }
        Ok(State::Ready)
    }
}
