//! The host's Events about our copies, shown on the originals under their own names.

use std::{sync::Arc, time::Duration};

use crate::reference_fields::References;
use kubeveil_controller::{Cache, Json, Key, Next, Queue, Scope};
use serde_json::{Value, json};

use crate::{
    context::Context,
    engine::{self, Fault, Reconcile, Task},
    names::{digest, markers},
    resources::EVENTS,
    switches::Switch,
};
use kubeveil_program::pod::HOSTS_CONTAINER;

/// An Event can overtake its subject, which comes on another watch.
const SUBJECT_LIMIT: Duration = Duration::from_secs(10);

const COPIED: [&str; 11] = [
    "action",
    "count",
    "eventTime",
    "firstTimestamp",
    "lastTimestamp",
    "reason",
    "reportingComponent",
    "reportingInstance",
    "series",
    "source",
    "type",
];

pub(super) fn start(context: &Arc<Context>) -> Task {
    let (queue, workers) = Queue::new();
    let events = context.host.cache(&EVENTS, context.host_scope(&EVENTS));
    events.on_change(move |change| queue.add(change.key.clone()));
    // Each side lets its Events expire by itself, so a change to these is no reason to act.
    let shown = context.inner.cache(
        &EVENTS,
        Scope {
            labels: Some(markers::MIRROR.into()),
            ..Scope::default()
        },
    );
    let synced = super::WORKLOADS
        .into_iter()
        .filter(|switch| context.syncs(*switch));
    let subjects = synced.filter_map(Switch::copied).map(|resource| Subjects {
        copies: context.optional_copies(&resource),
        originals: context.originals(&resource),
        references: References::of(&resource.plural),
    });
    engine::task(
        workers,
        Arc::new(Events {
            reporter: engine::Reporter::default(),
            context: context.clone(),
            events,
            shown,
            subjects: subjects.collect(),
        }),
    )
}

struct Events {
    reporter: engine::Reporter,
    context: Arc<Context>,
    events: Arc<Cache>,
    shown: Arc<Cache>,
    subjects: Vec<Subjects>,
}

struct Subjects {
    copies: Arc<Cache>,
    originals: Arc<Cache>,
    references: References,
}

impl Events {
    async fn sync(&self, key: &Key) -> Result<Next, Fault> {
        let Some(event) = self.events.get(key) else {
            return Ok(Next::Settled);
        };
        let about = &event["involvedObject"];
        let subjects = self
            .subjects
            .iter()
            .find(|kind| kind.copies.api().resource().kind == about.text("kind"));
        let Some(subjects) =
            subjects.filter(|_| !about.text("fieldPath").contains(HOSTS_CONTAINER))
        else {
            return Ok(Next::Settled);
        };
        let Some(copy) = subjects
            .copies
            .get(&self.context.names.on_host(about.text("name")))
        else {
            let is_young = engine::age(&event).unsigned_abs() < SUBJECT_LIMIT;
            return Ok(if is_young {
                Next::Backoff
            } else {
                Next::Settled
            });
        };
        let origin = self
            .context
            .names
            .origin(subjects.copies.api().resource(), &copy);
        let original = origin
            .and_then(|key| subjects.originals.get(&key))
            .filter(|original| {
                about["uid"] == copy["metadata"]["uid"]
                    && original.text("metadata.uid") == copy.annotation(markers::OBJECT_UID)
            });
        match original {
            Some(original) => {
                self.show(self.translate(&event, &original, &subjects.references))
                    .await
            }
            None => Ok(Next::Settled),
        }
    }

    async fn show(&self, mut event: Value) -> Result<Next, Fault> {
        let written = match self.shown.get(&Key::of(&event)) {
            Some(shown)
                if ["count", "series", "message"]
                    .iter()
                    .all(|field| shown[field] == event[field]) =>
            {
                return Ok(Next::Settled);
            }
            Some(shown) => {
                event["metadata"] = shown["metadata"].clone();
                self.shown.api().replace(&event, "").await
            }
            None => self.shown.api().create(&event).await,
        };
        match written {
            // Its namespace is being deleted.
            Err(error) if error.code() == Some(403) => {}
            written => self.shown.catch_up(&written?).await,
        }
        Ok(Next::Settled)
    }

    fn translate(&self, event: &Value, original: &Value, references: &References) -> Value {
        let names = &self.context.names;
        let key = Key::of(original);
        let mut pairs = vec![(names.host_namespace.clone(), key.namespace.clone())];
        let mut add =
            |name: &str| pairs.push((names.namespaced(&key.namespace, name), name.to_owned()));
        add(&key.name);
        references.visit(original, |_, name| add(name));

        let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let mut shown = json!({
            "metadata": {
                "namespace": key.namespace,
                "name": format!("{stem}.{}", digest(event.text("metadata.uid"))),
                "labels": {markers::MIRROR: "true"},
            },
            "involvedObject": {
                "apiVersion": original["apiVersion"], "kind": original["kind"], "namespace": key.namespace,
                "name": key.name, "uid": original.at("metadata.uid"), "fieldPath": event.at("involvedObject.fieldPath"),
            },
        });
        COPIED
            .iter()
            .for_each(|field| shown.set(field, event[field].clone()));
        shown.set(
            "message",
            Some(replace_words(event.text("message"), &pairs)).filter(|text| !text.is_empty()),
        );
        shown
    }
}

impl Reconcile for Events {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .settle(&self.context, &EVENTS, &key, None, outcome)
            .await
    }
}

/// Replaces whole names. The first pair is the namespace, which counts only beside a name: it may
/// be a plain word.
fn replace_words(text: &str, pairs: &[(String, String)]) -> String {
    let is_boundary = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.';
    let mut mapped = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_boundary) {
        let word = piece.trim_end_matches(is_boundary).trim_end_matches('.');
        let rest = &piece[word.len()..];
        let may_be_namespace = rest == "/" || mapped.ends_with('_');
        let pair = pairs
            .iter()
            .skip(usize::from(!may_be_namespace))
            .find(|(host, _)| host == word);
        mapped.extend([pair.map_or(word, |(_, name)| name), rest]);
    }
    mapped
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_are_replaced() {
        let pairs = [("test", "shop"), ("a.b-x-shop-x-vc", "a.b")]
            .map(|(host, name)| (host.into(), name.into()));
        assert_eq!(
            super::replace_words(
                "A test: test/a.b-x-shop-x-vc, a.b-x-shop-x-vc_test(1), not ca.b-x-shop-x-vc. a.b-x-shop-x-vc.",
                &pairs
            ),
            "A test: shop/a.b, a.b_shop(1), not ca.b-x-shop-x-vc. a.b."
        );
    }
}
