//! The webhook's port and secret path. Other users of the machine can reach the port, but cannot
//! learn the path.

use std::net::{Ipv4Addr, SocketAddr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kubeveil_certs::CertificateAuthority;
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpSocket};

use super::webhook::random_word;
use crate::{Error, error::Doing};

pub(super) fn private() -> Result<(TcpListener, String), Error> {
    let path = format!("/{}", random_word(32).doing("make a secret path")?);
    Ok((listen((Ipv4Addr::LOCALHOST, 0).into())?, path))
}

/// All API servers read one URL from their etcd, so each replica derives the same one from a key
/// that they share.
pub(super) fn shared(ca: &CertificateAuthority) -> Result<(TcpListener, String), Error> {
    let digest: [u8; 32] = Sha256::new_with_prefix("kubeveil-services")
        .chain_update(ca.key_pem())
        .finalize()
        .into();
    let [a, b, c, d, e, secret @ ..] = digest;
    // An address of its own keeps clusters on one machine apart. The port is below those that are
    // handed out.
    let ip = Ipv4Addr::new(127, 2 + a % 250, b, c);
    let port = 16000 + u16::from_be_bytes([d, e]) % 4000;
    Ok((
        listen((ip, port).into())?,
        format!("/{}", URL_SAFE_NO_PAD.encode(secret)),
    ))
}

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = TcpSocket::new_v4().and_then(|socket| {
        // Replicas on one machine share a fixed port, and any of them can answer. The kernel lets
        // in only one user.
        socket.set_reuseport(address.port() != 0)?;
        socket.bind(address)?;
        socket.listen(1024)
    });
    listener.doing(format!("listen on {address} for the webhook of Services"))
}
