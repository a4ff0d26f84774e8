//! Turns a JSON response into YAML.

use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use kubeveil_translate::{YamlStream, json_to_yaml};

use crate::{Body, Budget, Status};

/// Converting more takes over a millisecond.
const QUICK_BYTES: usize = 16 << 10;
/// An object of etcd's limit, and its YAML.
const ITEM_BYTES: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn convert(body: Body, budget: &Budget) -> Result<Body, Status> {
    if let Some(json) = body.whole().filter(|json| json.len() <= QUICK_BYTES) {
        return Ok(Bytes::from(json_to_yaml(json).map_err(Status::untranslatable)?).into());
    }
    // The request may have been a write, and a 429 would have it repeated.
    let room = budget
        .charge_within(ITEM_BYTES, PATIENCE)
        .await
        .map_err(|_| {
            Status::new(
                http::StatusCode::GATEWAY_TIMEOUT,
                "timed out waiting for room to convert the response to YAML",
            )
        })?;
    let state = (body, Some(YamlStream::default()), budget.clone());
    let yaml = Body::unfold(state, |(mut body, mut rest, budget)| async move {
        while let Some(mut stream) = rest.take() {
            let chunk = body.try_next().await?;
            let step = move || match chunk {
                Some(chunk) => stream.feed(chunk).map(|yaml| (yaml, Some(stream))),
                None => stream.finish().map(|yaml| (yaml, None)),
            };
            let yaml;
            (yaml, rest) = budget.work(step).await?.map_err(Status::untranslatable)?;
            if !yaml.is_empty() {
                return Ok(Some((yaml.into(), (body, rest, budget))));
            }
        }
        Ok(None)
    });
    Ok(yaml.holding(room))
}
