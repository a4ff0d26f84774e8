//! Takes each adoption from one phase to the next. Each change of phase starts another round.

use anyhow::Result;
use kubeveil_controller::Json;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Reconciler;
use super::sleep::wake_released;
use crate::directory::{Phase, TenantEntry};
use crate::guards::adoption::{self, REPLICA_LAG, change_status};
use crate::host::resources::NAMESPACES;
use crate::host::{HostError, Outcome, poll_until};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::model::labels::{RELEASED_LABEL, TENANT_LABEL};
use crate::model::markers::{ASKED_LEVEL_LABEL, Markers, POD_SECURITY_LABEL};
use crate::model::tenant::{Adoption, AdoptionPhase, Tenant};

/// The Tenant's status holds the message, and each replica holds that.
const MAX_REASONS: usize = 10;

impl Reconciler {
    /// Brings the records in line with the namespaces. It comes first in a round, so that no
    /// failure keeps a name with the tenant. Returns whether a record has changed.
    pub(super) async fn review_adoptions(&self, tenant: &TenantEntry) -> Result<bool, HostError> {
        let records = tenant.object().adoptions();
        let mut has_changed = false;
        for (name, record) in records {
            if self.must_leave(tenant, name, record).await? {
                self.record(
                    tenant,
                    name,
                    Some(Adoption::new(&record.uid, AdoptionPhase::Leaving)),
                )
                .await?;
                has_changed = true;
            }
        }
        // These are left from a tenant of this name that was removed by force, as prefixed ones can be.
        for name in self.directory.owners().adopted_by(&tenant.name) {
            if !records.contains_key(&name)
                && let Some(live) = self.client.api(&NAMESPACES).get(&name).await?
                && live.label(TENANT_LABEL) == tenant.name.as_str()
            {
                self.record(
                    tenant,
                    &name,
                    Some(Adoption::new(live.uid(), AdoptionPhase::Joining)),
                )
                .await?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Call it once the register, the guards and the webhooks are as this version of the tenant has
    /// them. One namespace that fails holds up no other.
    pub(super) async fn advance_adoptions(&self, tenant: &TenantEntry) -> Result<()> {
        let records = tenant.object().adoptions();
        let mut outcome = Ok(());
        let mut is_settled = true;
        for (name, record) in records {
            let step = match record.phase {
                AdoptionPhase::Requested => Box::pin(self.begin(tenant, name, record)).await,
                AdoptionPhase::Joining => Box::pin(self.show(tenant, name, record)).await,
                AdoptionPhase::Leaving => Box::pin(self.give_back(tenant, name, record)).await,
                AdoptionPhase::Adopted | AdoptionPhase::Refused => continue,
            };
            is_settled &= step.is_err();
            outcome = outcome.and(step);
        }
        if is_settled && tenant.object().is_renaming() {
            self.raise_names_version(tenant).await?;
        }
        outcome
    }

    /// For a round in which the guards are not all as they should be. Taking rights away cannot wait
    /// for that.
    pub(super) async fn finish_releases(&self, tenant: &TenantEntry) -> Result<()> {
        for (name, record) in tenant.object().adoptions() {
            if record.phase == AdoptionPhase::Leaving {
                Box::pin(self.give_back(tenant, name, record)).await?;
            }
        }
        Ok(())
    }

    async fn must_leave(
        &self,
        tenant: &TenantEntry,
        name: &str,
        record: &Adoption,
    ) -> Result<bool, HostError> {
        if !record.is_held() {
            return Ok(record.phase == AdoptionPhase::Requested && tenant.is_terminating());
        }
        let expected = Some((tenant.name.clone(), record.uid.clone()));
        let known = self
            .directory
            .namespace(name)
            .filter(|known| known.adopted == expected);
        match known.as_ref().map(|known| &known.phase) {
            Some(Phase::Emptied) => return Ok(true),
            Some(Phase::Emptying { .. }) => return Ok(false),
            Some(Phase::Active) if !tenant.is_terminating() => return Ok(false),
            // The directory may lag, so the host decides.
            Some(Phase::Active) | None => {}
        }
        let Some(live) = self.live(name, record).await? else {
            return Ok(true);
        };
        // One that is being deleted keeps its guards to the end. One that has lost its label is no
        // longer confined, so the tenant must lose its rights there.
        Ok(live.label(TENANT_LABEL) != tenant.name.as_str()
            || (tenant.is_terminating() && !live.is_terminating()))
    }

    /// The command has looked for obstacles too, but that may have been long ago.
    async fn begin(&self, tenant: &TenantEntry, name: &str, record: &Adoption) -> Result<()> {
        let mut obstacles = match self.live(name, record).await? {
            None => vec!["it has been deleted".into()],
            Some(live) if live.label(TENANT_LABEL) == tenant.name.as_str() => Vec::new(),
            Some(live) => {
                adoption::obstacles(&self.client, &tenant.name, tenant.object(), &live).await?
            }
        };
        if self
            .config
            .borrow()
            .dns
            .shared_services
            .iter()
            .any(|shared| shared.namespace == name)
        {
            obstacles
                .push("it is in dns.sharedServices, so every tenant trusts its Services".into());
        }
        obstacles.truncate(MAX_REASONS);

        let mut next = Adoption::new(&record.uid, AdoptionPhase::Refused);
        next.message = obstacles.join("; ");
        if obstacles.is_empty() {
            if !self.label(tenant, name, record).await? {
                anyhow::bail!("the namespace {name} has changed hands while it was being adopted");
            }
            self.directory.await_namespace(name).await?;
            next.phase = AdoptionPhase::Joining;
        }
        Ok(self.record(tenant, name, Some(next)).await?)
    }

    /// The admission policies refuse the label until they see the register name the namespace. So
    /// no guard or binding, all of which follow the label, can come before they know its accounts.
    async fn label(
        &self,
        tenant: &TenantEntry,
        name: &str,
        record: &Adoption,
    ) -> Result<bool, HostError> {
        let owner = std::sync::OnceLock::new();
        poll_until(
            format!("see the admission policies allow the adoption of {name}"),
            || async {
                let Some(live) = self.live(name, record).await? else {
                    return Ok(true);
                };
                if !live.label(TENANT_LABEL).is_empty() {
                    owner.get_or_init(|| live.label(TENANT_LABEL).to_owned());
                    return Ok(true);
                }
                match self
                    .client
                    .api(&NAMESPACES)
                    .merge(name, &first_markers(tenant, &live))
                    .await
                {
                    Err(error) if error.to_string().contains("'kubeveil-namespaces'") => Ok(false),
                    written => written.unless_raced().map(|_| false),
                }
            },
        )
        .await?;
        Ok(owner
            .get()
            .is_some_and(|owner| owner == tenant.name.as_str()))
    }

    async fn show(&self, tenant: &TenantEntry, name: &str, record: &Adoption) -> Result<()> {
        // The tenant may have made a namespace of this name since the obstacles were looked for.
        let prefixed = tenant.names.host_namespace(name);
        if self.client.api(&NAMESPACES).get(&prefixed).await?.is_some() {
            // It stays under the guards, since the tenant has had rights in it.
            anyhow::bail!("the tenant has made {prefixed}; delete that, or release {name}");
        }
        if !tenant.is_terminating() {
            self.provisioner.await_access(tenant, name).await?;
        }
        adoption::rename_accounts(&self.client, &tenant.name, (&prefixed, name), &[]).await?;
        self.recount(tenant).await?;
        Ok(self
            .record(
                tenant,
                name,
                Some(Adoption::new(&record.uid, AdoptionPhase::Adopted)),
            )
            .await?)
    }

    async fn give_back(&self, tenant: &TenantEntry, name: &str, record: &Adoption) -> Result<()> {
        // A replica that still shows the namespace could write in it, and so undo a step.
        sleep(REPLICA_LAG).await;
        adoption::release(
            &self.client,
            &tenant.name,
            (name, &record.uid),
            tenant.object().adoptions(),
        )
        .await?;
        if self
            .live(name, record)
            .await?
            .is_some_and(|live| !live.is_terminating())
        {
            wake_released(&self.client, tenant, name, &record.uid).await?;
        }
        self.recount(tenant).await?;
        Ok(self.record(tenant, name, None).await?)
    }

    async fn recount(&self, tenant: &TenantEntry) -> Result<()> {
        if !tenant.spec().quota.is_empty() {
            self.quotas.count(&tenant.name).await?;
        }
        Ok(())
    }

    /// Until every replica has the new names, one can serve a list under the old ones. So the version
    /// from which watches may resume is taken only after that.
    async fn raise_names_version(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        sleep(REPLICA_LAG).await;
        let url = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps");
        let version = self.client.present_version(&url).await?;
        let seen = tenant.object();
        let raise = |live: &Tenant| {
            let is_unchanged =
                live.adoptions() == seen.adoptions() && live.long_names().eq(seen.long_names());
            (is_unchanged && live.is_renaming())
                .then(|| json!({"renaming": null, "namesVersion": version.to_string()}))
        };
        change_status(&self.client, seen, raise).await.map(drop)
    }

    async fn live(&self, name: &str, record: &Adoption) -> Result<Option<Value>, HostError> {
        let live = self.client.api(&NAMESPACES).get(name).await?;
        Ok(live.filter(|live| live.uid() == record.uid))
    }

    async fn record(
        &self,
        tenant: &TenantEntry,
        name: &str,
        next: Option<Adoption>,
    ) -> Result<(), HostError> {
        adoption::record(&self.client, tenant.object(), name, next)
            .await
            .map(drop)
    }
}

/// A Pod Security level that is stricter than the tenant's stays, as if the tenant had asked for it.
fn first_markers(tenant: &TenantEntry, namespace: &Value) -> Value {
    let markers = tenant.markers();
    let tightened = markers.tightened_to(namespace.label(POD_SECURITY_LABEL));
    let mut patch = tightened.patch(&Markers::default());
    patch["metadata"]["resourceVersion"] = namespace.resource_version().into();
    let labels = &mut patch["metadata"]["labels"];
    labels[RELEASED_LABEL] = Value::Null;
    labels[ASKED_LEVEL_LABEL] = json!((tightened != markers).then(|| tightened.level()));
    // The level of an old version would let through what the present one refuses.
    labels[format!("{POD_SECURITY_LABEL}-version")] = Value::Null;
    patch
}
