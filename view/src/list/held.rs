//! A list in protobuf. Its length comes first, so it is held whole before it is sent.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use kubeveil_proxy::{Body, Call, Response, Status};
use kubeveil_translate::{Layout, Translator};
use tokio::time::Instant;

use super::cursor::Cursor;
use super::page::Envelope;
use super::reader::Reader;
use crate::encoding::Encoding;
use crate::error::unreadable;
use crate::protobuf::{self, ListMeta, Type};
use crate::session::copy_warnings;

/// As for a protobuf list within one namespace.
const MAX_BYTES: usize = 16 << 20;

/// A response must begin within the proxy's deadline, and only one in JSON can begin before its end.
const PATIENCE: Duration = Duration::from_secs(10);

/// `None` if the list is too large or too slow, or the client has no room for it.
pub(super) async fn respond(
    mut reader: Reader,
    envelope: &Envelope,
    translator: &Translator,
    call: &Call,
    seal: impl FnOnce(&Cursor) -> Result<String, Status>,
) -> Result<Option<Response>, Status> {
    let list_type = Type {
        api_version: envelope.api_version.clone(),
        kind: envelope.kind.clone(),
    };
    // The items, in virtual names. Each part counts against the client's memory until it is sent.
    let mut parts = Vec::new();
    let mut bytes = 0;
    let started = Instant::now();
    while let Some(items) = reader.next().await? {
        let slices = translator
            .protobuf_to_virtual(&call.request, Layout::List, &list_type.list_of(items))
            .map_err(unreadable)?;
        let patched = Bytes::from(slices.concat());
        let part = protobuf::contents(&patched)?;
        bytes += part.len();
        if started.elapsed() > PATIENCE {
            return Ok(None);
        }
        match call.budget().charge(patched.len()) {
            Ok(charge) if bytes <= MAX_BYTES => parts.push(charge.attach(part)),
            _ => return Ok(None),
        }
    }

    let token = reader.cursor().as_ref().map(seal).transpose()?;
    let metadata = ListMeta {
        resource_version: reader.resource_version().to_owned(),
        r#continue: token.unwrap_or_default(),
        remaining_item_count: None,
    };
    parts.insert(0, list_type.list_opening(metadata, bytes));
    let body = Body::from_stream(stream::iter(parts.into_iter().map(Ok)));
    let mut response = Encoding::Protobuf.list_response(body);
    copy_warnings(&envelope.headers, &mut response);
    Ok(Some(response))
}
