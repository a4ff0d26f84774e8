//! What tenants' RoleBindings need beside them: the derived roles that they refer to, and for one that
//! refers to the host's `admin`, `edit` or `view`, a companion with what the tenant aggregates into that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kubeveil_controller::{Json, Scope};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Provisioner;
use crate::directory::{Directory, Phase, Queue, TenantEntry};
use crate::host::resources::ROLE_BINDINGS;
use crate::host::{Cache, Client, HostError, Outcome};
use crate::model::host_names::{AGGREGATING_ROLES, derived_prefix, owner_of};
use crate::model::labels::GUARD_LABEL;
use crate::model::rbac::RBAC_GROUP;
use crate::model::tenant::TenantName;

/// Followed by the role's name.
const COMPANION: &str = "kubeveil-aggregated-";
/// How long a role is kept for a binding that is on its way.
const EXPECTED_FOR: Duration = Duration::from_secs(10);
/// A binding needs no stored role, so this bounds the roles that bindings alone make the host hold.
const MAX_ROLES_OF_BINDINGS: usize = 400;

#[derive(Clone)]
pub(super) struct Bindings {
    known: Cache<Binding>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    hasher: RandomState,
    /// For each namespace, a hash of the bindings that its companions were last found right for.
    checked: Mutex<HashMap<String, u64>>,
    expected: Mutex<Vec<(TenantName, String, Instant)>>,
}

#[derive(Clone, Hash, PartialEq)]
struct Binding {
    /// As the host knows it.
    role: Arc<str>,
    /// A hash of them, since they may be many.
    subjects: u64,
}

impl Bindings {
    /// Starts the watch in `tasks`, and returns once it has caught up.
    pub(super) async fn start(
        client: &Client,
        queue: &Queue,
        tasks: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let bindings = Self {
            known: Cache::new(client, &ROLE_BINDINGS, Scope::default()),
            state: Arc::default(),
        };
        let state = bindings.state.clone();
        let queue = queue.clone();
        tasks.spawn(bindings.known.follow(
            move |binding| state.digest(binding),
            move |key| queue.push_owner_of(key),
        ));
        bindings.known.synced().await?;
        Ok(bindings)
    }

    /// Keeps a derived role from being taken for a leftover, while its first binding is written.
    pub(super) fn expect(&self, tenant: &TenantName, role: &str) {
        self.expected()
            .push((tenant.clone(), role.into(), Instant::now()));
    }

    /// The roles that a tenant's bindings refer to by their derived ones, as it knows them.
    pub(super) fn derived_roles(
        &self,
        directory: &Directory,
        tenant: &TenantName,
    ) -> impl Iterator<Item = String> + use<> {
        let prefix = derived_prefix(tenant);
        let known = directory.entries_of(tenant, &self.known);
        let mut roles = BTreeSet::from_iter(
            known
                .iter()
                .filter_map(|(_, one)| Some(one.role.strip_prefix(&prefix)?.to_owned())),
        );
        let expected = self.expected();
        roles.extend(
            expected
                .iter()
                .filter(|(of, ..)| of == tenant)
                .map(|(_, role, _)| role.clone()),
        );
        roles.into_iter().take(MAX_ROLES_OF_BINDINGS)
    }

    fn expected(&self) -> MutexGuard<'_, Vec<(TenantName, String, Instant)>> {
        let mut expected = self
            .state
            .expected
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        expected.retain(|(.., since)| since.elapsed() < EXPECTED_FOR);
        expected
    }

    fn checked(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.state
            .checked
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn digest(&self, binding: &Value) -> Option<Binding> {
        let role = binding.text("roleRef.name");
        // The roles of the guards follow from the tenant's plan.
        let is_derived = owner_of(role).is_some() && binding.label(GUARD_LABEL).is_empty();
        (binding.at("roleRef.kind") == "ClusterRole"
            && (is_derived || AGGREGATING_ROLES.contains(&role)))
        .then(|| Binding {
            role: role.into(),
            subjects: self.hasher.hash_one(&binding["subjects"]),
        })
    }
}

impl Provisioner {
    pub(crate) fn has_room_for_role(&self, tenant: &TenantEntry, role: &str) -> bool {
        let others = self
            .bindings
            .derived_roles(&self.directory, &tenant.name)
            .filter(|other| other != role);
        others.count() < MAX_ROLES_OF_BINDINGS
    }

    /// Those of `admin`, `edit` and `view` to which the tenant's own roles add anything.
    pub(super) fn widened_roles(&self, tenant: &TenantEntry) -> Vec<&'static str> {
        let is_widened = |role: &&str| {
            !self
                .directory
                .aggregated_into(&tenant.name, role)
                .is_empty()
        };
        AGGREGATING_ROLES.into_iter().filter(is_widened).collect()
    }

    /// Where nothing has changed, it calls nobody.
    pub(super) async fn keep_companions(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let widened = self.widened_roles(tenant);
        let mut outcome = Ok(());
        for (namespace, entry) in self.directory.namespaces_of(&tenant.name) {
            let mut known = self.bindings.known.with_prefix(&format!("{namespace}/"));
            known.retain(|(key, one)| {
                widened.contains(&&*one.role) || key[namespace.len() + 1..].starts_with(COMPANION)
            });
            if known.is_empty() || entry.phase != Phase::Active {
                self.bindings.checked().remove(&namespace);
                continue;
            }
            let basis = self.bindings.state.hasher.hash_one((&known, &widened));
            if self.bindings.checked().get(&namespace) == Some(&basis) {
                continue;
            }
            // After a race, the change that won starts another round.
            match self
                .write_companions(tenant, &namespace, &widened)
                .await
                .unless_raced()
            {
                Ok(Some(())) => drop(self.bindings.checked().insert(namespace, basis)),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn write_companions(
        &self,
        tenant: &TenantEntry,
        namespace: &str,
        widened: &[&str],
    ) -> Result<(), HostError> {
        let api = self.client.api(&ROLE_BINDINGS).within(namespace);
        let mut subjects = HashMap::<String, BTreeMap<String, Value>>::new();
        let mut companions = HashMap::new();
        let sort_out = |binding: Value| {
            let role = binding.text("roleRef.name");
            if let Some(role) = binding.name().strip_prefix(COMPANION) {
                companions.insert(role.to_owned(), binding.clone());
            } else if binding.at("roleRef.kind") == "ClusterRole" && widened.contains(&role) {
                let own = binding
                    .items("subjects")
                    .iter()
                    .map(|subject| (subject.to_string(), subject.clone()));
                subjects.entry(role.into()).or_default().extend(own);
            }
        };
        api.for_each(Scope::default(), sort_out).await?;

        for role in AGGREGATING_ROLES {
            let name = format!("{COMPANION}{role}");
            let wanted = Vec::from_iter(subjects.remove(role).unwrap_or_default().into_values());
            match companions.remove(role) {
                Some(_) if wanted.is_empty() => api.delete(&name).await?,
                Some(mut companion) if companion.items("subjects") != wanted => {
                    companion.set("subjects", wanted);
                    api.replace(&companion).await?;
                }
                None if !wanted.is_empty() => {
                    let derived = derived_prefix(&tenant.name) + role;
                    let reference =
                        json!({"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": derived});
                    api.create(&json!({"metadata": {"name": name}, "roleRef": reference, "subjects": wanted})).await?;
                }
                Some(_) | None => {}
            }
        }
        Ok(())
    }
}
