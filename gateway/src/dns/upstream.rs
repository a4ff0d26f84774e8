//! Asks the cluster's DNS.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::op::{Edns, Message, MessageType, Query};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

/// The size that no network fragments.
pub(super) const MAX_DATAGRAM: u16 = 1232;
const DEADLINE: Duration = Duration::from_secs(4);

/// Over UDP, and again over TCP if the answer does not fit.
pub(super) async fn ask(server: SocketAddr, question: Query) -> Result<Message> {
    let mut query = Message::query();
    let mut edns = Edns::new();
    edns.set_max_payload(MAX_DATAGRAM);
    query.queries = vec![question];
    query.edns = Some(edns);
    query.metadata.recursion_desired = true;

    let exchange = async {
        let answer = over_udp(server, &query).await?;
        if answer.metadata.truncation {
            over_tcp(server, &query).await
        } else {
            Ok(answer)
        }
    };
    timeout(DEADLINE, exchange)
        .await
        .with_context(|| format!("{server} did not answer in time"))?
}

/// A socket for each query gives it a port that nobody can guess, and so no forged answer.
async fn over_udp(server: SocketAddr, query: &Message) -> Result<Message> {
    let any: IpAddr = if server.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query.to_vec()?).await?;

    let mut buffer = vec![0; 4096];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if let Some(answer) = Message::from_vec(&buffer[..length])
            .ok()
            .filter(|answer| answers(answer, query))
        {
            return Ok(answer);
        }
    }
}

async fn over_tcp(server: SocketAddr, query: &Message) -> Result<Message> {
    let mut stream = TcpStream::connect(server).await?;
    write_framed(&mut stream, &query.to_vec()?).await?;
    let answer = Message::from_vec(&read_framed(&mut stream).await?)?;
    ensure!(
        answers(&answer, query),
        "{server} answered another question"
    );
    Ok(answer)
}

fn answers(answer: &Message, query: &Message) -> bool {
    answer.metadata.message_type == MessageType::Response
        && answer.metadata.id == query.metadata.id
        && (answer.queries == query.queries || answer.queries.is_empty())
}

/// Over TCP, each message follows its length in two bytes.
pub(super) async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await.map(|_| message)
}

pub(super) async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream
        .write_all(&[&length.to_be_bytes(), message].concat())
        .await
}
