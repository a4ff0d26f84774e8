//! The `dns` section.

use kubeveil_program::dns_names::is_label;
use serde::Deserialize;

use crate::model::tenant::TenantName;

/// What tenants' pods can resolve besides their own names and the outside world's.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Dns {
    pub(crate) shared_services: Vec<SharedService>,
}

/// A Service of the host that tenants can resolve, as `NAMESPACE/NAME` or `NAMESPACE/*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SharedService {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl TryFrom<String> for SharedService {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('/') {
            Some((namespace, _)) if TenantName::of_namespace(namespace).is_some() => Err(format!(
                "{text:?} is in a tenant's namespace, and only the host's Services can be shared"
            )),
            Some((namespace, name)) if is_label(namespace) && (is_label(name) || name == "*") => {
                Ok(Self {
                    namespace: namespace.into(),
                    name: name.into(),
                })
            }
            _ => Err(format!(
                "{text:?} is not NAMESPACE/NAME or NAMESPACE/*, in lower case"
            )),
        }
    }
}
