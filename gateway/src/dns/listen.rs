//! Queries over UDP and TCP: who may ask, and how much at once.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::upstream::{MAX_DATAGRAM, read_framed, write_framed};
use super::{Forwarder, resolve};
use crate::model::tenant::TenantName;

/// Resolvers wait for five seconds. What comes of a longer wait is a refusal, which none of them
/// caches.
const STARTUP_PATIENCE: Duration = Duration::from_secs(4);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_PAUSE: Duration = Duration::from_millis(100);
/// Datagrams and connections. Each holds a socket.
const PLACES_OF_A_TENANT: usize = 1024;
/// So that one pod which floods keeps neither its tenant's others nor a new one out.
const PLACES_OF_AN_ADDRESS: usize = 128;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const MAX_ASKERS: usize = 8192;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Asker {
    Tenant(TenantName),
    Address(IpAddr),
}

type Place = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

/// Bounds the queries in flight.
#[derive(Default)]
pub(super) struct Places(Mutex<HashMap<Asker, Arc<Semaphore>>>);

impl Places {
    fn take_for(&self, peer: IpAddr, owner: Option<TenantName>) -> Option<Place> {
        let Some(tenant) = owner else {
            let has_room = self.0.lock().unwrap_or_else(PoisonError::into_inner).len() < MAX_ASKERS;
            return Some((
                self.take(Asker::Address(peer), PLACES_OF_AN_ADDRESS)
                    .filter(|_| has_room)?,
                None,
            ));
        };
        let own = self.take(Asker::Address(peer), PLACES_OF_AN_ADDRESS)?;
        Some((
            own,
            Some(self.take(Asker::Tenant(tenant), PLACES_OF_A_TENANT)?),
        ))
    }

    fn take(&self, asker: Asker, places: usize) -> Option<OwnedSemaphorePermit> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.contains_key(&asker) && (all.len() == all.capacity() || all.len() >= MAX_ASKERS) {
            all.retain(|_, places| Arc::strong_count(places) > 1);
        }
        all.entry(asker)
            .or_insert_with(|| Arc::new(Semaphore::new(places)))
            .clone()
            .try_acquire_owned()
            .ok()
    }
}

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
            let Some(place) = self.place_for(peer.ip()) else {
                continue;
            };
            let this = self.clone();
            let socket = socket.clone();
            tokio::spawn(async move {
                let answer = this.answer(peer.ip(), &query).await;
                if let Some(datagram) = encode(answer, query.max_payload().min(MAX_DATAGRAM)) {
                    drop(socket.send_to(&datagram, peer).await);
                }
                drop(place);
            });
        }
    }

    pub(super) async fn serve_tcp(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let Some(place) = self.place_for(peer.ip()) else {
                        continue;
                    };
                    tokio::spawn(self.clone().converse(stream, peer.ip(), place));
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
        _place: Place,
    ) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        loop {
            let query = parse(
                &timeout(IDLE_TIMEOUT, read_framed(&mut stream))
                    .await
                    .ok()?
                    .ok()?,
            )?;
            let answer = encode(self.answer(peer, &query).await, u16::MAX)?;
            timeout(IDLE_TIMEOUT, write_framed(&mut stream, &answer))
                .await
                .ok()?
                .ok()?;
            self.pods.owner(peer)?;
        }
    }

    fn place_for(&self, peer: IpAddr) -> Option<Place> {
        let place = self.places.take_for(peer, self.pods.owner(peer));
        if place.is_none() {
            self.count("dropped");
        }
        place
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
            tracing::warn!(%peer, "refused a DNS query from no tenant's pod; a node's address means that Service traffic is masqueraded");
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
