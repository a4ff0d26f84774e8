//! Changes stored objects in etcd, past the API server.
//!
//! That server would refuse to take a node, a volume or an address from an object. It would also
//! call the tenant's webhooks, whose pods do not run yet.

use std::collections::HashSet;

use kubeveil_controller::{Json, Key, Resource, Scope};
use serde_json::Value;

use crate::{
    Error,
    context::Context,
    error::Doing,
    etcd::{Compare, Etcd, Put},
    names::markers,
    resources::paths,
    store::Store,
    switches::Switches,
};

const ATTEMPTS: usize = 10;

pub(super) struct Rewriter<'a> {
    context: &'a Context,
    etcd: Etcd,
    prefix: String,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(context: &'a Context, store: &Store) -> Result<Self, Error> {
        let (etcd, prefix) = store.objects()?;
        Ok(Self {
            context,
            etcd,
            prefix,
        })
    }

    /// The metadata of the objects in a scope.
    pub(super) async fn list(
        &self,
        resource: &Resource,
        scope: &Scope,
    ) -> Result<Vec<Value>, Error> {
        let api = self.context.virtual_cluster.api(resource).metadata_only();
        api.list_in(scope)
            .await
            .doing(format!("list the {}", resource.plural))
    }

    pub(super) async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Value>, Error> {
        let found = self.context.virtual_cluster.api(resource).get(key).await;
        found.doing(format!("read the {} {key}", resource.kind))
    }

    /// Edits each object in a scope.
    pub(super) async fn all(
        &self,
        resource: &Resource,
        scope: &Scope,
        edit: fn(&mut Value),
    ) -> Result<(), Error> {
        for listed in self.list(resource, scope).await? {
            self.one(resource, &Key::of(&listed), edit).await?;
        }
        Ok(())
    }

    /// Edits each object of which the host has no copy.
    pub(super) async fn uncopied(
        &self,
        resource: &Resource,
        on: &Switches,
        edit: fn(&mut Value),
    ) -> Result<(), Error> {
        let mut copied = HashSet::new();
        if on.syncs(resource) {
            let Context { host, names, .. } = self.context;
            let scope = self
                .context
                .host_scope(resource)
                .with_labels(names.copies_selector(resource));
            let copies = host.api(resource).metadata_only().list_in(&scope).await;
            for copy in copies.doing(format!("list the host's {}", resource.plural))? {
                copied.insert(copy.annotation(markers::OBJECT_UID).to_owned());
            }
        }
        for listed in self.list(resource, &Scope::default()).await? {
            if !copied.contains(listed.uid()) {
                self.one(resource, &Key::of(&listed), edit).await?;
            }
        }
        Ok(())
    }

    /// Edits one object, if it is there. It is stored as JSON, which the API server reads as it
    /// does protobuf.
    pub(super) async fn one(
        &self,
        resource: &Resource,
        key: &Key,
        edit: impl Fn(&mut Value),
    ) -> Result<(), Error> {
        let stored_key = self.stored_key(resource, key);
        for _ in 0..ATTEMPTS {
            let Some(before) = self.get(resource, key).await? else {
                return Ok(());
            };
            let mut after = before.clone();
            edit(&mut after);
            if after == before {
                return Ok(());
            }

            after.remove(paths::RESOURCE_VERSION);
            let unchanged = Compare::last_changed_at(&stored_key, before.version().cast_signed());
            let put = Put::new(stored_key.clone(), &after.to_string());
            if self.etcd.put(Some(unchanged), vec![put]).await? {
                return Ok(());
            }
        }
        let action = format!("rewrite the {} {key}", resource.kind);
        Err(Error::failed(action, "something else keeps changing it"))
    }

    pub(super) async fn delete(&self, resource: &Resource, key: &Key) -> Result<(), Error> {
        self.etcd.delete(&self.stored_key(resource, key)).await
    }

    fn stored_key(&self, resource: &Resource, key: &Key) -> String {
        let folder = match &*resource.plural {
            "apiservices" => "apiregistration.k8s.io/apiservices",
            "endpoints" => "services/endpoints",
            "nodes" => "minions",
            "services" => "services/specs",
            plural => plural,
        };
        format!("{}/{folder}/{key}", self.prefix)
    }
}
