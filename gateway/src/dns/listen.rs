//! Queries over UDP and TCP: takes each in, finds its tenant, and sends the answer.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use super::in_flight::Permit;
use super::upstream::{MAX_DATAGRAM, read_framed, write_framed};
use super::{Forwarder, resolve};

/// How long a query waits for its pod's address to be reported. Resolvers give up after five
/// seconds, so they still get our refusal, which none of them caches.
const STARTUP_PATIENCE: Duration = Duration::from_secs(4);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

impl Forwarder {
    pub(super) async fn serve_udp(self: Arc<Self>, socket: UdpSocket) {
        let socket = Arc::new(socket);
        let mut buffer = vec![0; MAX_DATAGRAM.into()];
        loop {
            let (length, peer) = match socket.recv_from(&mut buffer).await {
                Ok(received) => received,
                Err(error) => {
                    pause_after(&error).await;
                    continue;
                }
            };
            let Some(query) = parse(&buffer[..length]) else {
                continue;
            };
            let Some(permit) = self.admit(peer.ip()) else {
                continue;
            };

            let this = self.clone();
            let socket = socket.clone();
            tokio::spawn(async move {
                let answer = this.answer(peer.ip(), &query).await;
                if let Some(datagram) = encode(answer, query.max_payload().min(MAX_DATAGRAM)) {
                    drop(socket.send_to(&datagram, peer).await);
                }
                drop(permit);
            });
        }
    }

    pub(super) async fn serve_tcp(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let Some(permit) = self.admit(peer.ip()) else {
                        continue;
                    };
                    tokio::spawn(self.clone().converse(stream, peer.ip(), permit));
                }
                Err(error) => pause_after(&error).await,
            }
        }
    }

    /// Ends at the first thing that goes wrong.
    async fn converse(
        self: Arc<Self>,
        mut stream: TcpStream,
        peer: IpAddr,
        _permit: Permit,
    ) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        loop {
            let received = timeout(IDLE_TIMEOUT, read_framed(&mut stream)).await;
            let query = parse(&received.ok()?.ok()?)?;

            let answer = encode(self.answer(peer, &query).await, u16::MAX)?;
            let sent = timeout(IDLE_TIMEOUT, write_framed(&mut stream, &answer)).await;
            sent.ok()?.ok()?;

            // Only a tenant's pod may keep its connection.
            self.pods.owner(peer)?;
        }
    }

    fn admit(&self, peer: IpAddr) -> Option<Permit> {
        let permit = self.in_flight.admit(peer, self.pods.owner(peer));
        if permit.is_none() {
            self.count("dropped");
        }
        permit
    }

    async fn answer(&self, peer: IpAddr, query: &Message) -> Message {
        let owner = self.pods.await_owner(peer, STARTUP_PATIENCE).await;
        let answer = match owner.and_then(|name| self.directory.tenant(name.as_str())) {
            Some(tenant) => self.resolve(&tenant, query).await,
            None => {
                self.warn_of_stranger(peer);
                resolve::reply(query, ResponseCode::Refused)
            }
        };
        self.count(match answer.metadata.response_code {
            ResponseCode::NoError => "found",
            ResponseCode::NXDomain => "no_such_name",
            ResponseCode::Refused => "refused",
            _ => "failed",
        });
        answer
    }

    fn warn_of_stranger(&self, peer: IpAddr) {
        let mut last = self
            .last_warning
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!(
                %peer,
                "refused a DNS query from no tenant's pod; \
                 a node's address means that Service traffic is masqueraded"
            );
        }
    }

    fn count(&self, outcome: &'static str) {
        self.answers.get_or_create(&[("outcome", outcome)]).inc();
    }
}

/// To answer an answer could start a loop between two servers.
fn parse(bytes: &[u8]) -> Option<Message> {
    Message::from_vec(bytes)
        .ok()
        .filter(|message| message.metadata.message_type == MessageType::Query)
}

/// Keeps the records that fit, for resolvers that never ask again over TCP.
fn encode(mut answer: Message, limit: u16) -> Option<Vec<u8>> {
    loop {
        let bytes = answer.to_vec().ok()?;
        if bytes.len() <= limit.into() {
            return Some(bytes);
        }

        // The optional sections go first, and only a cut into the answers counts as truncation.
        if answer.additionals.is_empty() && answer.authorities.is_empty() {
            let fitting = answer.answers.len() * usize::from(limit) / bytes.len();
            answer
                .answers
                .truncate(fitting.min(answer.answers.len().checked_sub(1)?));
            answer.metadata.truncation = true;
        }
        answer.additionals = Vec::new();
        answer.authorities = Vec::new();
    }
}

async fn pause_after(error: &io::Error) {
    tracing::warn!(%error, "cannot take a DNS query");
    sleep(ERROR_PAUSE).await;
}
