//! The same response, as hyper's client reads it.

use std::pin::pin;

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::header::TRANSFER_ENCODING;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use crate::Reading;
use crate::script::{self, Script};

/// `None` if hyper refuses the response.
pub(crate) fn read(script: Script) -> Option<Reading> {
    script::run(async {
        let (mut sender, connection) = http1::handshake(TokioIo::new(script)).await.ok()?;
        let reading = pin!(async {
            let request = Request::new(Empty::<Bytes>::new());
            let (mut head, body) = sender.send_request(request).await.ok()?.into_parts();
            // The proxy's client drops this header wherever it could frame a body.
            let may_have_body = !head.status.is_informational()
                && !matches!(
                    head.status,
                    StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
                );
            if may_have_body {
                head.headers.remove(TRANSFER_ENCODING);
            }
            let body = body.collect().await.ok()?.to_bytes().to_vec();
            Some(Reading {
                status: head.status,
                headers: head.headers,
                body,
            })
        });

        // The connection may end first, with the response still in hyper's channels.
        match select(reading, connection).await {
            Either::Left((reading, _)) => reading,
            Either::Right((_, reading)) => reading.await,
        }
    })
}
