//! A list of roles or bindings, kept as text. Parsed, it would take ten times its size.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_controller::Json;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::JsonItems;
use serde_json::Value;

use super::Collection;
use super::read::unreadable;

pub(super) struct Listing {
    /// The list or the Table, without its items.
    pub(super) envelope: Value,
    /// Each as the tenant sees it, with its name.
    pub(super) items: Vec<(String, Bytes)>,
}

impl Collection {
    pub(super) async fn fetch(&self, call: &Call) -> Result<Listing, Status> {
        let mut body = self.send(call).await?.into_body();
        let (mut splitter, mut items) = (JsonItems::default(), Vec::new());
        while let Some(chunk) = body.try_next().await? {
            let (this, mut stored) = (self.clone(), Vec::new());
            splitter.feed(chunk, &mut stored).map_err(unreadable)?;
            if stored.is_empty() {
                continue;
            }
            let show_all = move || Vec::from_iter(stored.iter().map(|item| this.show_text(item)));
            for shown in call.budget().work(show_all).await? {
                if let Some((name, json)) = shown? {
                    items.push((
                        name,
                        call.budget().charge(json.capacity())?.attach(json.into()),
                    ));
                }
            }
        }
        Ok(Listing {
            envelope: serde_json::from_slice(&splitter.into_envelope()).map_err(unreadable)?,
            items,
        })
    }

    fn show_text(&self, stored: &[u8]) -> Result<Option<(String, String)>, Status> {
        let mut item: Value = serde_json::from_slice(stored).map_err(unreadable)?;
        let is_shown = if item.has("cells") {
            self.show_row(&mut item)
        } else {
            self.show(&mut item)
        };
        Ok(is_shown.then(|| {
            let mut json = item.to_string();
            json.shrink_to_fit();
            (
                item.get("object")
                    .unwrap_or(&item)
                    .text("metadata.name")
                    .to_owned(),
                json,
            )
        }))
    }
}

impl Listing {
    pub(super) fn into_response(mut self) -> Response {
        let key = if self.envelope["kind"] == "Table" {
            "rows"
        } else {
            "items"
        };
        self.envelope.remove(key);
        let envelope = self.envelope.to_string();
        let head = format!(
            "{},\"{key}\":[",
            envelope.strip_suffix('}').unwrap_or(&envelope)
        );
        let items = self.items.into_iter().enumerate();
        let items = items.flat_map(|(index, (_, json))| {
            [
                Bytes::from_static(if index == 0 { b"" } else { b"," }),
                json,
            ]
        });
        let parts = [head.into()]
            .into_iter()
            .chain(items)
            .chain([Bytes::from_static(b"]}\n")]);
        Body::from_stream(stream::iter(parts.filter(|part| !part.is_empty())).map(Ok))
            .into_json_response()
    }
}
