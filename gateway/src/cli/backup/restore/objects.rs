//! Restores one object. What a create cannot bring follows in further writes: a status, the field
//! managers, and owners that come later.

use anyhow::Result;
use kubeveil_controller::{Json, Resource};
use serde_json::{Map, Value, json};

use super::{Progress, Run, UNFINISHED, count, fresh};
use crate::cli::backup::kind::{Kind, managers, owners};
use crate::cli::backup::left_out::is_only_shown;
use crate::cli::session::{Refused, Verb, escape};
use crate::host::resources::{CLAIMS, NAMESPACES};

const MANAGER: &str = "kubeveil-restore";
const MAPS: [&str; 2] = ["labels", "annotations"];

impl Run<'_> {
    pub(super) async fn put(&self, kind: &Resource, saved: &Value) -> Result<Progress> {
        let live = match self.existing(kind, saved).await? {
            Some(live) => live,
            None => self.put_new(kind, saved).await?,
        };
        self.await_kind(kind, saved).await?;

        if !kind.is_custom() && kind.plural == "serviceaccounts" && saved.name() == "default" {
            self.complete(kind, saved, &live).await?;
        }
        if live.annotation(UNFINISHED) != marker(saved) {
            return self.reattach(kind, saved, &live, false).await;
        }
        self.put_status(kind, saved, &live).await?;
        self.finish(kind, saved, false).await
    }

    /// The tenant's object of this name, which is counted.
    pub(super) async fn existing(&self, kind: &Resource, saved: &Value) -> Result<Option<Value>> {
        let live = self.get(kind, saved.namespace(), saved.name()).await?;
        match &live {
            Some(live) if live.is_terminating() => {
                return Err(Refused("one of its name is still being deleted".into()).into());
            }
            Some(_) => count(&self.tally.present),
            None => {}
        }
        Ok(live)
    }

    pub(super) async fn get(
        &self,
        kind: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let found = self
            .session
            .call(Verb::Get, &kind.path(namespace, name))
            .await?
            .found()?;
        Ok(found.filter(|object| !is_only_shown(object)))
    }

    async fn put_new(&self, kind: &Resource, saved: &Value) -> Result<Value> {
        let mut object = fresh::copy(kind, saved, self.is_clone());
        let (found, missing) = self.find_owners(saved).await?;
        object.set("metadata.ownerReferences", found);
        if !missing.is_empty() || saved.has("status") || applier(saved).is_some() {
            let mut annotations = entries(&object, "annotations");
            annotations.insert(UNFINISHED.into(), marker(saved).into());
            object.set("metadata.annotations", annotations);
        }

        if *kind == CLAIMS {
            return self.create_claim(saved, object).await;
        }
        self.create(kind, saved, object).await
    }

    /// Writes under the name of the object's own manager. Another's would make that one's next
    /// server-side apply a conflict.
    pub(super) async fn create(
        &self,
        kind: &Resource,
        saved: &Value,
        mut object: Value,
    ) -> Result<Value> {
        let query = manager_query(saved);
        let answer = match applier(saved).filter(|_| keeps_its_managers(kind)) {
            Some(applier) => {
                // The next apply would remove the labels and annotations that others have added.
                for map in MAPS {
                    let applied = &applier["fieldsV1"]["f:metadata"][format!("f:{map}")];
                    let mut kept = entries(&object, map);
                    kept.retain(|key, _| {
                        key == UNFINISHED || !applied[format!("f:{key}")].is_null()
                    });
                    object["metadata"].set(map, kept);
                }
                let url = kind.path("", saved.name()) + &query;
                self.session.call(Verb::Apply(&object), &url).await?
            }
            None => {
                let url = kind.collection(saved.namespace()) + &query;
                self.session.call(Verb::Create(&object), &url).await?
            }
        };
        let created = answer.accepted()?;
        count(&self.tally.created);
        Ok(created)
    }

    /// Adds what it lacks to an object that the host makes by itself, and changes nothing else.
    pub(super) async fn complete(
        &self,
        kind: &Resource,
        saved: &Value,
        live: &Value,
    ) -> Result<()> {
        let mut patch = json!({});
        for map in MAPS {
            let mut lacking = entries(saved, map);
            lacking.retain(|key, _| key != UNFINISHED && live["metadata"][map][key].is_null());
            patch.set(&format!("metadata.{map}"), lacking);
        }
        if !live.has("automountServiceAccountToken") {
            patch.set(
                "automountServiceAccountToken",
                saved["automountServiceAccountToken"].clone(),
            );
        }
        for list in ["imagePullSecrets", "secrets"] {
            let present = live.items(list);
            let lacking = Vec::from_iter(
                saved
                    .items(list)
                    .iter()
                    .filter(|one| !present.contains(one)),
            );
            if !lacking.is_empty() {
                patch[list] = present.iter().chain(lacking).cloned().collect();
            }
        }

        if patch == json!({}) {
            return Ok(());
        }
        self.merge(kind, saved, &patch).await
    }

    /// Unless somebody has written one since the object was created.
    async fn put_status(&self, kind: &Resource, saved: &Value, live: &Value) -> Result<()> {
        let is_written = managers(live)
            .iter()
            .any(|one| one["subresource"] == "status");
        if !saved.has("status") || saved["status"] == live["status"] || is_written {
            return Ok(());
        }

        let mut patch = json!({"status": saved["status"]});
        // Generations start anew, so the operator has not seen this one.
        if patch.at("status.observedGeneration").is_number() {
            patch.set("status.observedGeneration", 0);
        }
        let path = kind.path(saved.namespace(), saved.name());
        let url = format!("{path}/status{}", manager_query(saved));
        self.session
            .call(Verb::Merge(&patch), &url)
            .await?
            .found()
            .map(drop)
    }

    /// For an object that has waited for its owners.
    pub(super) async fn go_on(
        &self,
        kind: &Resource,
        saved: &Value,
        is_last: bool,
    ) -> Result<Progress> {
        match self.get(kind, saved.namespace(), saved.name()).await? {
            Some(live) if live.annotation(UNFINISHED) != marker(saved) => {
                self.reattach(kind, saved, &live, is_last).await
            }
            _ => self.finish(kind, saved, is_last).await,
        }
    }

    /// A release deletes the tenant's own objects and orphans their dependents. Those get the
    /// restored ones as their owners.
    async fn reattach(
        &self,
        kind: &Resource,
        saved: &Value,
        live: &Value,
        is_last: bool,
    ) -> Result<Progress> {
        if live.uid() != saved.uid() || owners(live).len() >= owners(saved).len() {
            return Ok(Progress::Done);
        }
        let (mut found, missing) = self.find_owners(saved).await?;
        if !missing.is_empty() && !is_last {
            return Ok(Progress::AwaitsOwners);
        }
        // An owner that has kept its UID has let go on purpose.
        found.retain(|owner| {
            !owners(saved)
                .iter()
                .chain(owners(live))
                .any(|known| known["uid"] == owner["uid"])
        });
        if !found.is_empty() {
            let all = [owners(live), &found].concat();
            self.merge(kind, saved, &json!({"metadata": {"ownerReferences": all}}))
                .await?;
        }
        Ok(Progress::Done)
    }

    /// The last write for an object, once its owners are there, or else none can come any more.
    async fn finish(&self, kind: &Resource, saved: &Value, is_last: bool) -> Result<Progress> {
        let (found, missing) = self.find_owners(saved).await?;
        if !missing.is_empty() && !is_last {
            return Ok(Progress::AwaitsOwners);
        }
        for owner in missing {
            eprintln!(
                "warning: {} loses its owner, the {} {}, which the tenant does not have",
                kind.describe(saved),
                owner.text("kind"),
                owner.text("name")
            );
        }

        let mut patch = json!({});
        patch.set("metadata.ownerReferences", found);
        if keeps_its_managers(kind) {
            for map in MAPS {
                patch.set(&format!("metadata.{map}"), entries(saved, map));
            }
        } else {
            patch.set("metadata.managedFields", managers(saved).to_vec());
        }
        patch["metadata"]["annotations"][UNFINISHED] = Value::Null;
        self.merge(kind, saved, &patch).await?;
        Ok(Progress::Done)
    }

    pub(super) async fn merge(&self, kind: &Resource, saved: &Value, patch: &Value) -> Result<()> {
        let url = format!(
            "{}?fieldManager={MANAGER}",
            kind.path(saved.namespace(), saved.name())
        );
        // What has gone since, such as a Job that is over, needs no more.
        self.session
            .call(Verb::Merge(patch), &url)
            .await?
            .found()
            .map(drop)
    }

    /// The references to the owners that exist, with their present UIDs, and those to the others.
    /// With a UID of the backup's, the garbage collector would delete the object.
    async fn find_owners<'a>(&self, saved: &'a Value) -> Result<(Vec<Value>, Vec<&'a Value>)> {
        let mut found = Vec::new();
        let mut missing = Vec::new();
        for reference in owners(saved) {
            if self.deleted.contains(reference.text("uid")) {
                continue;
            }
            let owner = match self
                .header
                .resources
                .iter()
                .find(|kind| kind.is_kind_of(reference))
            {
                Some(kind) => {
                    self.get(kind, saved.namespace(), reference.text("name"))
                        .await?
                }
                None => None,
            };
            match owner.filter(|owner| !owner.is_terminating()) {
                Some(owner) => {
                    let mut reference = reference.clone();
                    reference.set("uid", owner.uid());
                    found.push(reference);
                }
                None => missing.push(reference),
            }
        }
        Ok((found, missing))
    }
}

/// Whether the gateway ignores `managedFields` in a write.
fn keeps_its_managers(kind: &Resource) -> bool {
    *kind == NAMESPACES || kind.is_stored()
}

fn marker(saved: &Value) -> &str {
    Some(saved.uid())
        .filter(|uid| !uid.is_empty())
        .unwrap_or("true")
}

/// The manager that has written the object by a server-side apply, if one has.
fn applier(saved: &Value) -> Option<&Value> {
    managers(saved)
        .iter()
        .find(|one| one["operation"] == "Apply" && !one.has("subresource"))
}

/// Names the manager that is likeliest to write the object again: the one with the most fields.
fn manager_query(saved: &Value) -> String {
    let writers = managers(saved).iter().filter(|one| !one.has("subresource"));
    let largest = writers.max_by_key(|one| one["fieldsV1"].to_string().len());
    let name = applier(saved)
        .or(largest)
        .map_or(MANAGER, |one| one.text("manager"));
    format!("?fieldManager={}", escape(name))
}

fn entries(object: &Value, map: &str) -> Map<String, Value> {
    object["metadata"][map]
        .as_object()
        .cloned()
        .unwrap_or_default()
}
