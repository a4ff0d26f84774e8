//! One page of a list or Table from the host, with its objects left as they are.

use kubeveil_proxy::Status;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Filter, unreadable};

pub(super) type Item = Box<RawValue>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    pub(super) kind: String,
    pub(super) api_version: String,
    #[serde(default)]
    pub(super) metadata: ListMetadata,
    pub(super) column_definitions: Option<Box<RawValue>>,
    items: Option<Vec<Item>>,
    rows: Option<Vec<Item>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ListMetadata {
    pub(super) resource_version: String,
    pub(super) r#continue: String,
}

impl Page {
    pub(super) fn parse(json: &[u8]) -> Result<Self, Status> {
        serde_json::from_slice(json).map_err(unreadable)
    }

    pub(super) fn is_table(&self) -> bool {
        is_table(&self.api_version, &self.kind)
    }

    /// Takes out the items, or the rows, that `filter` shows.
    pub(super) fn take_shown(&mut self, filter: &Filter) -> Result<Vec<Item>, Status> {
        let is_table = self.is_table();
        let mut shown = Vec::new();
        for item in if is_table { self.rows.take() } else { self.items.take() }.unwrap_or_default() {
            if if is_table { filter.shows_row(&item)? } else { filter.shows(&item)? } {
                shown.push(item);
            }
        }
        Ok(shown)
    }

    /// A document like this one, up to where its first item or row goes.
    pub(super) fn opening(&self, metadata: &serde_json::Value, with_columns: bool) -> String {
        let rest = match (&self.column_definitions, self.is_table()) {
            (Some(columns), true) if with_columns => format!(r#""columnDefinitions":{columns},"rows""#),
            (_, true) => r#""columnDefinitions":null,"rows""#.to_owned(),
            (_, false) => r#""items""#.to_owned(),
        };
        format!(r#"{{{},"metadata":{metadata},{rest}:["#, type_members(&self.api_version, &self.kind))
    }
}

/// A custom resource may be called Table too, but not in this group.
pub(super) fn is_table(api_version: &str, kind: &str) -> bool {
    kind == "Table" && api_version.starts_with("meta.k8s.io/")
}

pub(super) fn type_members(api_version: &str, kind: &str) -> String {
    format!(
        r#""kind":{},"apiVersion":{}"#,
        serde_json::Value::from(kind),
        serde_json::Value::from(api_version)
    )
}
