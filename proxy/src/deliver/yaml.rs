//! Turns a JSON response into YAML.

use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use kubeveil_translate::{YamlStream, json_to_yaml};

use crate::body::ChunkSource;
use crate::{Body, Budget, Status};

/// Converting more takes over a millisecond.
const QUICK_BYTES: usize = 16 << 10;
/// An object of etcd's limit, and its YAML.
const ITEM_BYTES: usize = 4 << 20;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(30);

pub(super) async fn convert(body: Body, budget: &Budget) -> Result<Body, Status> {
    if let Some(json) = body.whole().filter(|json| json.len() <= QUICK_BYTES) {
        return Ok(Bytes::from(json_to_yaml(json).map_err(Status::untranslatable)?).into());
    }

    // The request may have been a write, and a 429 would have it repeated.
    let room = budget
        .charge_within(ITEM_BYTES, WAIT_FOR_ROOM)
        .await
        .map_err(|_| {
            Status::new(
                http::StatusCode::GATEWAY_TIMEOUT,
                "timed out waiting for room to convert the response to YAML",
            )
        })?;
    let converter = Converter {
        body,
        stream: Some(YamlStream::default()),
        budget: budget.clone(),
    };
    Ok(Body::from_source(converter).holding(room))
}

/// Converts each chunk on the threads for long work.
struct Converter {
    body: Body,
    /// `None` once the document has ended.
    stream: Option<YamlStream>,
    budget: Budget,
}

impl ChunkSource for Converter {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        while let Some(mut stream) = self.stream.take() {
            let chunk = self.body.try_next().await?;
            // The job owns the stream, and hands it back unless the document has ended.
            let job = move || match chunk {
                Some(chunk) => stream.feed(chunk).map(|yaml| (yaml, Some(stream))),
                None => stream.finish().map(|yaml| (yaml, None)),
            };
            let (yaml, stream) = self
                .budget
                .work(job)
                .await?
                .map_err(Status::untranslatable)?;
            self.stream = stream;
            if !yaml.is_empty() {
                return Ok(Some(yaml.into()));
            }
        }
        Ok(None)
    }
}
