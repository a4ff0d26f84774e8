//! Secrets that a host controller makes for a copy, as cert-manager does for a Certificate.
//!
//! Such a Secret is first stamped on the host as belonging to one virtual namespace. That lets the
//! namespace's pods mount it, and only a stamped one is shown to the tenant.

use std::sync::Arc;

use kubeveil_controller::{Cache, Json, Key, Link, Next, Queue, Resource, Scope};
use kubeveil_program::Task;
use serde_json::{Value, json};

use super::fields::Fields;
use crate::{
    context::{Context, without_helm_releases},
    engine::{self, MirrorController, Reconcile, Reporter, SyncError},
    names::{digest, markers},
    resources::{SECRETS, paths},
};

const RETURNED: &str = "returned";
/// On a stamped Secret: its virtual name.
const RETURNED_AS: &str = "kubeveil.dev/returned-as";

/// The value of [`markers::RETURNED_BY`]. A module's name may be too long for a label.
pub(crate) fn returner(module: &str) -> String {
    digest(module)
}

pub(super) fn start(
    context: &Arc<Context>,
    module: &str,
    resource: &Resource,
    fields: &Fields,
) -> [Task; 2] {
    let scope = Scope {
        fields: without_helm_releases(&SECRETS),
        ..context.host_scope(&SECRETS)
    };

    let stamper = Arc::new(Stamper {
        context: context.clone(),
        returner: returner(module),
        originals: context.originals(resource),
        copies: context.copies(resource),
        secrets: context.host.cache(&SECRETS, scope),
        reporter: Reporter::default(),
    });

    // The queue holds the host keys of Secrets.
    let (queue, workers) = Queue::new();
    let names = context.names.clone();
    follow_fields(&stamper.originals, fields, &queue, move |key| {
        names.host_key(key)
    });
    follow_fields(&stamper.copies, fields, &queue, Key::clone);
    engine::queue_changes(&stamper.secrets, &queue);

    [
        mirror(context, stamper.clone()),
        engine::task(workers, stamper),
    ]
}

/// Links `objects` to the Secrets that they ask for, and queues each that they start or stop asking
/// for.
fn follow_fields(
    objects: &Cache,
    fields: &Fields,
    queue: &Queue,
    host_key: impl Fn(&Key) -> Key + Send + Sync + 'static,
) {
    let fields = fields.clone();
    objects.link_by(move |object| {
        let links = fields.links(object, |field| field.comes_back);
        links
            .into_iter()
            .map(|link| Link::new(RETURNED, link.key))
            .collect()
    });

    let queue = queue.clone();
    objects.on_change(move |change| {
        for link in change.links.iter().filter(|link| link.resource == RETURNED) {
            queue.add(host_key(&link.key));
        }
    });
}

/// Shows each stamped Secret in its virtual namespace.
fn mirror(context: &Arc<Context>, stamper: Arc<Stamper>) -> Task {
    let labels = format!("{}={}", markers::RETURNED_BY, stamper.returner);
    let shown = context
        .virtual_cluster
        .cache(&SECRETS, Scope::default().with_labels(labels));
    MirrorController::over(context, shown, |queue| {
        let queue = queue.clone();
        stamper.secrets.on_change(move |change| {
            if !change.object.annotation(RETURNED_AS).is_empty() {
                queue.add(virtual_key(change.object));
            }
        });
        move |key: &Key| {
            let mut secret = stamper.secrets.get(&stamper.context.names.host_key(key))?;
            stamper.stamp_of(&secret).filter(|stamp| stamp == key)?;
            let labels = secret.at_mut(paths::LABELS)?.as_object_mut()?;
            labels.retain(|label, _| !label.starts_with(markers::PREFIX));
            Some(secret)
        }
    })
}

fn virtual_key(secret: &Value) -> Key {
    Key::new(
        secret.label(markers::NAMESPACE),
        secret.annotation(RETURNED_AS),
    )
}

/// Stamps the host Secrets that were made for a copy, and deletes those that no original asks for
/// any more.
struct Stamper {
    context: Arc<Context>,
    returner: String,
    originals: Arc<Cache>,
    copies: Arc<Cache>,
    secrets: Arc<Cache>,
    reporter: Reporter,
}

impl Stamper {
    /// The virtual Secret that a host Secret is stamped as.
    fn stamp_of(&self, secret: &Value) -> Option<Key> {
        let names = &self.context.names;
        let key = virtual_key(secret);
        let is_stamped = secret.label(markers::RETURNED_BY) == self.returner
            && secret.label(markers::MANAGED_BY) == names.cluster
            && names.host_key(&key) == Key::of(secret);
        is_stamped.then_some(key)
    }

    async fn sync(&self, key: &Key) -> Result<Next, SyncError> {
        let Some(secret) = self
            .secrets
            .get(key)
            .filter(|secret| !secret.is_terminating())
        else {
            return Ok(Next::Settled);
        };

        if let Some(stamp) = self.stamp_of(&secret) {
            if self
                .originals
                .first_linking(&Link::new(RETURNED, stamp))
                .is_none()
            {
                engine::delete(&self.secrets, &secret, None).await?;
            }
        } else if let Some(stamp) = self.claim(&secret)? {
            self.stamp(secret, &stamp).await?;
        }
        Ok(Next::Settled)
    }

    /// The virtual Secret that an unstamped one was made to be.
    fn claim(&self, secret: &Value) -> Result<Option<Key>, SyncError> {
        let names = &self.context.names;
        let key = Key::of(secret);
        let askers = self.copies.linking(&Link::new(RETURNED, key.clone()));
        let askers: Vec<_> = askers
            .iter()
            .filter_map(|copy| self.copies.get(copy))
            .collect();
        if askers.is_empty() || names.origin(&SECRETS, secret).is_some() {
            return Ok(None);
        }

        let maker = askers.iter().find(|copy| is_made_for(secret, copy));
        let origin = maker.and_then(|copy| names.origin(self.copies.api().resource(), copy));
        let Some(origin) =
            origin.filter(|origin| may_be_shown(secret, &names.cluster, &origin.namespace))
        else {
            return Err(SyncError::Invalid(
                "nothing shows that it was made for the copy that names it".into(),
            ));
        };

        let asked = self
            .originals
            .links_of(&origin)
            .into_iter()
            .filter(|link| link.resource == RETURNED);
        Ok(asked
            .map(|link| link.key)
            .find(|asked| names.host_key(asked) == key))
    }

    async fn stamp(&self, mut secret: Value, stamp: &Key) -> Result<(), SyncError> {
        let metadata = &mut secret["metadata"];
        metadata["labels"][markers::MANAGED_BY] = json!(self.context.names.cluster);
        metadata["labels"][markers::NAMESPACE] = json!(stamp.namespace);
        metadata["labels"][markers::RETURNED_BY] = json!(self.returner);
        metadata["annotations"][RETURNED_AS] = json!(stamp.name);
        if !metadata.has("ownerReferences") {
            metadata.set("ownerReferences", self.context.owner.owner_references());
        }
        let stored = self.secrets.api().replace(&secret, "").await?;
        self.secrets.catch_up(&stored).await;
        Ok(())
    }
}

impl Reconcile for Stamper {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .finish(&self.context, &SECRETS, &key, None, outcome)
            .await
    }
}

/// Whether the Secret has the copy as an owner, or its name in a label or an annotation.
fn is_made_for(secret: &Value, copy: &Value) -> bool {
    let mut texts = secret
        .entries(paths::LABELS)
        .chain(secret.entries(paths::ANNOTATIONS));
    let is_mention =
        |(key, text): (&str, &str)| !key.starts_with(markers::PREFIX) && text == copy.name();
    texts.any(is_mention)
        || secret
            .items(paths::OWNER_REFERENCES)
            .iter()
            .any(|owner| owner["uid"] == copy["metadata"]["uid"])
}

/// Some controllers copy the labels of their object. Any other markers make it somebody else's.
fn may_be_shown(secret: &Value, cluster: &str, namespace: &str) -> bool {
    let manager = secret.label(markers::MANAGED_BY);
    let is_of_namespace = manager == cluster && secret.label(markers::NAMESPACE) == namespace;
    (manager.is_empty() || is_of_namespace)
        && secret.label(markers::RETURNED_BY).is_empty()
        // The host would fill it with a token of its own.
        && secret["type"] != "kubernetes.io/service-account-token"
}
