//! Compresses a response while it streams.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use http::header::{CONTENT_ENCODING, VARY};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::body::ChunkSource;
use crate::{Body, Status};

/// Compresses at the fastest level, as the API server does.
pub(super) fn compress(headers: &mut HeaderMap, body: Body) -> Body {
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    Body::from_source(Compressor {
        body,
        encoder: Some(GzEncoder::new(Vec::new(), Compression::fast())),
    })
}

struct Compressor {
    body: Body,
    /// `None` once the trailer has been written.
    encoder: Option<GzEncoder<Vec<u8>>>,
}

impl ChunkSource for Compressor {
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(mut encoder) = self.encoder.take() else {
            return Ok(None);
        };

        // The encoder may take several chunks before it gives anything out.
        while encoder.get_ref().is_empty() {
            match self.body.try_next().await? {
                Some(chunk) => encoder.write_all(&chunk).map_err(failed)?,
                None => return Ok(Some(encoder.finish().map_err(failed)?.into())),
            }
        }

        let compressed = std::mem::take(encoder.get_mut());
        self.encoder = Some(encoder);
        Ok(Some(compressed.into()))
    }
}

fn failed(cause: std::io::Error) -> Status {
    Status::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        format!("cannot compress the response: {cause}"),
    )
}
