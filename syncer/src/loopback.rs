//! Ports on which the virtual API server calls the syncer. Other users of the machine can reach
//! such a port, but cannot learn its secret path.

use std::net::{Ipv4Addr, SocketAddr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kubeveil_certs::CertificateAuthority;
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpSocket};

use crate::{Error, error::Doing};

pub(crate) struct Loopback {
    pub(crate) listener: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) secret_path: String,
}

impl Loopback {
    /// Replicas that have the same `ca` get the same address and path for one `name`.
    pub(crate) fn open(
        name: &str,
        ca: &CertificateAuthority,
        has_replicas: bool,
    ) -> Result<Self, Error> {
        let (wanted, secret) = if has_replicas {
            shared(name, ca)
        } else {
            let secret = random_word(32).doing("make a secret path")?;
            ((Ipv4Addr::LOCALHOST, 0).into(), secret)
        };
        let action = format!("listen on {wanted} for {name}");
        let listener = listen(wanted).doing(&action)?;
        Ok(Self {
            address: listener.local_addr().doing(action)?,
            listener,
            secret_path: format!("/{secret}"),
        })
    }
}

/// All API servers read one URL from their etcd, so each replica derives the same one from a key
/// that they share.
fn shared(name: &str, ca: &CertificateAuthority) -> (SocketAddr, String) {
    let digest: [u8; 32] = Sha256::new_with_prefix(name)
        .chain_update(ca.key_pem())
        .finalize()
        .into();
    let [a, b, c, d, e, secret @ ..] = digest;
    // An address of its own keeps clusters on one machine apart. The port is below those that are
    // handed out.
    let ip = Ipv4Addr::new(127, 2 + a % 250, b, c);
    let port = 16000 + u16::from_be_bytes([d, e]) % 4000;
    ((ip, port).into(), URL_SAFE_NO_PAD.encode(secret))
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    // Replicas on one machine share a fixed port, and any of them can answer. The kernel lets in
    // only one user.
    socket.set_reuseport(address.port() != 0)?;
    socket.bind(address)?;
    socket.listen(1024)
}

/// In the alphabet of Kubernetes' generated names, which spells no words.
pub(crate) fn random_word(length: usize) -> Result<String, String> {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut bytes = vec![0; length];
    kubeveil_certs::crypto_provider()
        .secure_random
        .fill(&mut bytes)
        .map_err(|_| "there are no random numbers")?;
    Ok(bytes
        .into_iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
        .collect())
}
