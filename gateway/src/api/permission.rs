//! The authorizer for all that the gateway does on a caller's behalf with its own account.
//!
//! That account reaches every tenant. Its identity is private to this file, and only a
//! [`Permission`] gives it out, which only the checks below can make.

use kubeveil_proxy::Identity;
use kubeveil_translate::ApiRequest;

use super::caller::Caller;
use crate::directory::Directory;
use crate::model::rbac::Action;

#[expect(clippy::disallowed_methods, reason = "this is the one place")]
static GATEWAY: Identity = Identity::own();

/// Proof that a caller may act on one resource across its tenant.
#[derive(Clone)]
pub(super) struct Permission {
    caller: Caller,
    group: String,
    plural: String,
}

impl Permission {
    /// For a cluster-scoped resource.
    pub(super) fn in_cluster(
        directory: &Directory,
        caller: &Caller,
        action: Action<'_>,
    ) -> Option<Self> {
        caller
            .may_in_cluster(directory, action)
            .then(|| Self::new(caller, action))
    }

    /// For a namespaced resource, in every namespace of the tenant.
    pub(super) fn everywhere(
        directory: &Directory,
        caller: &Caller,
        action: Action<'_>,
    ) -> Option<Self> {
        caller
            .may_everywhere(directory, action)
            .then(|| Self::new(caller, action))
    }

    fn new(caller: &Caller, action: Action<'_>) -> Self {
        Self {
            caller: caller.clone(),
            group: action.group.into(),
            plural: action.plural.into(),
        }
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether a request is about the resource that this was given for.
    pub(super) fn covers(&self, request: &ApiRequest) -> bool {
        request
            .resource()
            .is_some_and(|resource| resource.is(&self.group, &self.plural))
    }

    pub(super) fn gateway_identity(&self) -> &Identity {
        &GATEWAY
    }
}
