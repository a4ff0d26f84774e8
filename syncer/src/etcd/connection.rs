//! gRPC over TLS to one member.

use std::{io, path::Path, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use kubeveil_certs::{Credential, TrustBundle};
use kubeveil_control_plane::EtcdAccess;
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::transport::{Channel, Endpoint};

use crate::{Error, error::Doing};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);

/// A channel that connects when it is used. Each connection reads the files anew, so that renewed
/// certificates take effect.
pub(super) fn channel(server: &str, access: &EtcdAccess) -> Result<Channel, Error> {
    let uri = server
        .parse::<Uri>()
        .doing(format!("use the URL {server}"))?;
    let access = access.clone();
    // tonic is not told of TLS, but etcd looks at a client's certificate only under the scheme
    // https.
    let endpoint = Endpoint::from_static("http://etcd")
        .origin(uri.clone())
        .connect_timeout(CONNECT_LIMIT);
    Ok(
        endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
            connect(uri.clone(), access.clone())
        })),
    )
}

async fn connect(uri: Uri, access: EtcdAccess) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    let connector = TlsConnector::from(Arc::new(tls(&access).map_err(io::Error::other)?));
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let tcp = TcpStream::connect((host, uri.port_u16().unwrap_or(443))).await?;
    tcp.set_nodelay(true)?;
    Ok(TokioIo::new(connector.connect(name, tcp).await?))
}

pub(super) fn tls(access: &EtcdAccess) -> Result<ClientConfig, Error> {
    let EtcdAccess {
        ca_file,
        cert_file,
        key_file,
        ..
    } = access;
    let mut roots = RootCertStore::empty();
    let trusting = format!("use {}", ca_file.display());
    let cas = TrustBundle::from_pem(read(ca_file)?).doing(&trusting)?;

    for certificate in cas.certificates() {
        roots.add(certificate.clone()).doing(&trusting)?;
    }
    let action = format!("use {} with {}", cert_file.display(), key_file.display());
    let client = Credential::from_pem(read(cert_file)?, read(key_file)?).doing(&action)?;
    let builder = ClientConfig::builder_with_provider(kubeveil_certs::crypto_provider());
    let builder = builder
        .with_safe_default_protocol_versions()
        .doing(&action)?
        .with_root_certificates(roots);

    let mut config = builder
        .with_client_auth_cert(client.chain().to_vec(), client.key().clone_key())
        .doing(action)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

fn read(file: &Path) -> Result<String, Error> {
    kubeveil_certs::read_text(file).doing(format!("read {}", file.display()))
}
