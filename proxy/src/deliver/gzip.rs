use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use http::header::{CONTENT_ENCODING, VARY};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::{Body, Status};

/// At the fastest level, as the API server does.
pub(super) fn compress(headers: &mut HeaderMap, body: Body) -> Body {
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    Body::unfold(
        Some((body, GzEncoder::new(Vec::new(), Compression::fast()))),
        |state| async move {
            let Some((mut body, mut encoder)) = state else {
                return Ok(None);
            };
            while encoder.get_ref().is_empty() {
                match body.try_next().await? {
                    Some(chunk) => encoder.write_all(&chunk).map_err(failed)?,
                    None => return Ok(Some((encoder.finish().map_err(failed)?.into(), None))),
                }
            }
            Ok(Some((
                std::mem::take(encoder.get_mut()).into(),
                Some((body, encoder)),
            )))
        },
    )
}

fn failed(cause: std::io::Error) -> Status {
    Status::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        format!("cannot compress the response: {cause}"),
    )
}
