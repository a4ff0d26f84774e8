//! The host's Events about our copies, shown on the originals under their own names.

use std::{sync::Arc, time::Duration};

use kubeveil_controller::{Cache, Json, Key, Next, Queue, Resource, Scope};
use kubeveil_program::pod::HOSTS_CONTAINER;
use serde_json::{Value, json};

use super::{
    Behaviour, BuiltInKind,
    common::{ReferenceTable, References},
};
use crate::{
    context::Context,
    engine::{self, Reconcile, SyncError, Task},
    names::{digest, markers},
    resources::{EVENTS, paths},
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "events",
    is_on_by_default: true,
    // The virtual API server lets Events expire by itself.
    manages: &[],
    tasks,
    behaviour: Behaviour {
        depends_on: || {
            subject_kinds()
                .map(|(resource, _)| resource.clone())
                .collect()
        },
        ..Behaviour::PLAIN
    },
};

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

/// The kinds that ask for their Events to be shown.
fn subject_kinds() -> impl Iterator<Item = (&'static Resource, ReferenceTable)> {
    super::ALL
        .iter()
        .filter_map(|kind| kind.copied().zip(kind.behaviour.events))
}

fn tasks(context: &Arc<Context>) -> Vec<Task> {
    let (queue, workers) = Queue::new();
    let events = context.host.cache(&EVENTS, context.host_scope(&EVENTS));
    engine::queue_changes(&events, &queue);

    // Each side lets its Events expire by itself, so a change to a virtual one is no reason to act.
    let shown = context
        .virtual_cluster
        .cache(&EVENTS, Scope::default().with_labels(markers::MIRROR));

    let subjects = subject_kinds()
        .filter(|(resource, _)| context.syncs(resource))
        .map(|(resource, references)| Subjects {
            copies: context.optional_copies(resource),
            originals: context.originals(resource),
            references: References::new(references),
        });
    let controller = Events {
        reporter: engine::Reporter::default(),
        context: context.clone(),
        events,
        shown,
        subjects: subjects.collect(),
    };
    vec![engine::task(workers, Arc::new(controller))]
}

struct Events {
    reporter: engine::Reporter,
    context: Arc<Context>,
    events: Arc<Cache>,
    shown: Arc<Cache>,
    subjects: Vec<Subjects>,
}

/// The objects of one kind that Events may be about.
struct Subjects {
    copies: Arc<Cache>,
    originals: Arc<Cache>,
    references: References,
}

impl Events {
    async fn sync(&self, key: &Key) -> Result<Next, SyncError> {
        let Some(event) = self.events.get(key) else {
            return Ok(Next::Settled);
        };
        let about = &event["involvedObject"];
        let Some(subjects) = self.subjects_of(about.text("kind")) else {
            return Ok(Next::Settled);
        };

        // The tenant's pod does not have the container that we add.
        if about.text("fieldPath").contains(HOSTS_CONTAINER) {
            return Ok(Next::Settled);
        }

        let names = &self.context.names;
        let Some(copy) = subjects.copies.metadata(&names.on_host(about.text("name"))) else {
            let is_young = engine::age(&event).unsigned_abs() < SUBJECT_LIMIT;
            return Ok(if is_young {
                Next::Backoff
            } else {
                Next::Settled
            });
        };

        let origin = names.origin(subjects.copies.api().resource(), &copy);
        let Some(original) = origin.and_then(|key| subjects.originals.get(&key)) else {
            return Ok(Next::Settled);
        };

        // On either side, a later object may have taken the name.
        if about["uid"] != copy["metadata"]["uid"]
            || original.uid() != copy.annotation(markers::OBJECT_UID)
        {
            return Ok(Next::Settled);
        }
        self.show(self.translate(&event, &original, &subjects.references))
            .await
    }

    fn subjects_of(&self, kind: &str) -> Option<&Subjects> {
        self.subjects
            .iter()
            .find(|subjects| subjects.copies.api().resource().kind == kind)
    }

    async fn show(&self, mut event: Value) -> Result<Next, SyncError> {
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
            // The virtual namespace is being deleted.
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
                "name": format!("{stem}.{}", digest(event.uid())),
                "labels": {markers::MIRROR: "true"},
            },
            "involvedObject": {
                "apiVersion": original["apiVersion"],
                "kind": original["kind"],
                "namespace": key.namespace,
                "name": key.name,
                "uid": original.at(paths::UID),
                "fieldPath": event.at("involvedObject.fieldPath"),
            },
        });

        for field in COPIED {
            shown.set(field, event[field].clone());
        }
        let message = replace_words(event.text("message"), &pairs);
        if !message.is_empty() {
            shown.set("message", message);
        }
        shown
    }
}

impl Reconcile for Events {
    async fn reconcile(&self, key: Key) -> Next {
        let outcome = self.sync(&key).await;
        self.reporter
            .finish(&self.context, &EVENTS, &key, None, outcome)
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
                "A test: test/a.b-x-shop-x-vc, a.b-x-shop-x-vc_test(1), not ca.b-x-shop-x-vc. \
                 a.b-x-shop-x-vc.",
                &pairs
            ),
            "A test: shop/a.b, a.b_shop(1), not ca.b-x-shop-x-vc. a.b."
        );
    }
}
