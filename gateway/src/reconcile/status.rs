//! A Tenant's status conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::Reconciler;
use crate::directory::{Grant, TenantEntry};
use crate::host::{Client, HostError, Outcome};
use crate::model::tenant::{
    CONFLICT_REASON, READY, RULE_REASON, SUSPENDED_REASON, TEMPLATE_REASON, Tenant,
};

/// How far a tenant has come, and if it is not ready, why.
pub(super) enum State {
    Ready,
    Suspended,
    Conflict(String),
    TemplateRefused(String),
    /// It is usable, but lacks a copy or lags behind its template.
    RuleUnmet(String),
    Provisioning(String),
    Failed(String),
    Terminating(String),
}

/// Why a condition is false.
struct Problem {
    reason: &'static str,
    message: String,
}

impl State {
    fn into_problem(self) -> Option<Problem> {
        let (reason, message) = match self {
            Self::Ready => return None,
            Self::Suspended => (
                SUSPENDED_REASON,
                "it is suspended; lift that with `kubeveil tenant resume`".into(),
            ),
            Self::Conflict(message) => (CONFLICT_REASON, message),
            Self::TemplateRefused(message) => (TEMPLATE_REASON, message),
            Self::RuleUnmet(message) => (RULE_REASON, message),
            Self::Provisioning(message) => ("Provisioning", message),
            Self::Failed(message) => ("Failed", message),
            Self::Terminating(message) => ("Terminating", message),
        };
        Some(Problem { reason, message })
    }
}

impl Reconciler {
    /// Writes the status, if it says anything new.
    pub(super) async fn report(&self, tenant: &TenantEntry, state: State) -> Result<(), HostError> {
        let object = tenant.object();
        let mut conditions = vec![
            condition(object, READY, state.into_problem()),
            condition(object, "RolesResolved", self.unknown_role(tenant)),
        ];
        conditions.extend(sleep_condition(object));
        let namespaces = if object.is_admitted() {
            self.directory.namespaces_of(&tenant.name).len()
        } else {
            0
        };

        if object.status.as_ref().is_some_and(|old| {
            old.conditions == conditions && old.namespaces as usize == namespaces
        }) {
            return Ok(());
        }

        let status = json!({"conditions": conditions, "namespaces": namespaces});
        self.patch_status(object, status)
            .await
            .unless_raced()
            .map(drop)
    }

    fn unknown_role(&self, tenant: &TenantEntry) -> Option<Problem> {
        let mut roles = tenant.grants().iter().map(Grant::cluster_role);
        let role = roles.find(|role| self.directory.cluster_role_rules(role).is_none())?;
        Some(Problem {
            reason: "UnknownRole",
            message: format!("the host has no ClusterRole {role}"),
        })
    }

    /// An older CRD drops the field without a word, so the answer is checked.
    pub(super) async fn record_admission(
        &self,
        tenant: &Tenant,
    ) -> Result<Option<State>, HostError> {
        let status = json!({"admittedUid": tenant.uid()});
        match self.patch_status(tenant, status).await {
            Ok(stored) if !stored.is_admitted() => Ok(Some(State::Failed(
                "the host's Tenant CRD is out of date; run `kubeveil init`".into(),
            ))),
            written => written.unless_raced().map(|_| None),
        }
    }

    pub(super) async fn patch_status(
        &self,
        tenant: &Tenant,
        status: Value,
    ) -> Result<Tenant, HostError> {
        patch_status(&self.client, tenant, status).await
    }
}

/// It fails with 409 if the Tenant has changed since it was read.
pub(super) async fn patch_status(
    client: &Client,
    tenant: &Tenant,
    status: Value,
) -> Result<Tenant, HostError> {
    let patch = json!({
        "metadata": {"resourceVersion": tenant.resource_version()},
        "status": status,
    });
    client
        .tenants()
        .merge_status(&tenant.name_any(), &patch)
        .await
}

/// Only a tenant with a schedule has it.
fn sleep_condition(tenant: &Tenant) -> Option<Condition> {
    let policy = &tenant.spec.sleep;
    if policy.schedule.is_empty() {
        return None;
    }
    let problem = policy.check().err().map(|error| Problem {
        reason: "UnknownTimeZone",
        message: error.to_string(),
    });
    Some(condition(tenant, "SleepScheduled", problem))
}

/// A condition that is true unless there is a problem.
fn condition(tenant: &Tenant, kind: &'static str, problem: Option<Problem>) -> Condition {
    let status = if problem.is_none() { "True" } else { "False" };
    let Problem { reason, message } = problem.unwrap_or(Problem {
        reason: kind,
        message: String::new(),
    });
    let unchanged = tenant.condition(kind).filter(|old| old.status == status);
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: tenant.metadata.generation,
        last_transition_time: unchanged.map_or_else(
            || Time(Timestamp::now()),
            |old| old.last_transition_time.clone(),
        ),
    }
}
