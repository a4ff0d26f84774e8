//! Distinguished names with repeated attributes.
//!
//! rcgen keeps one value for each attribute type. Kubernetes wants one `O` for each group, and the
//! issuer must equal the CA's subject byte for byte, `DC=example,DC=com` included. So rcgen lays
//! the certificate out, and this module puts in the two names and signs it again.

use rcgen::SigningKey;
use rustls_pki_types::CertificateDer;
use yasna::models::ObjectIdentifier;

use crate::Error;

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];

// Positions in a version 3 TBSCertificate (RFC 5280, section 4.1).
const ISSUER: usize = 3;
const SUBJECT: usize = 5;

/// The DER of a name that has each attribute in a set of its own.
pub(crate) fn subject(common_name: &str, organizations: &[String]) -> Vec<u8> {
    let organizations = organizations
        .iter()
        .map(|value| (ORGANIZATION, value.as_str()));
    yasna::construct_der(|name| {
        name.write_sequence(|name| {
            for (oid, value) in organizations.chain([(COMMON_NAME, common_name)]) {
                name.next().write_set(|set| {
                    set.next().write_sequence(|attribute| {
                        attribute
                            .next()
                            .write_oid(&ObjectIdentifier::from_slice(oid));
                        attribute.next().write_utf8_string(value);
                    });
                });
            }
        });
    })
}

/// `draft`, which `key` has signed, with another issuer and subject.
pub(crate) fn replace(
    draft: &[u8],
    issuer: &[u8],
    subject: &[u8],
    key: &impl SigningKey,
) -> Result<CertificateDer<'static>, Error> {
    let parts = split_sequence(draft)?;
    let [body, algorithm, _] = &parts[..] else {
        return Err(Error::issue("the draft is no certificate"));
    };

    let fields = split_sequence(body)?;
    let body = yasna::construct_der(|body| {
        body.write_sequence(|body| {
            for (position, field) in fields.iter().enumerate() {
                body.next().write_der(match position {
                    ISSUER => issuer,
                    SUBJECT => subject,
                    _ => field,
                });
            }
        });
    });

    let signature = key.sign(&body).map_err(Error::issue)?;
    let certificate = yasna::construct_der(|certificate| {
        certificate.write_sequence(|certificate| {
            certificate.next().write_der(&body);
            certificate.next().write_der(algorithm);
            certificate
                .next()
                .write_bitvec_bytes(&signature, signature.len() * 8);
        });
    });
    Ok(certificate.into())
}

fn split_sequence(der: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    yasna::parse_der(der, |sequence| {
        sequence.collect_sequence_of(|item| item.read_der())
    })
    .map_err(Error::issue)
}
