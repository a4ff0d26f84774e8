//! A certificate authority, and the certificates that it issues.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};

use crate::credential::generate_key;
use crate::{CertificateInfo, ClientIdentity, Credential, Error, San, TrustBundle, info, names};

const CA_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Validity starts this much before the time of issue, for peers whose clocks run behind.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// A certificate authority with its private key. Clones are cheap.
///
/// What it issues has a fresh P-256 key, and expires no later than the authority.
#[derive(Clone)]
pub struct CertificateAuthority(Arc<Signer>);

struct Signer {
    credential: Credential,
    issuer: Issuer<'static, KeyPair>,
    /// As DER, since the issuer of a certificate must equal it byte for byte.
    subject: Vec<u8>,
}

impl CertificateAuthority {
    /// Makes a self-signed P-256 authority that is valid for ten years.
    pub fn generate(common_name: &str) -> Result<Self, Error> {
        let now = SystemTime::now();
        let mut params = valid_between(now, now + CA_LIFETIME);
        params
            .distinguished_name
            .push(DnType::CommonName, common_name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let key = generate_key()?;
        let certificate = params.self_signed(&key).map_err(Error::issue)?;
        Self::new(Credential::new(vec![certificate.into()], key.into())?)
    }

    /// Reads an authority. An intermediate one may be followed by the rest of its chain.
    ///
    /// The key is PKCS#8, or with the feature `aws-lc-rs` also PKCS#1 or SEC1.
    pub fn from_pem(certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::new(Credential::from_pem(certificate, key)?)
    }

    fn new(credential: Credential) -> Result<Self, Error> {
        let der = &credential.chain()[0];
        let certificate = info::parse(der)?;
        let usage = certificate.key_usage().map_err(Error::certificate)?;
        if !certificate.is_ca() || usage.is_some_and(|usage| !usage.value.key_cert_sign()) {
            let subject = certificate.subject();
            return Err(Error::certificate(format!(
                "{subject} is not a CA that may sign"
            )));
        }

        let subject = certificate.subject().as_raw().to_vec();
        let key = KeyPair::try_from(credential.key())
            .map_err(|_| Error::Key("cannot sign with it; convert it to PKCS#8".into()))?;
        let issuer = Issuer::from_ca_cert_der(der, key).map_err(Error::certificate)?;
        Ok(Self(Arc::new(Signer {
            credential,
            issuer,
            subject,
        })))
    }

    /// The authority's certificate and the rest of its chain, as PEM: what a kubeconfig should
    /// trust.
    pub fn certificate_pem(&self) -> String {
        self.0.credential.certificate_pem()
    }

    /// The private key as PEM. Store it with [`write_private`](crate::write_private).
    pub fn key_pem(&self) -> String {
        self.0.credential.key_pem()
    }

    /// The authority's subject and validity.
    pub fn info(&self) -> &CertificateInfo {
        self.0.credential.info()
    }

    /// A bundle of this authority alone. The root above an intermediate is left out, since others
    /// sign under it.
    pub fn trust_bundle(&self) -> TrustBundle {
        TrustBundle::of(self.0.credential.chain()[0].clone())
    }

    /// Issues a serving certificate for `sans`, `localhost` and the loopback addresses.
    pub fn issue_serving(&self, sans: &[San], lifetime: Duration) -> Result<Credential, Error> {
        self.issue_serving_at(sans, lifetime, SystemTime::now())
    }

    pub(crate) fn issue_serving_at(
        &self,
        sans: &[San],
        lifetime: Duration,
        now: SystemTime,
    ) -> Result<Credential, Error> {
        let mut params = self.leaf(ExtendedKeyUsagePurpose::ServerAuth, lifetime, now)?;
        params.subject_alt_names = San::with_loopback(sans)
            .iter()
            .map(San::to_rcgen)
            .collect::<Result<_, _>>()?;
        let subject = names::subject("kubeveil serving certificate", &[]);
        self.sign(&params, &subject)
    }

    /// Issues a client certificate that kubeveil and the Kubernetes API server read alike.
    pub fn issue_client(
        &self,
        identity: &ClientIdentity,
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        identity.validate()?;
        let mut params = self.leaf(
            ExtendedKeyUsagePurpose::ClientAuth,
            lifetime,
            SystemTime::now(),
        )?;
        if let Some(tenant) = &identity.tenant {
            let uri = tenant.to_uri()?.try_into().map_err(Error::issue)?;
            params.subject_alt_names.push(SanType::URI(uri));
        }
        self.sign(&params, &names::subject(&identity.user, &identity.groups))
    }

    /// What serving and client certificates have in common.
    fn leaf(
        &self,
        usage: ExtendedKeyUsagePurpose,
        lifetime: Duration,
        now: SystemTime,
    ) -> Result<CertificateParams, Error> {
        let CertificateInfo {
            subject, not_after, ..
        } = self.info();
        let remaining = not_after
            .duration_since(now)
            .map_err(|_| Error::certificate(format!("the CA {subject} has expired")))?;
        let mut params = valid_between(now, now + lifetime.min(remaining));
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        Ok(params)
    }

    fn sign(&self, params: &CertificateParams, subject: &[u8]) -> Result<Credential, Error> {
        let Signer {
            credential,
            issuer,
            subject: issuer_name,
        } = &*self.0;
        let key = generate_key()?;
        let draft = params.signed_by(&key, issuer).map_err(Error::issue)?;
        let leaf = names::replace(draft.der(), issuer_name, subject, issuer.key())?;

        // A peer needs the intermediates to reach its root, but has the self-signed root already.
        let mut chain = vec![leaf];
        for link in credential.chain() {
            let parsed = info::parse(link)?;
            if parsed.subject() != parsed.issuer() {
                chain.push(link.clone());
            }
        }
        Credential::new(chain, key.into())
    }
}

impl PartialEq for CertificateAuthority {
    fn eq(&self, other: &Self) -> bool {
        self.0.credential == other.0.credential
    }
}

impl fmt::Debug for CertificateAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateAuthority")
            .field("info", self.info())
            .finish_non_exhaustive()
    }
}

fn valid_between(issued: SystemTime, expires: SystemTime) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = (issued - CLOCK_SKEW).into();
    params.not_after = expires.into();
    params
}

#[cfg(test)]
mod tests;
