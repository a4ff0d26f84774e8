//! Puts one more item at the start of a JSON list or Table, while the rest streams.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_proxy::{Body, Status};
use memchr::memmem;
use serde_json::Value;

/// Before the items stand only the list's type, metadata and columns.
const MAX_OPENING: usize = 64 << 10;

/// `member` is `items` or `rows`.
pub(super) async fn with_first(mut list: Body, member: &str, item: &Value) -> Result<Body, Status> {
    let key = format!("\"{member}\":");
    let mut read = Vec::new();
    while read.len() < MAX_OPENING
        && let Some(chunk) = list.try_next().await?
    {
        read.extend_from_slice(&chunk);
        if let Some(spliced) = splice(&read, &key, item) {
            return Ok(before(spliced.into(), list));
        }
    }
    Err(Status::bad_gateway("the API server's list has no items"))
}

pub(super) fn before(start: Bytes, rest: Body) -> Body {
    Body::from_stream(stream::iter([Ok(start)]).chain(rest))
}

/// `None` until `read` shows whether the list is empty.
fn splice(read: &[u8], key: &str, item: &Value) -> Option<Vec<u8>> {
    let (opening, items) = read.split_at(memmem::find(read, key.as_bytes())? + key.len());
    let items = items.trim_ascii_start();
    let (inserted, rest) = match items.strip_prefix(b"null") {
        Some(rest) => (format!("[{item}]"), rest),
        None => {
            let rest = items.strip_prefix(b"[")?;
            let is_empty = *rest.trim_ascii_start().first()? == b']';
            (format!("[{item}{}", if is_empty { "" } else { "," }), rest)
        }
    };
    Some([opening, inserted.as_bytes(), rest].concat())
}
