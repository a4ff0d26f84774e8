//! The last stage: a router's response becomes what this client asked for, and ends when it must.

mod cancel;
mod gzip;
mod tunnel;
mod websocket;
mod yaml;

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use kubeveil_translate::{ApiRequest, Verb};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::cancel::{until_cut, until_ended, with_deadline};
use crate::accept::{Accept, JSON, YAML};
use crate::wake::rarely;
use crate::{Body, Call, Permit, Response, Status, call, headers};

/// A response up to this size is read before its head is sent, so that a fault in it is a Status
/// and not a reset. It is also where the API server starts to compress.
const READ_AHEAD_BYTES: usize = 128 << 10;
/// What a stream takes whose response is complete, but not yet read.
const STREAM_BYTES: usize = 1 << 10;
const COMPRESSOR_BYTES: usize = 512 << 10;

/// The stages of a server's end, and the tunnels that outlive their connections' tasks.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lifecycle {
    /// No new connections, and watches end.
    pub(crate) draining: CancellationToken,
    /// Whatever is left is cut.
    pub(crate) closing: CancellationToken,
    pub(crate) tasks: TaskTracker,
}

impl Lifecycle {
    /// Runs `task` until it ends or the server closes. A server that drains waits for it.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let closed = rarely(self.closing.clone().cancelled_owned());
        self.tasks
            .spawn(select(Box::pin(closed), Box::pin(task)).map(drop));
    }
}

/// How a response reaches its client. It is decided from the request, before the router sees that.
pub(crate) enum Delivery {
    Document {
        as_yaml: bool,
        may_compress: bool,
    },
    Watch,
    WebSocketWatch(Box<websocket::Handshake>),
    /// A log that is followed, and so may end anywhere.
    FollowedLog,
    /// Any other log, or a pod's own response.
    Stream,
    Tunnel(OnUpgrade),
    /// The answer to `HEAD`.
    Head,
}

impl Delivery {
    /// Reads the client's wishes, and adjusts the call to them.
    pub(crate) fn plan(client: &mut Parts, call: &mut Call) -> Result<Self, Status> {
        let protocol = headers::wanted_upgrade(&client.headers);
        match (protocol, client.extensions.remove::<OnUpgrade>()) {
            (Some(protocol), Some(upgrade)) if call::is_opaque(&call.request) => {
                headers::copy_upgrade(&client.headers, protocol, &mut call.headers);
                Ok(Self::Tunnel(upgrade))
            }
            // Tunnelling this would skip the rewriting, so the WebSocket ends here.
            (Some(_), Some(upgrade)) if call.request.verb == Verb::Watch => {
                call.accept_only_json()?;
                let handshake = websocket::Handshake::read(&client.headers, upgrade)?;
                Ok(Self::WebSocketWatch(Box::new(handshake)))
            }
            _ => Self::without_upgrade(client, &call.request),
        }
    }

    fn without_upgrade(client: &Parts, request: &ApiRequest) -> Result<Self, Status> {
        if client.method == Method::HEAD {
            return Ok(Self::Head);
        }

        if call::is_opaque(request) {
            let is_followed = !call::is_for_a_pod(request) && request.query.flag("follow");
            return Ok(if is_followed {
                Self::FollowedLog
            } else {
                Self::Stream
            });
        }

        let accept = Accept::of(&client.headers);
        let as_yaml = client.uri.path().starts_with("/api") && accept.prefers(YAML);
        match request.verb {
            Verb::Watch if as_yaml && !accept.allows(JSON) => Err(Status::new(
                StatusCode::NOT_ACCEPTABLE,
                "a watch cannot be served as YAML",
            )),
            Verb::Watch => Ok(Self::Watch),
            _ => {
                let may_compress = headers::tokens(&client.headers, ACCEPT_ENCODING)
                    .any(|coding| coding == "gzip");
                Ok(Self::Document {
                    as_yaml,
                    may_compress,
                })
            }
        }
    }

    pub(crate) async fn deliver(
        self,
        mut response: Response,
        permit: Permit,
        lifecycle: &Lifecycle,
        time_limit: Duration,
    ) -> Result<Response, Status> {
        let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        match self {
            Self::Tunnel(client) if is_switching => {
                tunnel::spawn(client, hyper::upgrade::on(&mut response), permit, lifecycle);
                Ok(response.map(|_| Body::default()))
            }
            _ if is_switching => Err(Status::bad_gateway(
                "the API server switched protocols, though it was not asked to",
            )),
            Self::Head => Ok(response.map(|_| Body::default())),
            Self::WebSocketWatch(handshake) if response.status().is_success() => {
                let events = until_ended(response.into_body(), permit, lifecycle.draining.clone());
                handshake.accept(events, lifecycle)
            }
            Self::Watch => {
                Ok(response.map(|body| until_ended(body, permit, lifecycle.draining.clone())))
            }
            Self::FollowedLog => {
                Ok(response.map(|body| until_ended(body, permit, lifecycle.closing.clone())))
            }
            Self::Stream | Self::Tunnel(_) | Self::WebSocketWatch(_) => {
                Ok(response.map(|body| until_cut(body, permit, lifecycle.closing.clone())))
            }
            Self::Document {
                as_yaml,
                may_compress,
            } => document(response, as_yaml, may_compress, permit, time_limit).await,
        }
    }
}

/// Delivers an object, a list or any other response that has an end.
async fn document(
    response: Response,
    as_yaml: bool,
    may_compress: bool,
    permit: Permit,
    time_limit: Duration,
) -> Result<Response, Status> {
    let (mut head, mut body) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    let budget = permit.budget().clone();
    body.read_ahead(READ_AHEAD_BYTES).await?;
    if as_yaml && headers::media_type(&head.headers) == JSON {
        body = Box::pin(yaml::convert(body, &budget)).await?;
        body.read_ahead(READ_AHEAD_BYTES).await?;
        head.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static(YAML));
    }

    // A small response is complete here, so it needs no deadline and its permit can go.
    if let Some(whole) = body.whole().filter(|whole| whole.len() <= READ_AHEAD_BYTES) {
        let unread = budget
            .overdraw(whole.len() + STREAM_BYTES)
            .attach(whole.clone());
        return Ok(Response::from_parts(head, unread.into()));
    }

    // Without room for a compressor, the response goes as it is.
    let wants_gzip = may_compress && !head.headers.contains_key(CONTENT_ENCODING);
    let compressor = wants_gzip
        .then(|| budget.charge(COMPRESSOR_BYTES).ok())
        .flatten();
    body = with_deadline(body, permit, time_limit);
    if let Some(room) = compressor {
        body = gzip::compress(&mut head.headers, body).holding(room);
    }
    Ok(Response::from_parts(head, body))
}
