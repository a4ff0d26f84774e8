//! The list of a share that converts its objects. Their names change, so the host's order and its
//! continue tokens are of no use: the whole share is read and sorted for each page.

use std::collections::VecDeque;

use bytes::Bytes;
use kubeveil_proxy::{Call, Status};
use serde_json::Value;

use super::cursor::Cursor;
use super::page::Envelope;
use super::reader::Reader;
use crate::error::unreadable;
use crate::filter::{Filter, add_label_selector};
use crate::session::Session;
use crate::share::{Form, Share};

/// One page. Its items are kept as text, since parsed they would take ten times their size.
pub(super) struct SortedList {
    pub(super) resource_version: String,
    /// Where the next page starts, if there is one.
    pub(super) cursor: Option<Cursor>,
    items: VecDeque<Item>,
}

struct Item {
    /// As the client sees it.
    name: String,
    json: Bytes,
}

impl SortedList {
    pub(super) async fn read(
        session: &Session,
        call: &Call,
        share: &Share,
        from: Cursor,
        limit: Option<u64>,
    ) -> Result<(Self, Envelope), Status> {
        // A single selector is in the call already.
        let (first, others) = match &share.selectors[..] {
            [] | [_] => (None, &[][..]),
            [first, others @ ..] => (Some(first), others),
        };
        let open = |selector: Option<&String>, resource_version: &str| {
            let mut call = call.clone();
            if let Some(selector) = selector {
                add_label_selector(&mut call.request.query, selector);
            }
            let from = Cursor {
                resource_version: resource_version.to_owned(),
                ..Cursor::default()
            };
            Reader::open(session.clone(), call, Filter::Share(share.clone()), from)
        };

        let (reader, envelope) = open(first, &from.resource_version).await?;
        let resource_version = reader.resource_version().to_owned();
        let form = if envelope.is_table() {
            Form::Row
        } else {
            Form::Object
        };
        let mut items = gather(reader, call, share, form).await?;
        for selector in others {
            let (reader, _) = open(Some(selector), &resource_version).await?;
            items.extend(gather(reader, call, share, form).await?);
        }

        let list = Self::page(items, resource_version, &from.last_name, limit);
        Ok((list, envelope))
    }

    /// The first `limit` of the items whose names sort after `last_name`.
    fn page(
        mut items: Vec<Item>,
        resource_version: String,
        last_name: &str,
        limit: Option<u64>,
    ) -> Self {
        items.retain(|item| item.name.as_str() > last_name);
        items.sort_by(|one, other| one.name.cmp(&other.name));

        let mut cursor = None;
        if let Some(limit) = limit.filter(|limit| *limit < items.len() as u64) {
            items.truncate(limit as usize);
            cursor = items.last().map(|last| Cursor {
                resource_version: resource_version.clone(),
                last_name: last.name.clone(),
                ..Cursor::default()
            });
        }
        Self {
            resource_version,
            cursor,
            items: items.into(),
        }
    }

    pub(super) fn next(&mut self) -> Option<Bytes> {
        self.items.pop_front().map(|item| item.json)
    }
}

/// The conversions run off the threads that serve, and their results count against the client's
/// memory.
async fn gather(
    mut reader: Reader,
    call: &Call,
    share: &Share,
    form: Form,
) -> Result<Vec<Item>, Status> {
    let mut items = Vec::new();
    while let Some(stored) = reader.next().await? {
        let share = share.clone();
        let convert_all = move || {
            stored
                .iter()
                .map(|item| convert(&share, item, form))
                .collect::<Result<Vec<_>, _>>()
        };
        let converted = call.budget().work(convert_all).await??;
        for (name, json) in converted.into_iter().flatten() {
            let charge = call.budget().charge(json.capacity())?;
            items.push(Item {
                name,
                json: charge.attach(json.into()),
            });
        }
    }
    Ok(items)
}

/// An item's name and text as the client sees them, if it sees the item.
fn convert(share: &Share, stored: &[u8], form: Form) -> Result<Option<(String, String)>, Status> {
    let mut item: Value = serde_json::from_slice(stored).map_err(unreadable)?;
    if !share.convert(&mut item, form) {
        return Ok(None);
    }
    let object = match form {
        Form::Object => &item,
        Form::Row => &item["object"],
    };
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let mut json = item.to_string();
    json.shrink_to_fit();
    Ok(Some((name.to_owned(), json)))
}
