//! Handshakes against a server whose certificates and trust change.

use rustls::{ClientConfig, ClientConnection, Connection, HandshakeKind, ServerConnection};

use super::*;
use crate::ClientIdentity;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn authority(name: &str) -> CertificateAuthority {
    CertificateAuthority::generate(name).unwrap()
}

fn client(
    server_ca: &CertificateAuthority,
    client_ca: Option<&CertificateAuthority>,
) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(server_ca.trust_bundle().certificates().to_vec());
    let builder = ClientConfig::builder_with_provider(crypto_provider());
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let mut config = match client_ca {
        None => builder.with_no_client_auth(),
        Some(ca) => {
            let credential = ca
                .issue_client(&ClientIdentity::new("alice", ["a", "b", "c"]), DAY)
                .unwrap();
            builder
                .with_client_auth_cert(credential.chain().to_vec(), credential.key().clone_key())
                .unwrap()
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(config)
}

/// Shakes hands in memory, and returns the server's end.
fn connect(
    tls: &ServerTls,
    config: &Arc<ClientConfig>,
    host: &'static str,
) -> Result<Connection, rustls::Error> {
    fn transfer(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
        let mut wire = Vec::new();
        while from.wants_write() {
            from.write_tls(&mut wire).unwrap();
        }
        let mut unread = &wire[..];
        while !unread.is_empty() {
            to.read_tls(&mut unread).unwrap();
            to.process_new_packets()?;
        }
        Ok(())
    }
    let mut client = ClientConnection::new(config.clone(), host.try_into().unwrap())?.into();
    let mut server = ServerConnection::new(tls.current())?.into();
    for _ in 0..3 {
        transfer(&mut client, &mut server)?;
        transfer(&mut server, &mut client)?;
    }
    assert!(!server.is_handshaking());
    Ok(server)
}

#[test]
fn client_certificates_are_optional_but_verified() {
    let ca = authority("ca");
    let tls = ServerTls::new(&ca, &[]).unwrap();
    assert!(
        connect(&tls, &client(&ca, None), "localhost")
            .unwrap()
            .peer_certificates()
            .is_none()
    );
    let known = connect(&tls, &client(&ca, Some(&ca)), "::1").unwrap();
    assert!(known.peer_certificates().is_some());
    assert_eq!(known.alpn_protocol(), Some(&b"h2"[..]));
    assert!(connect(&tls, &client(&ca, Some(&authority("ca"))), "localhost").is_err());
}

#[test]
fn sessions_resume_until_their_ca_is_distrusted() {
    let ca = authority("ca");
    let tls = ServerTls::new(&ca, &[]).unwrap();
    let alice = client(&ca, Some(&ca));
    connect(&tls, &alice, "localhost").unwrap();
    tls.set_client_cas(ca.trust_bundle()).unwrap();
    let resumed = connect(&tls, &alice, "localhost").unwrap();
    assert_eq!(resumed.handshake_kind(), Some(HandshakeKind::Resumed));
    assert!(resumed.peer_certificates().is_some());

    let next = authority("next");
    tls.set_client_cas(next.trust_bundle()).unwrap();
    assert!(connect(&tls, &alice, "localhost").is_err());
    connect(&tls, &client(&ca, Some(&next)), "localhost").unwrap();
}

#[test]
fn names_come_from_configuration_alone() {
    let ca = authority("ca");
    let tls = ServerTls::new(&ca, &San::parse_list("old.test").unwrap()).unwrap();
    let before = tls.certificate();
    assert!(connect(&tls, &client(&ca, None), "new.test").is_err());
    assert_eq!(tls.certificate(), before);

    let sans = San::parse_list("new.test,*.apps.test").unwrap();
    tls.set_serving(Serving::Issued {
        ca: ca.clone(),
        sans,
        lifetime: DAY,
    })
    .unwrap();
    connect(&tls, &client(&ca, None), "new.test").unwrap();
    connect(&tls, &client(&ca, None), "x.apps.test").unwrap();
    assert!(connect(&tls, &client(&ca, None), "old.test").is_err());
}

#[test]
fn the_certificate_is_renewed_after_two_thirds_of_its_life() {
    let ca = authority("ca");
    let tls = ServerTls::new(&ca, &[]).unwrap();
    let start = SystemTime::now();
    let first = tls.certificate();
    assert_eq!(tls.active_at(start + 19 * DAY).credential, first);
    let second = tls.active_at(start + 21 * DAY).credential.clone();
    assert_ne!(second.info().serial, first.info().serial);
    assert!(second.info().not_after > start + 50 * DAY);
    assert_eq!(
        tls.active_at(ca.info().not_after + DAY).credential,
        second,
        "a failed renewal changes nothing"
    );
}

#[test]
fn a_provided_certificate_is_served_as_it_is() {
    let ca = authority("ca");
    let outside = authority("outside");
    let tls = ServerTls::new(&ca, &[]).unwrap();
    let provided = outside.issue_serving(&[], DAY).unwrap();
    tls.set_serving(Serving::Provided(provided.clone()))
        .unwrap();
    connect(&tls, &client(&outside, Some(&ca)), "localhost").unwrap();
    assert_eq!(
        tls.active_at(SystemTime::now() + 2 * DAY).credential,
        provided
    );
}
