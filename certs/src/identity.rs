//! Who holds a client certificate, and which tenant it is good for.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use x509_parser::prelude::{AttributeTypeAndValue, GeneralName};

use crate::Error;
use crate::info::{alternative_names, parse};

const URI_PREFIX: &str = "urn:kubeveil:";
const URI_VERSION: &str = "v1";

/// Who holds a client certificate, in the terms of Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientIdentity {
    /// The subject's common name (CN).
    pub user: String,
    /// The subject's organizations (O).
    pub groups: Vec<String>,
    /// The tenant that the certificate is good for, if it is bound to one.
    pub tenant: Option<TenantBinding>,
}

impl ClientIdentity {
    /// An identity that is bound to no tenant.
    pub fn new(
        user: impl Into<String>,
        groups: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            user: user.into(),
            groups: groups.into_iter().map(Into::into).collect(),
            tenant: None,
        }
    }

    /// Binds the identity to a tenant.
    #[must_use]
    pub fn bound_to(self, tenant: TenantBinding) -> Self {
        Self {
            tenant: Some(tenant),
            ..self
        }
    }

    /// These names end up in headers, which cannot carry control characters and drop surrounding
    /// spaces.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let unusable = |name: &&String| {
            name.is_empty() || name.trim() != *name || name.contains(char::is_control)
        };
        let mut names = std::iter::once(&self.user).chain(&self.groups);
        match names.find(unusable) {
            Some(name) => Err(Error::Identity(format!(
                "the name {name:?} is empty, has spaces around it or holds a control character"
            ))),
            None => Ok(()),
        }
    }
}

/// Ties a certificate to one incarnation of a tenant.
///
/// It is stored as the URI SAN `urn:kubeveil:v1:NAME:UID:MILLISECONDS`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantBinding {
    /// The tenant's name.
    pub name: String,
    /// The tenant's UID, which a later tenant of the same name does not share.
    pub uid: String,
    /// The time of issue, to the millisecond. The validity starts earlier, to allow for clock skew.
    pub issued_at: SystemTime,
}

impl TenantBinding {
    /// A binding for a certificate that is issued at `issued_at`.
    pub fn new(name: impl Into<String>, uid: impl Into<String>, issued_at: SystemTime) -> Self {
        Self {
            name: name.into(),
            uid: uid.into(),
            issued_at,
        }
    }

    pub(crate) fn to_uri(&self) -> Result<String, Error> {
        let Self {
            name,
            uid,
            issued_at,
        } = self;
        if !is_token(name) || !is_token(uid) {
            return Err(Error::Identity(
                "a tenant's name and UID are letters, digits and '-'".into(),
            ));
        }

        let millis = issued_at
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        Ok(format!("{URI_PREFIX}{URI_VERSION}:{name}:{uid}:{millis}"))
    }

    fn from_uri_tail(tail: &str) -> Option<Self> {
        let [URI_VERSION, name, uid, millis] = tail.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let issued_at = UNIX_EPOCH.checked_add(Duration::from_millis(millis.parse().ok()?))?;
        (is_token(name) && is_token(uid)).then(|| Self::new(name, uid, issued_at))
    }
}

/// What a client certificate says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientCertificate {
    /// Its holder.
    pub identity: ClientIdentity,
    /// The time of issue that its binding gives, or else the start of its validity, which is no
    /// later.
    pub issued_at: SystemTime,
    /// The end of its validity. Connections and resumed sessions outlive the handshake's own check,
    /// so compare this with the clock on each request.
    pub expires_at: SystemTime,
}

impl ClientCertificate {
    /// Reads a certificate that a TLS handshake has verified. This function verifies nothing.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let certificate = parse(der)?;
        let subject = certificate.subject();
        let [user] = <[String; 1]>::try_from(texts(subject.iter_common_name())?)
            .map_err(|_| Error::Identity("the subject needs exactly one common name".into()))?;
        let groups = texts(subject.iter_organization())?;
        let identity = ClientIdentity {
            user,
            groups,
            tenant: binding(alternative_names(&certificate)?)?,
        };

        identity.validate()?;
        let validity = certificate.validity();
        let bound_at = identity.tenant.as_ref().map(|binding| binding.issued_at);
        let issued_at = bound_at.unwrap_or_else(|| validity.not_before.to_datetime().into());
        Ok(Self {
            identity,
            issued_at,
            expires_at: validity.not_after.to_datetime().into(),
        })
    }
}

fn texts<'a>(
    attributes: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>,
) -> Result<Vec<String>, Error> {
    attributes
        .map(|attribute| {
            attribute
                .as_str()
                .map(str::to_owned)
                .map_err(Error::certificate)
        })
        .collect()
}

/// The tenant that a certificate's names bind it to. A binding that cannot be read is an error:
/// to take it for "no binding" would lift the restriction.
fn binding(names: &[GeneralName<'_>]) -> Result<Option<TenantBinding>, Error> {
    let mut tails = names.iter().filter_map(|name| match name {
        GeneralName::URI(uri) => uri.strip_prefix(URI_PREFIX),
        _ => None,
    });
    match (tails.next(), tails.next()) {
        (None, _) => Ok(None),
        (Some(tail), None) => TenantBinding::from_uri_tail(tail).map(Some).ok_or_else(|| {
            Error::Identity("its tenant binding is malformed, or from a newer release".into())
        }),
        (Some(_), Some(_)) => Err(Error::Identity(
            "it is bound to more than one tenant".into(),
        )),
    }
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_of_a_binding_is_stable() {
        let uri = "urn:kubeveil:v1:acme:0a-1b:1700000000123";
        let expected = TenantBinding::new(
            "acme",
            "0a-1b",
            UNIX_EPOCH + Duration::from_millis(1_700_000_000_123),
        );
        assert_eq!(expected.to_uri().unwrap(), uri);
        assert_eq!(
            binding(&[GeneralName::URI("spiffe://x/y"), GeneralName::URI(uri)]).unwrap(),
            Some(expected)
        );
    }

    #[test]
    fn unreadable_bindings_are_errors() {
        let good = GeneralName::URI("urn:kubeveil:v1:a:b:1");
        assert!(binding(&[good.clone(), good]).is_err());
        for uri in [
            "urn:kubeveil:v2:a:b:1",
            "urn:kubeveil:v1:a:b",
            "urn:kubeveil:v1::b:1",
            "urn:kubeveil:v1:a:b:x",
        ] {
            assert!(binding(&[GeneralName::URI(uri)]).is_err(), "{uri}");
        }
    }
}
