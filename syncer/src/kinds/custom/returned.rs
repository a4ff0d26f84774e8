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
    context::{Context, without_releases},
    engine::{self, Fault, Mirror, Reconcile, Reporter},
    names::{digest, markers},
    resources::SECRETS,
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
        fields: without_releases(&SECRETS),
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
    let (queue, workers) = Queue::new();
    for (cache, is_virtual) in [(&stamper.originals, true), (&stamper.copies, false)] {
        let fields = fields.clone();
        let names = context.names.clone();
        let queue = queue.clone();
        cache.link_by(move |object| {
            let links = fields.links(object, |field| field.comes_back);
            links
                .into_iter()
                .map(|link| Link::new(RETURNED, link.key))
                .collect()
        });
        cache.on_change(move |change| {
            for link in change.links.iter().filter(|link| link.resource == RETURNED) {
                queue.add(if is_virtual {
                    names.host_key(&link.key)
                } else {
                    link.key.clone()
                });
            }
        });
    }
    stamper
        .secrets
        .on_change(move |change| queue.add(change.key.clone()));
    [
        mirror(context, stamper.clone()),
        engine::task(workers, stamper),
    ]
}

fn mirror(context: &Arc<Context>, stamper: Arc<Stamper>) -> Task {
    let labels = Some(format!("{}={}", markers::RETURNED_BY, stamper.returner));
    Mirror::over(
        context,
        context.inner.cache(
            &SECRETS,
            Scope {
                labels,
                ..Scope::default()
            },
        ),
        |queue| {
            let queue = queue.clone();
            stamper.secrets.on_change(move |change| {
                if !change.object.annotation(RETURNED_AS).is_empty() {
                    queue.add(virtual_key(change.object));
                }
            });
            move |key: &Key| {
                let mut secret = stamper.secrets.get(&stamper.context.names.host_key(key))?;
                stamper.stamp_of(&secret).filter(|stamp| stamp == key)?;
                let labels = secret.at_mut("metadata.labels")?.as_object_mut()?;
                labels.retain(|label, _| !label.starts_with(markers::PREFIX));
                Some(secret)
            }
        },
    )
}

fn virtual_key(secret: &Value) -> Key {
    Key::new(
        secret.label(markers::NAMESPACE),
        secret.annotation(RETURNED_AS),
    )
}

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

    async fn sync(&self, key: &Key) -> Result<Next, Fault> {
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
    fn claim(&self, secret: &Value) -> Result<Option<Key>, Fault> {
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
            return Err(Fault::Unfit(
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

    async fn stamp(&self, mut secret: Value, stamp: &Key) -> Result<(), Fault> {
        let metadata = &mut secret["metadata"];
        metadata["labels"][markers::MANAGED_BY] = json!(self.context.names.cluster);
        metadata["labels"][markers::NAMESPACE] = json!(stamp.namespace);
        metadata["labels"][markers::RETURNED_BY] = json!(self.returner);
        metadata["annotations"][RETURNED_AS] = json!(stamp.name);
        if !metadata.has("ownerReferences") {
            metadata.set("ownerReferences", self.context.anchor.owner_references());
        }
        self.secrets
            .catch_up(&self.secrets.api().replace(&secret, "").await?)
            .await;
        Ok(())
    }
}

impl Reconcile for Stamper {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .settle(&self.context, &SECRETS, &key, None, outcome)
            .await
    }
}

/// Whether the Secret has the copy as an owner, or its name in a label or an annotation.
fn is_made_for(secret: &Value, copy: &Value) -> bool {
    let mut texts = secret
        .entries("metadata.labels")
        .chain(secret.entries("metadata.annotations"));
    let is_mention = |(key, text): (&str, &str)| {
        !key.starts_with(markers::PREFIX) && text == copy.text("metadata.name")
    };
    texts.any(is_mention)
        || secret
            .items("metadata.ownerReferences")
            .iter()
            .any(|owner| owner["uid"] == copy["metadata"]["uid"])
}

/// Some controllers copy the labels of their object. Any other markers make it somebody else's.
fn may_be_shown(secret: &Value, cluster: &str, namespace: &str) -> bool {
    let marks = (
        secret.label(markers::MANAGED_BY),
        secret.label(markers::NAMESPACE),
    );
    (marks.0.is_empty() || marks == (cluster, namespace))
        && secret.label(markers::RETURNED_BY).is_empty()
        // The host would fill it with a token of its own.
        && secret["type"] != "kubernetes.io/service-account-token"
}
