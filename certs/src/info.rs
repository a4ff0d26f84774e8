//! Reads the names and the validity of a certificate.

use std::net::IpAddr;
use std::time::SystemTime;

use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::{Error, San};

/// What an operator wants to know about a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CertificateInfo {
    /// The subject, as in `CN=kubeveil`.
    pub subject: String,
    /// The issuer's subject.
    pub issuer: String,
    /// The serial number, in hexadecimal.
    pub serial: String,
    /// The DNS names and IP addresses that it covers.
    pub sans: Vec<San>,
    /// The start of its validity.
    pub not_before: SystemTime,
    /// The end of its validity.
    pub not_after: SystemTime,
}

impl CertificateInfo {
    /// Describes a certificate, without verifying it.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let certificate = parse(der)?;
        Ok(Self {
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
            serial: format!("{:x}", certificate.serial),
            sans: alternative_names(&certificate)?
                .iter()
                .filter_map(san)
                .collect(),
            not_before: certificate.validity().not_before.to_datetime().into(),
            not_after: certificate.validity().not_after.to_datetime().into(),
        })
    }
}

pub(crate) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Error> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).map_err(Error::certificate)?;
    Ok(certificate)
}

pub(crate) fn alternative_names<'a>(
    certificate: &'a X509Certificate<'a>,
) -> Result<&'a [GeneralName<'a>], Error> {
    let extension = certificate
        .subject_alternative_name()
        .map_err(Error::certificate)?;
    Ok(extension.map_or(&[], |extension| &extension.value.general_names))
}

fn san(name: &GeneralName<'_>) -> Option<San> {
    match *name {
        GeneralName::DNSName(name) => name.parse().ok(),
        GeneralName::IPAddress(octets) => {
            let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            let v6 = <[u8; 16]>::try_from(octets).map(IpAddr::from);
            v4.or(v6).ok().map(San::from)
        }
        _ => None,
    }
}
