//! The watches that feed the directory, and whom each change concerns.

use std::hash::RandomState;
use std::sync::Arc;

use anyhow::Result;
use kubeveil_controller::Scope;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::classes::Classes;
use super::namespace::NamespaceEntry;
use super::queue::Queue;
use super::roles::{BindingEntry, RoleEntry};
use super::schema::Schemas;
use super::uses::Uses;
use super::{Caches, Directory};
use crate::host::resources::{
    CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, DEFINITIONS, NAMESPACES, TENANTS, webhooks_of,
};
use crate::host::{Cache, Client, decode};
use crate::model::admission::{Configuration, Stage, owner_of_configuration};
use crate::model::api_groups::owner_of_definition;
use crate::model::host_names::{ADMIN_CLUSTER_ROLE, owner_of};
use crate::model::labels::OWNER_LABEL;
use crate::model::schema::{Definition, Schema};
use crate::model::tenant::TenantName;

impl Directory {
    /// Starts the watches in `tasks`, and returns once they have listed everything. Each tenant
    /// that is touched by a change, now or later, is put on `queue`.
    pub(crate) async fn start(
        client: &Client,
        schema: Schema,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let directory = Self(Arc::new(Caches {
            client: client.clone(),
            tenants: Cache::new(client, &TENANTS, Scope::default()),
            namespaces: Cache::new(client, &NAMESPACES, Scope::default()),
            owners: queue.owners.clone(),
            roles: Cache::new(client, &CLUSTER_ROLES, Scope::default()),
            bindings: Cache::new(client, &CLUSTER_ROLE_BINDINGS, Scope::labelled(OWNER_LABEL)),
            definitions: Cache::new(client, &DEFINITIONS, Scope::labelled(OWNER_LABEL))
                .metadata_only(),
            webhooks: Stage::BOTH
                .map(|stage| Cache::new(client, &webhooks_of(stage), Scope::labelled(OWNER_LABEL))),
            schemas: Arc::new(Schemas::new(schema)),
            nodes: Uses::of_nodes(client, &queue.owners),
            volumes: Uses::of_volumes(client, &queue.owners),
            classes: Arc::new(Classes::start(client, tasks).await?),
            changes: std::array::from_fn(|_| watch::Sender::new(())),
            shard_hasher: RandomState::new(),
        }));

        let Caches {
            tenants,
            namespaces,
            roles,
            bindings,
            definitions,
            webhooks,
            ..
        } = &*directory.0;
        let on_change = |react: fn(&Self, &Queue, &str)| {
            let directory = directory.clone();
            let queue = queue.clone();
            move |name: &str| react(&directory, &queue, name)
        };

        let reader = directory.clone();
        let read_tenant = move |object: &Value| reader.entry_of(decode(object)?);
        tasks.spawn(tenants.follow(read_tenant, on_change(Self::tenant_changed)));
        tasks.spawn(namespaces.follow(NamespaceEntry::of, on_change(Self::namespace_changed)));
        tasks.spawn(roles.follow(RoleEntry::of, on_change(Self::role_changed)));
        tasks.spawn(bindings.follow(BindingEntry::of, on_change(Self::binding_changed)));

        let read_definition = |crd: &Value| Definition::of(crd).map(Arc::new);
        tasks.spawn(definitions.follow(read_definition, on_change(Self::definition_changed)));
        for stage in webhooks {
            let read = |stored: &Value| Some(Arc::new(Configuration::of(stored)));
            tasks.spawn(stage.follow(read, on_change(Self::configuration_changed)));
        }
        tokio::try_join!(
            tenants.synced(),
            namespaces.synced(),
            roles.synced(),
            bindings.synced(),
            definitions.synced(),
            webhooks[0].synced(),
            webhooks[1].synced()
        )?;
        Ok(directory)
    }

    fn tenant_changed(&self, queue: &Queue, name: &str) {
        if let Ok(tenant) = name.parse() {
            self.touch(tenant, queue);
        }
    }

    fn namespace_changed(&self, queue: &Queue, host_name: &str) {
        // Once for the owner that it had, and once for the owner that it has.
        queue.push_owner_of(host_name);
        if TenantName::of_namespace(host_name).is_none() {
            let owner = self
                .namespace(host_name)
                .and_then(|entry| Some(entry.adopted.clone()?.0));
            self.0.owners.set(host_name, owner);
            self.0.nodes.reassign(host_name);
            self.0.volumes.reassign(host_name);
            queue.push_owner_of(host_name);
        }
    }

    fn role_changed(&self, queue: &Queue, role: &str) {
        if let Some(tenant) = owner_of(role) {
            return self.touch(tenant, queue);
        }
        if role == ADMIN_CLUSTER_ROLE {
            self.0
                .schemas
                .update_shared(|schema| schema.granting(self.cluster_role_rules(role)));
        }

        // The role is one of the host's, on which any tenant's streams may rely.
        for signal in &self.0.changes {
            signal.send_replace(());
        }

        for tenant in self.all_tenants() {
            let is_bound = self
                .own_bindings(&tenant)
                .iter()
                .any(|(_, binding)| binding.role == role);
            let is_granted = tenant
                .grants()
                .iter()
                .any(|grant| grant.cluster_role() == role);
            if is_bound || is_granted {
                queue.push(tenant.name.clone());
            }
        }
    }

    fn binding_changed(&self, queue: &Queue, host_name: &str) {
        if let Some(tenant) = owner_of(host_name) {
            self.touch(tenant, queue);
        }
    }

    fn configuration_changed(&self, queue: &Queue, host_name: &str) {
        if let Some(tenant) = owner_of_configuration(host_name) {
            queue.push(tenant);
        }
    }

    fn definition_changed(&self, queue: &Queue, host_name: &str) {
        if let Some(tenant) = owner_of_definition(host_name) {
            self.0
                .schemas
                .set_definition(&tenant, host_name, self.definition(host_name));
            self.touch(tenant, queue);
        }
    }

    /// Has the tenant's open streams check their rights, and the reconciler look at it.
    fn touch(&self, tenant: TenantName, queue: &Queue) {
        self.signal_of(tenant.as_str()).send_replace(());
        queue.push(tenant);
    }
}
