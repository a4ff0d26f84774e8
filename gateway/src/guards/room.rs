//! Creates the gateway's objects where a tenant's own quota has no room for them.
//!
//! The host admits by the limits in a quota's status, which a tenant cannot write. So the limit is
//! taken out of the status for a moment. If that is cut short, the host's quota controller puts it
//! back.

use std::sync::OnceLock;

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::guard::{GuardKind, ISOLATION, RESERVED_PREFIX};
use crate::host::resources::{NAMESPACES, RESOURCE_QUOTAS};
use crate::host::{Api, Client, HostError, Outcome, poll_until};
use crate::model::markers::AWAITING_GUARD_LABEL;

/// Returns `None` if the object exists already.
pub(super) async fn create(
    client: &Client,
    namespace: &str,
    kind: GuardKind,
    object: &Value,
) -> Result<Option<Value>, HostError> {
    let api = client.api(&kind.resource()).within(namespace);
    let refusal = match api.create(object).await.unless(409) {
        Err(error) if is_from_a_quota(&error) => error,
        outcome => return outcome,
    };
    // The host asks its quotas before it sees that the name is taken.
    if api.get(object.name()).await?.is_some() {
        return Ok(None);
    }

    let limits = Limits {
        quotas: client.api(&RESOURCE_QUOTAS).within(namespace),
        counted: api,
        keys: quota_keys(kind),
    };
    if !limits.lift().await? {
        return Err(refusal);
    }

    // A tenant's writes have the controller put the limit back. So that it cannot keep a
    // restriction out in that way, they are refused until the restriction is there.
    let is_restriction = matches!(kind, GuardKind::LimitRange | GuardKind::ResourceQuota)
        || object.name() == ISOLATION;
    let hold_writes = async |value: Option<&str>| {
        if is_restriction {
            let patch = json!({"metadata": {"labels": {AWAITING_GUARD_LABEL: value}}});
            client.api(&NAMESPACES).merge(namespace, &patch).await?;
        }
        Ok::<_, HostError>(())
    };
    hold_writes(Some("true")).await?;
    let created = limits.create_past(object).await;
    let restored = limits.restore().await;
    if created.is_ok() {
        hold_writes(None).await?;
    }
    restored.and(created)
}

/// What the tenant's quotas in one namespace say of one kind.
struct Limits {
    quotas: Api,
    counted: Api,
    keys: &'static [&'static str],
}

impl Limits {
    /// Returns whether any of the tenant's quotas counts the kind.
    async fn lift(&self) -> Result<bool, HostError> {
        let counting = self.counting().await?;
        for (quota, key) in &counting {
            if !quota["status"]["hard"][key].is_null() {
                let patch = json!({"status": {"hard": {*key: null}}});
                let lifted = self.quotas.merge_status(quota.name(), &patch).await;
                lifted.unless_raced()?;
            }
        }
        Ok(!counting.is_empty())
    }

    /// Admission learns of the lifted limits through a watch, so this tries until it has.
    async fn create_past(&self, object: &Value) -> Result<Option<Value>, HostError> {
        let created = OnceLock::new();
        let action = format!("make room for {} in the tenant's quotas", object.name());
        poll_until(action, || async {
            match self.counted.create(object).await.unless(409) {
                Err(error) if is_from_a_quota(&error) => self.lift().await.map(|_| false),
                outcome => Ok(created.set(outcome?).is_ok()),
            }
        })
        .await?;
        Ok(created.into_inner().flatten())
    }

    /// The host counted nothing while a limit was lifted, so this also sets what is used.
    async fn restore(&self) -> Result<(), HostError> {
        poll_until("put the limits of the tenant's quotas back", || async {
            let mut is_restored = true;
            for (quota, key) in self.counting().await? {
                if quota["status"]["hard"][key].is_null() {
                    let used = self.counted.count().await?.to_string();
                    let patch = json!({
                        "metadata": {"resourceVersion": quota.resource_version()},
                        "status": {"hard": {key: quota["spec"]["hard"][key]}, "used": {key: used}},
                    });
                    let restored = self.quotas.merge_status(quota.name(), &patch).await;
                    is_restored &= restored.unless_raced()?.is_some();
                }
            }
            Ok(is_restored)
        })
        .await
    }

    /// Each of the tenant's quotas that counts the kind, with the key by which it does.
    async fn counting(&self) -> Result<Vec<(Value, &'static str)>, HostError> {
        let mut counting = Vec::new();
        for quota in self.quotas.list().await? {
            for &key in self.keys {
                let has_limit = !quota["spec"]["hard"][key].is_null();
                if has_limit && !quota.name().starts_with(RESERVED_PREFIX) {
                    counting.push((quota.clone(), key));
                }
            }
        }
        Ok(counting)
    }
}

fn quota_keys(kind: GuardKind) -> &'static [&'static str] {
    match kind {
        GuardKind::LimitRange => &["count/limitranges"],
        GuardKind::NetworkPolicy => &["count/networkpolicies.networking.k8s.io"],
        GuardKind::ResourceQuota => &["resourcequotas", "count/resourcequotas"],
        GuardKind::RoleBinding => &["count/rolebindings.rbac.authorization.k8s.io"],
    }
}

fn is_from_a_quota(error: &HostError) -> bool {
    let message = error.status().map_or("", |status| &status.message);
    error.is(403)
        && (message.contains("exceeded quota") || message.contains("status unknown for quota"))
}
