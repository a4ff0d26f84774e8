//! Gives a claim its retained volume again.
//!
//! A file can name any volume, but only the host writes a volume's `claimRef`. So that decides: it
//! must name this very claim of the backup, in a namespace of the tenant that is being restored.
//! The volume is then reserved for the claim's name, and is at no moment free for another.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use super::{Run, count};
use crate::host::resources::{CLAIMS, NAMESPACES, VOLUMES};
use crate::model::labels::TENANT_LABEL;

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const VOLUME_NAME: &str = "spec.volumeName";
const CLAIM_UID: &str = "spec.claimRef.uid";

impl Run<'_> {
    pub(super) async fn create_claim(&self, saved: &Value, mut claim: Value) -> Result<Value> {
        let name = saved.text(VOLUME_NAME);
        if !self.has_volume(saved).await? {
            self.ask_for_another(saved, &mut claim);
            let created = self.create(&CLAIMS, saved, claim).await?;
            if !name.is_empty() && created.text(VOLUME_NAME) != name {
                count(&self.tally.new_volumes);
                if !self.is_clone() {
                    eprintln!(
                        "warning: the claim {} starts without its data, since this host has not \
                         retained the volume {name} for it",
                        Key::of(saved)
                    );
                }
            }
            return Ok(created);
        }

        self.reserve(saved).await?;
        claim.remove(VOLUME_NAME);
        let created = self.create(&CLAIMS, saved, claim).await;
        let Ok(created) = created else {
            self.cancel_reservation(saved).await?;
            return created;
        };

        self.wait_for(&format!("the volume {name} to be bound"), async || {
            let claim = self
                .get(&CLAIMS, saved.namespace(), saved.name())
                .await?
                .unwrap_or_default();
            let bound = claim.text(VOLUME_NAME);
            ensure!(
                bound.is_empty() || bound == name,
                "the host has given it the volume {bound}, and not {name}"
            );
            Ok(claim.text("status.phase") == "Bound")
        })
        .await?;
        count(&self.tally.kept_volumes);
        Ok(created)
    }

    /// Whether the claim's volume is retained, and was this claim's or is reserved for it already.
    async fn has_volume(&self, saved: &Value) -> Result<bool> {
        if self.is_clone() || saved.text(VOLUME_NAME).is_empty() {
            return Ok(false);
        }
        let volume = self.volume_of(saved).await?;
        let holder = volume.at("spec.claimRef");
        let was_its_own = volume.text(CLAIM_UID) == saved.uid() || !volume.has(CLAIM_UID);
        let is_retained = volume.text("spec.persistentVolumeReclaimPolicy") == "Retain"
            && !volume.is_terminating();
        if !was_its_own
            || !is_retained
            || holder["name"] != saved.name()
            || holder.text("namespace").is_empty()
        {
            return Ok(false);
        }

        // A namespace has one UID under both of its names.
        let on_host = self
            .host
            .api(&NAMESPACES)
            .get(holder.text("namespace"))
            .await?;
        let own = self.get(&NAMESPACES, "", saved.namespace()).await?;
        Ok(on_host
            .zip(own)
            .is_some_and(|(on_host, own)| on_host.uid() == own.uid()))
    }

    /// Returns once the host's binder knows of it. Before that, it would provision a new volume.
    async fn reserve(&self, saved: &Value) -> Result<()> {
        let name = saved.text(VOLUME_NAME);
        self.wait_for(&format!("the volume {name} to be released"), async || {
            let volume = self.volume_of(saved).await?;
            if !volume.has(CLAIM_UID) {
                return Ok(volume.text("status.phase") == "Available");
            }
            if volume.text("status.phase") == "Released" && volume.text(CLAIM_UID) == saved.uid() {
                // With the annotation, the binder could take the reservation off by itself.
                let patch = json!({
                    "metadata": {
                        "resourceVersion": volume.resource_version(),
                        "annotations": {BOUND_BY_CONTROLLER: null},
                    },
                    "spec": {"claimRef": {"uid": null, "resourceVersion": null}},
                });
                self.host.api(&VOLUMES).merge(name, &patch).await?;
            }
            Ok(false)
        })
        .await
    }

    /// Makes the volume Released again, or any later claim of that name would get it.
    async fn cancel_reservation(&self, saved: &Value) -> Result<()> {
        let volume = self.volume_of(saved).await?;
        let has_claim = self
            .get(&CLAIMS, saved.namespace(), saved.name())
            .await?
            .is_some();
        if !has_claim && !volume.has(CLAIM_UID) {
            let patch = json!({
                "metadata": {"resourceVersion": volume.resource_version()},
                "spec": {"claimRef": {"uid": saved.uid()}},
            });
            self.host.api(&VOLUMES).merge(volume.name(), &patch).await?;
        }
        Ok(())
    }

    /// A volume that the tenant had named itself stays named, and the guards judge that.
    fn ask_for_another(&self, saved: &Value, claim: &mut Value) {
        let was_chosen = saved.annotation(BOUND_BY_CONTROLLER).is_empty() && saved.has(VOLUME_NAME);
        if !was_chosen || self.is_clone() {
            claim.remove(VOLUME_NAME);
        }
        // With an empty class, the clone's claim would take any static volume.
        if was_chosen && self.is_clone() && claim.at("spec.storageClassName") == "" {
            claim.remove("spec.storageClassName");
        }
        if let Some(labels) = claim.at_mut("spec.selector.matchLabels")
            && labels[TENANT_LABEL] == self.header.tenant
        {
            labels[TENANT_LABEL] = self.session.tenant.name_any().into();
        }
    }

    /// Null if the host has no such volume.
    async fn volume_of(&self, saved: &Value) -> Result<Value> {
        let volume = self.host.api(&VOLUMES).get(saved.text(VOLUME_NAME)).await?;
        Ok(volume.unwrap_or_default())
    }
}
