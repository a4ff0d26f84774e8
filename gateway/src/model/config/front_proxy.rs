//! The configuration's `frontProxy` section, and what it makes of a request's headers.

use kubeveil_certs::TrustBundle;
use kubeveil_proxy::{Credentials, Status, User};
use serde::Deserialize;

use super::checked;
use crate::model::tenant::TenantName;

/// A proxy that has authenticated the user, and names it in `X-Remote-*` headers.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Section")]
pub(crate) struct FrontProxy {
    pub(super) authorities: TrustBundle,
    verifier: kubeveil_proxy::FrontProxy,
    tenant: TenantSource,
}

/// The front proxies of earlier configurations. Their connections may still be open, and must not
/// pass for those of users.
#[derive(Clone, Default)]
pub(crate) struct FormerFrontProxies(Vec<FrontProxy>);

#[derive(Clone, Debug)]
enum TenantSource {
    Fixed(TenantName),
    Extra(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Section {
    certificate_authority: TrustBundle,
    allowed_names: Vec<String>,
    #[serde(default, deserialize_with = "checked::tenant")]
    tenant: Option<TenantName>,
    tenant_extra_key: Option<String>,
}

impl TryFrom<Section> for FrontProxy {
    type Error = String;

    fn try_from(section: Section) -> Result<Self, String> {
        let authorities = section.certificate_authority;
        if section.allowed_names.is_empty() {
            return Err("frontProxy needs at least one name in allowedNames".into());
        }
        let tenant = match (section.tenant, section.tenant_extra_key) {
            (Some(name), None) => TenantSource::Fixed(name),
            (None, Some(key)) if !key.is_empty() => TenantSource::Extra(key),
            _ => return Err("frontProxy needs either tenant or tenantExtraKey".into()),
        };
        let verifier = kubeveil_proxy::FrontProxy::new(&authorities, section.allowed_names);
        Ok(Self {
            verifier: verifier.map_err(|error| error.to_string())?,
            authorities,
            tenant,
        })
    }
}

impl FrontProxy {
    /// The tenant and user that it names, or `None` if the peer's certificate is from another
    /// authority.
    pub(crate) fn identify(
        &self,
        credentials: &Credentials<'_>,
    ) -> Result<Option<(TenantName, User)>, Status> {
        let Some(user) = self.verifier.authenticate(credentials)? else {
            return Ok(None);
        };

        // If its CA stands above ours, a tenant's user may have been given an allowed name.
        if credentials
            .certificate()
            .is_some_and(|certificate| certificate.identity.tenant.is_some())
        {
            return Err(Status::unauthorized(
                "a certificate from the front proxy's CA must name no tenant",
            ));
        }

        if let Some(name) = user
            .groups
            .iter()
            .chain([&user.name])
            .find(|name| !User::is_ordinary_name(name))
        {
            return Err(Status::unauthorized(format!(
                "the front proxy's name {name:?} is empty or malformed, \
                 or starts with kubeveil: or system:"
            )));
        }

        Ok(Some((
            self.tenant_of(&user)?,
            User::new(user.name, user.groups),
        )))
    }

    fn tenant_of(&self, user: &User) -> Result<TenantName, Status> {
        let key = match &self.tenant {
            TenantSource::Fixed(name) => return Ok(name.clone()),
            TenantSource::Extra(key) => key,
        };

        let extras = user
            .extra
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(key));
        let mut values = extras.flat_map(|(_, values)| values);
        let only = values.next().filter(|_| values.next().is_none());
        only.and_then(|name| name.parse().ok()).ok_or_else(|| {
            Status::unauthorized(format!(
                "the front proxy must name exactly one tenant in X-Remote-Extra-{key}"
            ))
        })
    }
}

impl FormerFrontProxies {
    /// The list once `next` has taken the place of `last`.
    pub(crate) fn after(&self, last: Option<&FrontProxy>, next: Option<&FrontProxy>) -> Self {
        let is_gone =
            |former: &&FrontProxy| next.is_none_or(|next| next.authorities != former.authorities);
        Self(self.0.iter().chain(last).filter(is_gone).cloned().collect())
    }

    /// Refuses a certificate that only a former front proxy's CA has issued.
    pub(crate) fn refuse(
        &self,
        credentials: &Credentials<'_>,
        current: Option<&FrontProxy>,
    ) -> Result<(), Status> {
        let is_issuer =
            |proxy: &FrontProxy| !matches!(proxy.verifier.authenticate(credentials), Ok(None));
        if self.0.iter().any(is_issuer) && !current.is_some_and(is_issuer) {
            return Err(Status::unauthorized(
                "this front proxy's CA is no longer trusted",
            ));
        }
        Ok(())
    }
}
