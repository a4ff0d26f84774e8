//! One list or Table from the host, read while it streams, with its objects left as they are.

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::HeaderMap;
use kubeveil_proxy::{Body, Response, Status};
use kubeveil_translate::JsonItems;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::filter::Metadata;
use crate::protobuf::{self, ListItems, Type};

pub(crate) struct Page {
    headers: HeaderMap,
    body: Body,
    splitter: Splitter,
}

enum Splitter {
    Json(JsonItems),
    Protobuf(ListItems),
}

/// All of a list but its items.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Envelope {
    pub(crate) kind: String,
    pub(crate) api_version: String,
    #[serde(default)]
    pub(crate) metadata: ListMetadata,
    column_definitions: Option<Box<RawValue>>,
    #[serde(skip)]
    pub(crate) headers: HeaderMap,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListMetadata {
    pub(crate) resource_version: String,
    pub(crate) r#continue: String,
    pub(crate) remaining_item_count: Option<u64>,
}

impl Page {
    pub(crate) fn new(response: Response) -> Self {
        let (head, body) = response.into_parts();
        let splitter = match Encoding::of_response(&head.headers) {
            Encoding::Json => Splitter::Json(JsonItems::default()),
            Encoding::Protobuf => Splitter::Protobuf(ListItems::default()),
        };
        Self {
            headers: head.headers,
            body,
            splitter,
        }
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The metadata of one of its items, if it is no Table.
    pub(crate) fn metadata_of<'a>(&self, item: &'a Bytes) -> Result<Metadata<'a>, Status> {
        match self.splitter {
            Splitter::Json(_) => Metadata::of(item),
            Splitter::Protobuf(_) => protobuf::metadata_of(item),
        }
    }

    /// The items or rows that the next chunk completes. `None` at the end.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Bytes>>, Status> {
        let Some(chunk) = self.body.try_next().await? else {
            return Ok(None);
        };
        let mut items = Vec::new();
        match &mut self.splitter {
            Splitter::Json(splitter) => splitter.feed(chunk, &mut items).map_err(unreadable)?,
            Splitter::Protobuf(splitter) => splitter.feed(&chunk, &mut items)?,
        }
        Ok(Some(items))
    }

    /// Skips what is left of the items. It fails if the page was cut short.
    pub(crate) async fn finish(mut self) -> Result<Envelope, Status> {
        while self.next().await?.is_some() {}
        let envelope = match self.splitter {
            Splitter::Json(splitter) => {
                serde_json::from_slice(&splitter.into_envelope()).map_err(unreadable)?
            }
            Splitter::Protobuf(splitter) => Envelope::of_protobuf(splitter)?,
        };
        Ok(Envelope {
            headers: self.headers,
            ..envelope
        })
    }
}

impl Envelope {
    fn of_protobuf(list: ListItems) -> Result<Self, Status> {
        let (Type { api_version, kind }, metadata) = list.finish()?;
        Ok(Self {
            kind,
            api_version,
            metadata: ListMetadata {
                resource_version: metadata.resource_version,
                r#continue: metadata.r#continue,
                remaining_item_count: metadata.remaining_item_count,
            },
            column_definitions: None,
            headers: HeaderMap::new(),
        })
    }

    pub(crate) fn encoding(&self) -> Encoding {
        Encoding::of_response(&self.headers)
    }

    /// The kind of its items.
    pub(crate) fn item_kind(&self) -> &str {
        self.kind.strip_suffix("List").unwrap_or(&self.kind)
    }

    pub(crate) fn is_table(&self) -> bool {
        is_table(&self.api_version, &self.kind)
    }

    /// How many cells a row has. Zero if this is no Table.
    pub(crate) fn width(&self) -> usize {
        let columns = self.column_definitions.as_deref().map_or("", RawValue::get);
        serde_json::from_str::<Vec<&RawValue>>(columns).map_or(0, |columns| columns.len())
    }

    /// A document like this one, up to where its first item or row goes.
    pub(crate) fn opening(
        &self,
        metadata: Option<&serde_json::Value>,
        with_columns: bool,
    ) -> String {
        let metadata = metadata
            .map(|metadata| format!(r#""metadata":{metadata},"#))
            .unwrap_or_default();
        let rest = match (&self.column_definitions, self.is_table()) {
            (Some(columns), true) if with_columns => {
                format!(r#""columnDefinitions":{columns},"rows""#)
            }
            (_, true) => r#""columnDefinitions":null,"rows""#.to_owned(),
            (_, false) => r#""items""#.to_owned(),
        };
        format!(
            "{{{},{metadata}{rest}:[",
            type_members(&self.api_version, &self.kind)
        )
    }
}

/// A custom resource may be called Table too, but not in this group.
pub(crate) fn is_table(api_version: &str, kind: &str) -> bool {
    kind == "Table" && api_version.starts_with("meta.k8s.io/")
}

pub(crate) fn type_members(api_version: &str, kind: &str) -> String {
    format!(
        r#""kind":{},"apiVersion":{}"#,
        serde_json::Value::from(kind),
        serde_json::Value::from(api_version)
    )
}
