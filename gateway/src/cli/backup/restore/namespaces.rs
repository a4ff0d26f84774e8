//! Restores a namespace, and the starter policy that the gateway gives each new one.

use anyhow::{Result, ensure};
use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::{Progress, Run, count, fresh};
use crate::cli::backup::kind::Kind;
use crate::cli::session::{Verb, escape};
use crate::guards::STARTER_NAME;
use crate::host::Outcome;
use crate::host::resources::{NAMESPACES, NETWORK_POLICIES};
use crate::model::labels::STARTER_NOTE;
use crate::model::markers::{POD_SECURITY_LABEL, strictness};

impl Run<'_> {
    pub(super) async fn put_namespace(&self, saved: &Value) -> Result<Progress> {
        let name = saved.name();
        // The tenant's own level may be stricter than the one that was asked for in the original.
        let mut saved = saved.clone();
        let level = saved
            .at_mut("metadata.labels")
            .and_then(Value::as_object_mut)
            .and_then(|labels| labels.remove(POD_SECURITY_LABEL))
            .unwrap_or_default();

        let live = match self.existing(&NAMESPACES, &saved).await? {
            Some(live) => live,
            None => {
                self.refuse_released(&saved).await?;
                let namespace = fresh::copy(&NAMESPACES, &saved, self.is_clone());
                self.create(&NAMESPACES, &saved, namespace).await?
            }
        };
        self.complete(&NAMESPACES, &saved, &live).await?;
        if strictness(level.as_str().unwrap_or_default())
            > strictness(live.label(POD_SECURITY_LABEL))
        {
            let patch = json!({"metadata": {"labels": {POD_SECURITY_LABEL: level}}});
            self.merge(&NAMESPACES, &saved, &patch).await?;
        }

        // Pods need this account. Once the tenant can read it, the starter policy is there too.
        self.await_path(&format!(
            "/api/v1/namespaces/{}/serviceaccounts/default",
            escape(name)
        ))
        .await?;
        if !self.with_starter.contains(name) && self.has_new_starter(name).await? {
            let path = NETWORK_POLICIES.path(name, STARTER_NAME);
            self.session.call(Verb::Delete, &path).await?.found()?;
        }
        Ok(Progress::Done)
    }

    /// The tenant may have narrowed it, so the backup's takes the place of a new one.
    pub(super) async fn put_starter(&self, saved: &Value) -> Result<Progress> {
        if !self.has_new_starter(saved.namespace()).await? {
            return self.put(&NETWORK_POLICIES, saved).await;
        }

        let mut policy = fresh::copy(&NETWORK_POLICIES, saved, self.is_clone());
        policy.remove("metadata.ownerReferences");
        let path = NETWORK_POLICIES.path(saved.namespace(), STARTER_NAME);
        self.session
            .call(Verb::Replace(&policy), &path)
            .await?
            .accepted()?;
        count(&self.tally.present);
        Ok(Progress::Done)
    }

    /// Deleting a tenant releases what it had adopted. A second copy would run beside that.
    async fn refuse_released(&self, saved: &Value) -> Result<()> {
        if self.is_clone() {
            return Ok(());
        }
        let name = saved.name();
        let on_host = self
            .host
            .api(&NAMESPACES)
            .get(name)
            .await
            .unless(403)?
            .flatten();
        ensure!(
            on_host.is_none_or(|live| live.uid() != saved.uid()),
            "the host still has it; first run `kubeveil tenant adopt {} {name}`",
            self.header.tenant
        );
        Ok(())
    }

    /// Whether the namespace has the gateway's starter policy, with the spec that it was created with.
    async fn has_new_starter(&self, namespace: &str) -> Result<bool> {
        let starter = self.get(&NETWORK_POLICIES, namespace, STARTER_NAME).await?;
        Ok(starter.is_some_and(|starter| {
            starter.at("metadata.generation") == 1 && !starter.annotation(STARTER_NOTE).is_empty()
        }))
    }
}
