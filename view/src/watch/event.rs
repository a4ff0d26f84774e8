//! The events of a watch of the host, read just far enough to say whose they are.

use std::borrow::Cow;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use kubeveil_proxy::Status;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::filter::{Filter, Metadata};
use crate::share::Form;
use crate::{list, protobuf};

/// Whole events in the host's names, each ending its line, or in protobuf after its length.
pub(crate) type Events = BoxStream<'static, Result<Bytes, Status>>;

#[derive(Deserialize)]
pub(crate) struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    object: Object<'a>,
}

/// `rows` and `columnDefinitions` can be anything in a custom resource, so they are read only in a
/// Table.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    #[serde(borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow, default)]
    api_version: Cow<'a, str>,
    #[serde(borrow, default)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    rows: Option<&'a RawValue>,
    #[serde(borrow)]
    column_definitions: Option<&'a RawValue>,
}

impl<'a> Event<'a> {
    pub(crate) fn parse(encoding: Encoding, frame: &'a Bytes) -> Result<Self, Status> {
        if encoding == Encoding::Json {
            return serde_json::from_slice(frame).map_err(unreadable);
        }
        let (kind, metadata) = protobuf::read_event(frame)?;
        Ok(Self {
            r#type: kind.into(),
            object: Object {
                metadata,
                ..Object::default()
            },
        })
    }

    pub(crate) fn is_error(&self) -> bool {
        self.r#type == "ERROR"
    }

    /// Where a watch stands after this event. `None` if its version is not a number, and so has no
    /// order.
    pub(crate) fn position(&self) -> Option<u64> {
        self.object.metadata.resource_version.parse().ok()
    }

    /// Only a Table watch's first event has these.
    pub(crate) fn columns(&self) -> Option<&'a RawValue> {
        self.object.column_definitions.filter(|_| self.is_table())
    }

    /// The metadata of the object that changed. `None` for a bookmark or an error, which are
    /// everyone's.
    pub(crate) fn into_subject(self) -> Result<Option<Metadata<'a>>, Status> {
        match &*self.r#type {
            "BOOKMARK" | "ERROR" => Ok(None),
            _ if self.is_table() => {
                let rows = self.object.rows.map_or("", RawValue::get);
                let [row] = serde_json::from_str::<[&RawValue; 1]>(rows).map_err(unreadable)?;
                Metadata::of_row(row.get().as_bytes()).map(Some)
            }
            _ => Ok(Some(self.object.metadata)),
        }
    }

    fn is_table(&self) -> bool {
        list::is_table(&self.object.api_version, &self.object.kind)
    }
}

/// Keeps the events that a filter shows.
#[derive(Clone)]
pub(crate) struct EventFilter {
    filter: Filter,
    pub(crate) encoding: Encoding,
    /// Only a Table watch's first event has its columns. If that one is dropped, the next one needs
    /// them.
    undelivered_columns: Option<Box<RawValue>>,
    has_passed_a_table: bool,
    /// That of the last event, whether or not it passed.
    pub(crate) position: Option<u64>,
}

impl EventFilter {
    pub(crate) fn new(filter: Filter, encoding: Encoding) -> Self {
        Self {
            filter,
            encoding,
            undelivered_columns: None,
            has_passed_a_table: false,
            position: None,
        }
    }

    pub(crate) fn converts(&self) -> bool {
        self.filter.converting_share().is_some()
    }

    /// For a watch that starts in the middle of a shared one.
    pub(crate) fn offer_columns(&mut self, columns: Option<&RawValue>) {
        if !self.has_passed_a_table && self.undelivered_columns.is_none() {
            self.undelivered_columns = columns.map(RawValue::to_owned);
        }
    }

    pub(crate) fn pass(&mut self, frame: Bytes) -> Result<Option<Bytes>, Status> {
        let event = Event::parse(self.encoding, &frame)?;
        let is_table = event.is_table();
        let columns = event.columns();
        self.position = event.position();
        let shown = match event.into_subject()? {
            None => Some(frame.clone()),
            Some(subject) if self.filter.shows(&subject) => self.converted(&frame, is_table)?,
            Some(_) => None,
        };
        let Some(frame) = shown else {
            self.undelivered_columns = columns
                .map(RawValue::to_owned)
                .or(self.undelivered_columns.take());
            return Ok(None);
        };

        self.has_passed_a_table |= is_table;
        let Some(columns) = self.undelivered_columns.take_if(|_| is_table) else {
            return Ok(Some(frame));
        };
        let mut event: Value = serde_json::from_slice(&frame).map_err(unreadable)?;
        event["object"]["columnDefinitions"] =
            serde_json::from_str(columns.get()).map_err(unreadable)?;
        Ok(Some(event.to_string().into()))
    }

    /// An event about an object, as a share that converts leaves it. `None` if the share hides it.
    fn converted(&self, json: &Bytes, is_table: bool) -> Result<Option<Bytes>, Status> {
        let Some(share) = self.filter.converting_share() else {
            return Ok(Some(json.clone()));
        };
        let mut event: Value = serde_json::from_slice(json).map_err(unreadable)?;
        let (pointer, form) = if is_table {
            ("/object/rows/0", Form::Row)
        } else {
            ("/object", Form::Object)
        };
        let is_shown = event
            .pointer_mut(pointer)
            .is_some_and(|object| share.convert(object, form));
        Ok(is_shown.then(|| event.to_string().into()))
    }
}

/// One event, as a watch writes it.
pub(crate) fn line(kind: &str, object: &str) -> String {
    // The host indents a list for curl, but a watch has one event on each line. No string holds a
    // line break.
    format!(
        "{{\"type\":\"{kind}\",\"object\":{}}}\n",
        object.replace('\n', "")
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kubeveil_translate::{PrefixMap, Rules, Translator};
    use serde_json::json;

    use super::*;

    fn filter() -> EventFilter {
        EventFilter::new(
            Filter::InNamespaces(Translator::new(
                Arc::new(Rules::kubernetes()),
                Arc::new(PrefixMap::new("acme").unwrap()),
            )),
            Encoding::Json,
        )
    }

    fn pass(filter: &mut EventFilter, kind: &str, object: Value) -> Result<Option<Value>, Status> {
        let passed = filter.pass(json!({"type": kind, "object": object}).to_string().into())?;
        Ok(passed.map(|json| serde_json::from_slice(&json).unwrap()))
    }

    fn table(columns: Value, rows: Value) -> Value {
        json!({
            "kind": "Table",
            "apiVersion": "meta.k8s.io/v1",
            "columnDefinitions": columns,
            "rows": rows,
        })
    }

    fn row(namespace: &str) -> Value {
        json!({"object": {"metadata": {"namespace": namespace}}})
    }

    #[test]
    fn only_an_objects_own_namespace_counts() {
        let ours = json!({"namespace": "acme--a"});
        for foreign in [
            json!({
                "metadata": {"namespace": "other--a", "name": "acme--a", "annotations": ours},
                "spec": {"metadata": ours},
            }),
            json!({"metadata": {"namespace": "acme-x--a"}}),
            json!({"metadata": {"namespace": "acme--"}}),
            json!({"metadata": {"name": "acme--a"}, "type": "BOOKMARK"}),
            json!({
                "kind": "Table",
                "apiVersion": "x.test/v1",
                "metadata": {"namespace": "b"},
                "rows": [row("acme--a")],
            }),
            json!({"metadata": {"namespace": "b"}, "rows": 7, "columnDefinitions": "?"}),
            table(Value::Null, json!([row("other--a")])),
        ] {
            assert_eq!(
                pass(&mut filter(), "ADDED", foreign.clone()),
                Ok(None),
                "{foreign}"
            );
        }
        assert!(
            pass(&mut filter(), "DELETED", json!({"metadata": ours}))
                .unwrap()
                .is_some()
        );
    }

    #[test]
    fn bookmarks_and_errors_always_pass() {
        assert!(
            pass(
                &mut filter(),
                "BOOKMARK",
                json!({"metadata": {"resourceVersion": "7"}})
            )
            .unwrap()
            .is_some()
        );
        assert!(
            pass(
                &mut filter(),
                "ERROR",
                json!({"kind": "Status", "code": 410})
            )
            .unwrap()
            .is_some()
        );
    }

    #[test]
    fn an_event_whose_owner_is_unclear_ends_the_watch() {
        for rows in [
            json!([]),
            json!([row("acme--a"), row("other--a")]),
            json!([{"object": null}]),
            Value::Null,
        ] {
            assert!(pass(&mut filter(), "ADDED", table(Value::Null, rows)).is_err());
        }
    }

    #[test]
    fn a_dropped_events_columns_move_to_the_next_one() {
        let mut filter = filter();
        let columns = json!([{"name": "Name"}]);
        assert_eq!(
            pass(
                &mut filter,
                "ADDED",
                table(columns.clone(), json!([row("other--a")]))
            ),
            Ok(None)
        );
        assert_eq!(
            pass(
                &mut filter,
                "ADDED",
                table(Value::Null, json!([row("other--b")]))
            ),
            Ok(None)
        );
        let mut next = || {
            pass(
                &mut filter,
                "ADDED",
                table(Value::Null, json!([row("acme--a")])),
            )
            .unwrap()
            .unwrap()
        };
        assert_eq!(next()["object"]["columnDefinitions"], columns);
        assert_eq!(next()["object"]["columnDefinitions"], Value::Null);
    }
}
