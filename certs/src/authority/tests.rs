//! Authorities from keys of each format, and what they issue.

use std::time::UNIX_EPOCH;

use super::*;
use crate::{ClientCertificate, TenantBinding};

const HOUR: Duration = Duration::from_secs(3600);

fn authority() -> CertificateAuthority {
    CertificateAuthority::generate("test").unwrap()
}

#[test]
fn a_client_identity_survives_its_certificate() {
    let binding = TenantBinding::new("acme", "1-2", UNIX_EPOCH + Duration::from_millis(1234));
    let identity =
        ClientIdentity::new("zoë, O=x", ["b", "a", "c+d", "system:masters"]).bound_to(binding);
    let credential = authority().issue_client(&identity, HOUR).unwrap();
    let parsed = ClientCertificate::from_der(&credential.chain()[0]).unwrap();
    assert_eq!(parsed.identity, identity);
    assert_eq!(parsed.expires_at, credential.info().not_after);
}

#[test]
fn names_that_a_header_cannot_carry_are_refused() {
    for (user, group) in [("", "g"), ("u", ""), (" u", "g"), ("u", "g\nh")] {
        let refusal = authority().issue_client(&ClientIdentity::new(user, [group]), HOUR);
        assert!(
            matches!(refusal, Err(Error::Identity(_))),
            "{user:?} {group:?}"
        );
    }
}

#[test]
fn serving_certificates_cover_loopback_once() {
    let credential = authority()
        .issue_serving(&San::parse_list("a.test,127.0.0.1").unwrap(), HOUR)
        .unwrap();
    assert_eq!(
        credential.info().sans,
        San::parse_list("a.test,localhost,127.0.0.1,::1").unwrap()
    );
}

#[test]
fn nothing_outlives_its_authority() {
    let ca = authority();
    assert_eq!(
        ca.issue_serving(&[], Duration::MAX)
            .unwrap()
            .info()
            .not_after,
        ca.info().not_after
    );
    let refusal = ca
        .issue_serving_at(&[], HOUR, ca.info().not_after + HOUR)
        .unwrap_err();
    assert!(refusal.to_string().contains("has expired"));
}

#[test]
fn pem_is_read_as_editors_save_it() {
    let ca = authority();
    let saved = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    assert_eq!(
        CertificateAuthority::from_pem(saved(ca.certificate_pem()), saved(ca.key_pem())).unwrap(),
        ca
    );
}

#[test]
fn unfit_material_is_refused_with_the_cause() {
    let ca = authority();
    let other = authority();
    let leaf = ca.issue_serving(&[], HOUR).unwrap();
    for (certificate, key, cause) in [
        (ca.certificate_pem(), other.key_pem(), "does not belong"),
        (leaf.certificate_pem(), leaf.key_pem(), "not a CA"),
        (ca.key_pem(), ca.key_pem(), "BEGIN CERTIFICATE"),
        (
            ca.certificate_pem()[..200].to_owned(),
            ca.key_pem(),
            "cut short",
        ),
        (ca.certificate_pem(), String::new(), "found no whole"),
    ] {
        let message = CertificateAuthority::from_pem(certificate, key)
            .unwrap_err()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_intermediate_sends_itself_along_and_trusts_no_sibling() {
    let ca_params = |name: &str| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    };
    let root =
        rcgen::CertifiedIssuer::self_signed(ca_params("root"), generate_key().unwrap()).unwrap();
    let key = generate_key().unwrap();
    let middle = ca_params("middle").signed_by(&key, &root).unwrap();
    let ca =
        CertificateAuthority::from_pem(middle.pem() + &root.pem(), key.serialize_pem()).unwrap();
    assert_eq!(
        ca.issue_serving(&[], HOUR).unwrap().chain()[1..],
        [middle.der().clone()]
    );
    assert_eq!(ca.trust_bundle().certificates(), [middle.der().clone()]);
}

/// PKCS#8 wraps the very bytes that the older formats hold.
#[cfg(feature = "aws-lc-rs")]
#[test]
fn an_authority_signs_with_a_pkcs1_or_sec1_key() {
    for (algorithm, label) in [
        (&rcgen::PKCS_RSA_SHA256, "RSA PRIVATE KEY"),
        (&rcgen::PKCS_ECDSA_P256_SHA256, "EC PRIVATE KEY"),
    ] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let parts = yasna::parse_der(key.serialized_der(), |pkcs8| {
            pkcs8.collect_sequence_of(|part| part.read_der())
        });
        let pem = crate::bundle::encode(
            label,
            &yasna::parse_der(&parts.unwrap()[2], |inner| inner.read_bytes()).unwrap(),
        );
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();

        let ca = CertificateAuthority::from_pem(certificate.pem(), &pem).unwrap();
        assert_eq!(ca.key_pem(), pem);
        assert_eq!(
            crate::SigningKeyPair::from_pem(&pem).unwrap().private_pem(),
            pem
        );
        let leaf = ca.issue_serving(&[], HOUR).unwrap();
        let signer = info::parse(certificate.der()).unwrap();
        info::parse(&leaf.chain()[0])
            .unwrap()
            .verify_signature(Some(signer.public_key()))
            .unwrap();
    }
}
