//! A watch over WebSocket, one event in each message. Upstream it is a plain watch.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, TryStreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::{HeaderMap, StatusCode};
use hyper::upgrade::OnUpgrade;
use kubeveil_translate::JsonFrames;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::Lifecycle;
use crate::error::BoxError;
use crate::{Body, Response, Status, headers};

/// The client has nothing to say but pings.
const MAX_CLIENT_MESSAGE_BYTES: usize = 1 << 10;
/// For a client that has stopped reading.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Handshake {
    accept_key: String,
    subprotocol: Option<String>,
    upgrade: OnUpgrade,
}

impl Handshake {
    pub(super) fn read(client: &HeaderMap, upgrade: OnUpgrade) -> Result<Self, Status> {
        let is_websocket = headers::tokens(client, UPGRADE)
            .any(|protocol| protocol.eq_ignore_ascii_case("websocket"));
        let key = client.get(SEC_WEBSOCKET_KEY).filter(|_| is_websocket);
        let key =
            key.ok_or_else(|| Status::bad_request("a watch can be upgraded to WebSocket only"))?;
        let subprotocol = headers::subprotocols(client).next().map(str::to_owned);
        Ok(Self {
            accept_key: derive_accept_key(key.as_bytes()),
            subprotocol,
            upgrade,
        })
    }

    pub(super) fn accept(self, events: Body, lifecycle: &Lifecycle) -> Result<Response, Status> {
        let mut response = http::Response::builder()
            .status(StatusCode::SWITCHING_PROTOCOLS)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_ACCEPT, self.accept_key);
        if let Some(subprotocol) = self.subprotocol {
            response = response.header(SEC_WEBSOCKET_PROTOCOL, subprotocol);
        }

        let response = response
            .body(Body::default())
            .map_err(|cause| Status::bad_request(cause.to_string()))?;

        lifecycle.spawn(async move {
            let result = send_events(self.upgrade, events).await;
            tracing::debug!(?result, "a WebSocket watch ended");
        });
        Ok(response)
    }
}

async fn send_events(upgrade: OnUpgrade, mut body: Body) -> Result<(), BoxError> {
    let config = WebSocketConfig::default()
        .read_buffer_size(MAX_CLIENT_MESSAGE_BYTES)
        .max_frame_size(Some(MAX_CLIENT_MESSAGE_BYTES))
        .max_message_size(Some(MAX_CLIENT_MESSAGE_BYTES));
    let io = super::tunnel::upgraded(upgrade).await?;
    let mut socket = WebSocketStream::from_raw_socket(io, Role::Server, Some(config)).await;
    let mut frames = JsonFrames::default();
    let mut events = Vec::new();
    loop {
        tokio::select! {
            chunk = body.try_next() => match chunk? {
                Some(chunk) => frames.feed(chunk, &mut events)?,
                None => return Ok(timeout(SEND_TIMEOUT, socket.close(None)).await??),
            },
            message = socket.next() => if message.transpose()?.is_none() {
                return Ok(());
            },
        }
        for event in events.drain(..) {
            timeout(SEND_TIMEOUT, socket.send(Message::Text(event.try_into()?))).await??;
        }
    }
}
