//! The names of classes and volumes, which may be the tenant's own or the host's.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Queue};
use serde_json::Value;

use crate::{
    Names,
    context::Context,
    engine::{SyncError, is_mirror},
    resources::{STORAGE_CLASSES, VOLUMES, paths},
};

/// The link from a tenant's volume to its copy.
const HOST_NAME: &str = "host name";

/// Maps the names of the classes and volumes that the tenant made. All others are the host's
/// already.
pub(crate) struct StorageNames {
    pub(crate) names: Names,
    classes: Option<Arc<Cache>>,
    volumes: Option<Arc<Cache>>,
}

impl StorageNames {
    pub(crate) fn new(context: &Context) -> Self {
        let volumes = context
            .has_copies_of(&VOLUMES)
            .then(|| context.originals(&VOLUMES));
        // The links come from the virtual volumes, so that claims do not depend on the right to
        // list the host's.
        if let Some(volumes) = &volumes {
            let names = context.names.clone();
            volumes.link_by(move |volume| {
                let link = Link::new(HOST_NAME, names.host_key(&Key::of(volume)));
                if is_mirror(volume) {
                    Vec::new()
                } else {
                    vec![link]
                }
            });
        }

        let classes = context
            .syncs(&STORAGE_CLASSES)
            .then(|| context.originals(&STORAGE_CLASSES));
        Self {
            names: context.names.clone(),
            classes,
            volumes,
        }
    }

    /// An absent class means the default and an empty one means none, so both stay as they are.
    pub(crate) fn class_to_host(&self, object: &mut Value) {
        self.rename(object, paths::STORAGE_CLASS_NAME, self.classes.as_deref());
    }

    pub(crate) fn volume_to_host(&self, claim: &mut Value) {
        self.rename(claim, paths::VOLUME_NAME, self.volumes.as_deref());
    }

    pub(crate) fn is_own_volume(&self, name: &str) -> bool {
        self.volumes
            .as_ref()
            .is_some_and(|volumes| is_own(volumes, &Key::cluster(name)))
    }

    pub(crate) fn volume_to_virtual(&self, name: &str) -> String {
        let link = Link::new(HOST_NAME, Key::cluster(name));
        let own = self
            .volumes
            .as_ref()
            .and_then(|volumes| volumes.first_linking(&link));
        own.map_or_else(|| name.to_owned(), |key| key.name)
    }

    /// Queues each of `users` that names a class or a volume, when that comes or changes.
    pub(crate) fn follow(&self, users: &Arc<Cache>, queue: &Queue) {
        for (path, named) in self.fields() {
            users.link_by(move |user| vec![Link::new(path, Key::cluster(user.text(path)))]);
            let users = users.clone();
            let queue = queue.clone();
            named.on_change(move |change| {
                for user in users.linking(&Link::new(path, change.key.clone())) {
                    queue.add(user);
                }
            });
        }
    }

    /// Makes sure that a name which no cache has is not the tenant's own. The host might bind it at
    /// once.
    pub(crate) async fn confirm(&self, claim: &Value) -> Result<(), SyncError> {
        for (path, named) in self.fields() {
            let key = Key::cluster(claim.text(path));
            if !key.name.is_empty()
                && !named.contains(&key)
                && named.api().get(&key).await?.is_some()
            {
                return Err(SyncError::StaleCache);
            }
        }
        Ok(())
    }

    /// Whether a copy has, as it stands, a name that has since become the tenant's own.
    pub(crate) fn is_unmapped(&self, original: &Value, copy: &Value) -> bool {
        self.fields().into_iter().any(|(path, named)| {
            original.at(path) == copy.at(path) && is_own(named, &Key::cluster(original.text(path)))
        })
    }

    /// The fields that may need mapping, each with the virtual objects that it names.
    fn fields(&self) -> Vec<(&'static str, &Cache)> {
        let mut fields = Vec::new();
        if let Some(classes) = &self.classes {
            fields.push((paths::STORAGE_CLASS_NAME, &**classes));
        }
        if let Some(volumes) = &self.volumes {
            fields.push((paths::VOLUME_NAME, &**volumes));
        }
        fields
    }

    fn rename(&self, object: &mut Value, path: &str, among: Option<&Cache>) {
        let key = Key::cluster(object.text(path));
        if among.is_some_and(|named| is_own(named, &key)) {
            object.set(path, self.names.cluster_scoped(&key.name));
        }
    }
}

fn is_own(named: &Cache, key: &Key) -> bool {
    named.get(key).is_some_and(|named| !is_mirror(&named))
}
