//! A virtual cluster that the chart runs, as the commands see it from outside.

pub(super) mod forward;
mod helm;
mod progress;
mod volume;

use std::time::Duration;

use kubeveil_controller::{Api, Json, Key, Resource, Scope};
use kubeveil_program::Deletion;
use serde_json::{Value, json};

pub(super) use self::{
    helm::{Helm, Rendered, ValueFlags},
    progress::{Progress, Timeout},
    volume::{InPod, VolumePod},
};
use super::target::{CHART_LABEL, HostFlags, ReleaseFlags};
use crate::{
    Error, Names, arrival,
    context::Cluster,
    error::Doing,
    resources::{CLAIMS, PODS, SECRETS, SERVICES, STATEFUL_SETS},
};

pub(super) const REPLICAS: &str = "spec.replicas";

pub(super) struct Release {
    pub(super) host: Cluster,
    pub(super) names: Names,
    pub(super) flags: HostFlags,
}

impl Release {
    /// The release that the flags name. With `--namespace`, it may not exist.
    pub(super) async fn find(flags: &ReleaseFlags) -> Result<Self, Error> {
        let host = flags.host.connect().await?;
        let names = flags.find(&host, chart_selector()).await?;
        let names = names.ok_or("there is none; `kubeveil-syncer list` shows those that there are");
        Ok(Self {
            names: names.doing(format!("find the virtual cluster {}", flags.name))?,
            host,
            flags: flags.host.clone(),
        })
    }

    /// The key of its Service and of its StatefulSet.
    pub(super) fn key(&self) -> Key {
        self.names.on_host(&self.names.cluster)
    }

    /// The name of the claim that holds the control plane's data, in vcluster's chart too.
    pub(super) fn data_claim(&self) -> String {
        format!("data-{}-0", self.names.cluster)
    }

    /// The host's objects that the chart has made for it.
    pub(super) fn scope(&self) -> Scope {
        self.labelled(&format!("{},release", chart_selector()))
    }

    /// An object in its namespace.
    pub(super) async fn get(
        &self,
        resource: &Resource,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        let key = self.names.on_host(name);
        self.host
            .api(resource)
            .get(&key)
            .await
            .doing(format!("read the host {} {key}", resource.kind))
    }

    pub(super) async fn list(
        &self,
        resource: &Resource,
        scope: &Scope,
    ) -> Result<Vec<Value>, Error> {
        let listed = self.host.api(resource).list_in(scope).await;
        listed.doing(format!("list the host's {}", resource.plural))
    }

    pub(super) async fn patch(
        &self,
        resource: &Resource,
        name: &str,
        patch: Value,
    ) -> Result<(), Error> {
        let key = self.names.on_host(name);
        let patched = self.host.api(resource).merge(&key, "", &patch).await;
        patched
            .map(drop)
            .doing(format!("change the host {} {key}", resource.kind))
    }

    /// Keeps the host from deleting an object together with others.
    pub(super) async fn disown(&self, resource: &Resource, name: &str) -> Result<(), Error> {
        self.patch(
            resource,
            name,
            json!({"metadata": {"ownerReferences": null}}),
        )
        .await
    }

    pub(super) async fn service(&self) -> Result<Option<Value>, Error> {
        self.get(&SERVICES, &self.names.cluster).await
    }

    pub(super) async fn stateful_set(&self) -> Result<Value, Error> {
        let found = self.get(&STATEFUL_SETS, &self.names.cluster).await?;
        let found = found
            .filter(is_of_chart)
            .ok_or("the chart is not installed there");
        found.doing(format!("find the virtual cluster {}", self.key()))
    }

    /// Waits until the control plane's pods are gone. Its StatefulSet must want none.
    pub(super) async fn await_stop(&self, progress: &Progress) -> Result<(), Error> {
        let api = self.host.api(&PODS);
        let mut pods = Deletion::default();
        for pod in self.list(&PODS, &self.scope()).await? {
            pods.add_dependent(&api, &pod);
        }
        progress.delete(&pods).await
    }

    /// The record of a Helm that was killed would hold up the next.
    pub(super) async fn forget_killed_helm(&self, progress: &Progress) -> Result<(), Error> {
        let scope = self.labelled("owner=helm,status in (pending-install,pending-upgrade),name");
        let mut records = Deletion::default();
        for record in self.list(&SECRETS, &scope).await? {
            records.add(&self.host.api(&SECRETS), &record);
        }
        progress.delete(&records).await
    }

    /// The claims on which a vcluster of this name has kept its state.
    pub(super) async fn vclusters_claims(&self) -> Result<Vec<Value>, Error> {
        self.list(
            &CLAIMS,
            &self.labelled("app in (vcluster,vcluster-etcd),release"),
        )
        .await
    }

    /// The objects that match `labels`, whose last key must have the cluster's name as its value.
    pub(super) fn labelled(&self, labels: &str) -> Scope {
        let names = &self.names;
        Scope::namespace(&names.host_namespace).with_labels(format!("{labels}={}", names.cluster))
    }

    /// Tells the next start that the tenant's pods are to run again.
    pub(super) async fn mark_paused(&self) -> Result<(), Error> {
        let key = arrival::pause_mark(&self.names);
        let mark = json!({"metadata": {"namespace": key.namespace, "name": key.name}});
        ensure(&self.host.api(&SECRETS), &mark).await
    }
}

pub(super) fn chart_selector() -> String {
    format!("{}={}", CHART_LABEL.0, CHART_LABEL.1)
}

/// The version of Kubernetes in the image of the chart's StatefulSet.
pub(super) fn version_of(set: &Value) -> &str {
    let image = set.at("spec.template.spec.containers")[0].text("image");
    image.rsplit("-k8s").next().unwrap_or_default()
}

pub(super) fn is_of_chart(object: &Value) -> bool {
    object.label(CHART_LABEL.0) == CHART_LABEL.1
}

/// Creates an object, unless there is one of its name.
pub(super) async fn ensure(api: &Api, object: &Value) -> Result<(), Error> {
    let key = Key::of(object);
    let action = format!("make the host {} {key}", api.resource().kind);
    // Whoever is given a namespace may have no right to create or to read it.
    match api.get(&key).await {
        Ok(None) => api.create(object).await.map(drop).doing(action),
        Err(error) if error.code() == Some(403) && !api.resource().namespaced => Ok(()),
        found => found.map(drop).doing(action),
    }
}

/// How often a wait looks again.
const LOOK_EVERY: Duration = Duration::from_secs(1);
