//! The events for objects that join a share or leave it. The host sends none, since the objects
//! themselves have not changed.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::{self, BoxStream};
use kubeveil_proxy::{Call, Status};
use serde_json::{Value, json};

use super::event::{Events, line};
use super::initial::{list_for, standalone};
use crate::error::unreadable;
use crate::filter::{Filter, add_name_selector};
use crate::list::{Cursor, Envelope, Reader, type_members};
use crate::session::Session;
use crate::share::{Change, Form, Share};

pub(super) struct Changes {
    changes: BoxStream<'static, Change>,
    source: Arc<Source>,
}

/// Where the objects are read.
struct Source {
    session: Session,
    /// Has the watch's selectors and form.
    list: Call,
    share: Share,
}

impl Changes {
    /// `None` if the filter never changes its mind.
    pub(super) fn of(
        session: &Session,
        watch: &Call,
        filter: &Filter,
        after: Option<u64>,
    ) -> Option<Self> {
        let Filter::Share(share) = filter else {
            return None;
        };
        let changes = share.changes.as_ref()?(after);
        let mut list = list_for(watch);
        list.request.query.remove("resourceVersion");
        let source = Source {
            session: session.clone(),
            list,
            share: share.clone(),
        };
        Some(Self {
            changes: changes.chain(stream::pending()).boxed(),
            source: source.into(),
        })
    }

    /// The host's events with these in between. None of the host's passes while an object is being
    /// read, so an older state of it cannot be the last word.
    pub(super) fn among(self, events: Events) -> Events {
        let next = |(mut own, mut events): (Self, Events)| async move {
            loop {
                let change = match select(own.changes.next(), events.next()).await {
                    Either::Left((change, _)) => Either::Left(change),
                    Either::Right((lines, _)) => Either::Right(lines),
                };
                let lines = match change {
                    Either::Left(change) => own.source.event(&change?).await.transpose(),
                    Either::Right(lines) => Some(lines?),
                };
                if let Some(lines) = lines {
                    return Some((lines, (own, events)));
                }
            }
        };
        stream::unfold((self, events), next).boxed()
    }
}

impl Source {
    /// `None` if the object that has joined is gone, or is not among those that the client selects.
    async fn event(&self, change: &Change) -> Result<Option<Bytes>, Status> {
        let mut list = self.list.clone();
        add_name_selector(&mut list.request.query, &change.name);
        let filter = Filter::Share(self.share.clone());
        let (mut reader, envelope) =
            Reader::open(self.session.clone(), list, filter, Cursor::default()).await?;
        let form = if envelope.is_table() {
            Form::Row
        } else {
            Form::Object
        };

        let (kind, mut item) = if change.has_joined {
            let Some(found) = reader.next().await?.and_then(|mut items| items.pop()) else {
                return Ok(None);
            };
            let mut item = serde_json::from_slice(&found).map_err(unreadable)?;
            if !self.share.convert(&mut item, form) {
                return Ok(None);
            }
            ("ADDED", item)
        } else {
            // It may be another's by now, so the client gets no more than its name.
            ("DELETED", named(&envelope, &change.name)?)
        };

        // A client resumes from the version of its last event, and the object's own may be long past.
        let version = change.version.map_or_else(
            || reader.resource_version().to_owned(),
            |version| version.to_string(),
        );
        let pointer = match form {
            Form::Object => "/metadata",
            Form::Row => "/object/metadata",
        };
        if let Some(Value::Object(metadata)) = item.pointer_mut(pointer) {
            metadata.insert("resourceVersion".into(), version.into());
        }
        let object = standalone(&envelope, &item.to_string(), true)?;
        Ok(Some(line(kind, &object).into()))
    }
}

/// An item of this list that has only a name.
fn named(list: &Envelope, name: &str) -> Result<Value, Status> {
    let metadata = json!({"name": name});
    if !list.is_table() {
        return Ok(json!({"metadata": metadata}));
    }
    let partial = type_members(&list.api_version, "PartialObjectMetadata");
    let object: Value = serde_json::from_str(&format!(r#"{{{partial},"metadata":{metadata}}}"#))
        .map_err(unreadable)?;
    let mut cells = vec![name];
    cells.resize(list.width().max(1), "");
    Ok(json!({"cells": cells, "object": object}))
}
