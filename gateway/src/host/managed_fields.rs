//! Takes `managedFields` out of what the gateway reads for itself.
//!
//! The host stores there what a client sends, also a time or a depth that our parser refuses. One
//! such object of one tenant would make a list of all tenants' objects unreadable. An update
//! without the field keeps what the host has.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use kube::Client;
use serde::de::IgnoredAny;

/// No string can hold this, since its quotes would be escaped.
const MEMBER: &[u8] = br#""managedFields":["#;

pub(super) fn hidden_from(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request| {
        let client = client.clone();
        async move {
            let response = client.send(request).await?;
            Ok::<_, kube::Error>(response.map(|body| {
                let lines = whole_lines(body.into_data_stream());
                StreamBody::new(lines.map_ok(|lines| Frame::data(Bytes::from(hide(&lines)))))
            }))
        }
    });
    Client::new(service, namespace)
}

/// The host writes each reply and each watch event as one line.
fn whole_lines<E>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> impl Stream<Item = Result<Vec<u8>, E>> {
    stream::try_unfold(Some((chunks, Vec::new())), |state| async move {
        let Some((mut chunks, mut lines)) = state else {
            return Ok(None);
        };
        while let Some(chunk) = chunks.try_next().await? {
            let Some(end) = memchr::memrchr(b'\n', &chunk) else {
                lines.extend_from_slice(&chunk);
                continue;
            };
            lines.extend_from_slice(&chunk[..=end]);
            return Ok(Some((lines, Some((chunks, chunk[end + 1..].to_vec())))));
        }
        Ok(Some((lines, None)))
    })
}

/// What is not JSON stays, for the caller's parser to refuse.
fn hide(mut json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some(at) = memchr::memmem::find(json, MEMBER) {
        let (before, value) = json.split_at(at + MEMBER.len() - 1);
        // Skipping, unlike parsing, has no limit on depth.
        let mut values = serde_json::Deserializer::from_slice(value).into_iter::<IgnoredAny>();
        let Some(Ok(_)) = values.next() else { break };
        kept.extend_from_slice(before);
        kept.extend_from_slice(b"null");
        json = &value[values.byte_offset()..];
    }
    kept.extend_from_slice(json);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_managed_fields_go_wherever_the_chunks_end() {
        let event = |fields: &str| {
            let data = r#""data":{"managedFields":"[]","text":"{\"managedFields\":[1]}"}"#;
            format!(r#"{{"object":{{"metadata":{{"managedFields":{fields},"name":"a"}},{data}}}}}"#)
        };
        let events = |fields: &str| {
            [
                event(fields),
                event(fields),
                r#"{"managedFields":[{"#.into(),
            ]
            .join("\n")
        };
        let sent = events(&format!(
            r#"[{{"fieldsV1":{}{{}}{}}}]"#,
            r#"{"f:]":"#.repeat(200),
            "}".repeat(200)
        ));
        for size in [1, 7, 2000, sent.len()] {
            let chunks = sent
                .as_bytes()
                .chunks(size)
                .map(|chunk| Ok::<_, ()>(Bytes::copy_from_slice(chunk)));
            let read = whole_lines(stream::iter(chunks))
                .map_ok(|lines| hide(&lines))
                .try_concat()
                .await;
            assert_eq!(
                String::from_utf8(read.unwrap()).unwrap(),
                events("null"),
                "chunks of {size}"
            );
        }
    }
}
