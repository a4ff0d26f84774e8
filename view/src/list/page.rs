//! One list or Table from the host, read while it streams, with its objects left as they are.

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::HeaderMap;
use kubeveil_proxy::{Body, Response, Status};
use kubeveil_translate::JsonItems;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::unreadable;

pub(crate) struct Page {
    headers: HeaderMap,
    body: Body,
    splitter: JsonItems,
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
}

impl Page {
    pub(crate) fn new(response: Response) -> Self {
        let (head, body) = response.into_parts();
        Self {
            headers: head.headers,
            body,
            splitter: JsonItems::default(),
        }
    }

    /// The items or rows that the next chunk completes. `None` at the end.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Bytes>>, Status> {
        let Some(chunk) = self.body.try_next().await? else {
            return Ok(None);
        };
        let mut items = Vec::new();
        self.splitter.feed(chunk, &mut items).map_err(unreadable)?;
        Ok(Some(items))
    }

    /// Skips what is left of the items. It fails if the page was cut short.
    pub(crate) async fn finish(mut self) -> Result<Envelope, Status> {
        while self.next().await?.is_some() {}
        let envelope =
            serde_json::from_slice(&self.splitter.into_envelope()).map_err(unreadable)?;
        Ok(Envelope {
            headers: self.headers,
            ..envelope
        })
    }
}

impl Envelope {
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
