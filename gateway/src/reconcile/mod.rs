//! The life of a tenant on the host: admission, its first namespaces, repair, status and deletion.
//!
//! Every step can be repeated, and decides by what is there. So a kill at any point loses nothing,
//! and a replica that has lost the lead may finish the round that it is in. A write that fails
//! because the Tenant has changed is dropped: that change is on its way, and starts another round.

mod admit;
mod adoption;
mod delete;
mod expiry;
mod flows;
mod object_limit;
mod own_objects;
mod owner;
mod provision;
mod quota;
mod register;
mod rules;
mod run;
mod sleep;
mod status;
mod template;
mod triggers;
mod usage;

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::{Value, json};

pub(crate) use self::admit::check_prefix;
pub(crate) use self::flows::keep_flows;
pub(crate) use self::object_limit::ObjectCounter;
use self::quota::QuotaChecks;
use self::register::Register;
pub(crate) use self::rules::publish_rules;
pub(crate) use self::sleep::{Sleeper, record_last_uses};
use self::status::State;
pub(crate) use self::template::keep_templates;
pub(crate) use self::triggers::{follow_config, follow_issuer};
pub(crate) use self::usage::UsageMetrics;
use crate::directory::{Directory, Queue, TenantEntry};
use crate::guards::{Provisioner, Registrar};
use crate::host::{Client, HostError};
use crate::model::config::InForce;
use crate::model::labels::TENANT_FINALIZER;
use crate::model::tenant::{Tenant, TenantName};
use crate::quota::Quotas;

const RECHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A timer stands still while the machine is suspended, and a tenant's expiry does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

pub(crate) struct Reconciler {
    pub(crate) client: Client,
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
    pub(crate) config: InForce,
    pub(crate) registrar: Registrar,
    pub(crate) quotas: Quotas,
    pub(crate) quota_checks: QuotaChecks,
    pub(crate) register: Register,
    /// The image of the container that the view adds to some pods.
    pub(crate) hosts_image: Option<String>,
    /// The queue of the [`Sleeper`].
    pub(crate) sleep_queue: Queue,
}

/// What one round does to a tenant.
enum Step {
    Expire,
    /// Brings the expiry forward to this long from now.
    Shorten(Duration),
    Admit,
    Provision,
    /// Holds up the deletion, for this reason.
    KeepNamespaces(&'static str),
    Dismantle,
    /// Lets a deleted tenant go that was never admitted, and so owns no namespace.
    Release,
    Nothing,
}

impl Reconciler {
    /// Returns when the tenant needs another look, even if nothing changes.
    async fn reconcile(&self, name: TenantName) -> Result<Option<Duration>> {
        self.sleep_queue.push(name.clone());
        let registered = self.update_register().await;
        let Some(tenant) = self.directory.any_tenant(name.as_str()) else {
            registered?;
            self.clean_up_after(&name).await?;
            return Ok(None);
        };

        let time_left = expiry::time_left(&tenant);
        let outcome = match self.next_step(&tenant, time_left).await? {
            // Until the register reserves the prefix, the host lets others take names with it.
            Step::Admit if registered.is_err() => Ok(None),
            step => self.take_step(&tenant, step).await,
        };

        match registered.map_err(Into::into).and(outcome) {
            Ok(Some(state)) => self.report(&tenant, state).await?,
            Ok(None) => {}
            Err(error) => {
                let state = State::Failed(format!("{error:#}"));
                self.report(&tenant, state).await?;
                return Err(error);
            }
        }
        Ok(next_look(&tenant, time_left))
    }

    async fn next_step(
        &self,
        tenant: &TenantEntry,
        time_left: Option<Duration>,
    ) -> Result<Step, HostError> {
        if time_left == Some(Duration::ZERO) {
            return Ok(Step::Expire);
        }
        if let Some(max_ttl) = self.exceeded_ttl(tenant, time_left) {
            return Ok(Step::Shorten(max_ttl));
        }

        if tenant.is_terminating() {
            self.next_step_of_deletion(tenant).await
        } else if tenant.object().is_admitted() {
            Ok(Step::Provision)
        } else {
            Ok(Step::Admit)
        }
    }

    /// Returns the state to report, if the step has reached one.
    async fn take_step(&self, tenant: &TenantEntry, step: Step) -> Result<Option<State>> {
        match step {
            Step::Admit => return self.admit(tenant).await,
            Step::Provision => return self.provision(tenant).await,
            Step::Dismantle => return self.dismantle(tenant).await,
            Step::KeepNamespaces(why) => return Ok(Some(State::Terminating(why.into()))),
            Step::Expire => self.expire(tenant).await?,
            Step::Shorten(ttl) => self.shorten(tenant, ttl).await?,
            Step::Release => self.release(tenant).await?,
            Step::Nothing => {}
        }
        Ok(None)
    }

    /// Adds or removes our finalizer. `spec` is merged in by the same write.
    async fn set_finalizer(
        &self,
        tenant: &TenantEntry,
        present: bool,
        spec: Value,
    ) -> Result<Tenant, HostError> {
        let object = tenant.object();
        let mut finalizers = object.finalizers().to_vec();
        finalizers.retain(|name| name != TENANT_FINALIZER);
        if present {
            finalizers.push(TENANT_FINALIZER.into());
        }

        let patch = json!({
            "metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers},
            "spec": spec,
        });
        self.client
            .tenants()
            .merge(tenant.name.as_str(), &patch)
            .await
    }
}

/// How soon a tenant needs another round, if no watch starts one before.
fn next_look(tenant: &TenantEntry, time_left: Option<Duration>) -> Option<Duration> {
    // No watch tells of a new template, of what is deleted from a quota, or of a binding that a
    // host's operator makes.
    let spec = tenant.spec();
    let awaits_template = !tenant.object().is_admitted() && spec.template.is_some();
    // Nor does one tell of a finalizer that is added to a deleted CRD's object at the last moment.
    // And a CRD's deletion that has failed twice in a row is restarted only after a pause.
    let resources = tenant.resources();
    let mut definitions = resources.schema.definitions().iter();
    let awaits_objects = definitions.any(|one| one.is_terminating || tenant.is_terminating());
    // Nor of the end of what keeps a copy from being made, or a template from being followed.
    let awaits_rule =
        (spec.follow_template || !spec.copies.is_empty()) && !tenant.object().is_ready();
    let is_unwatched = awaits_template
        || awaits_rule
        || awaits_objects
        || !spec.quota.is_empty()
        || spec.suspended;
    let recheck = is_unwatched.then_some(RECHECK_INTERVAL);

    let expiry = time_left
        .filter(|left| !left.is_zero())
        .map(|left| left.min(LONGEST_SLEEP));
    expiry.into_iter().chain(recheck).min()
}
