//! The authorizer for all that the gateway does on a caller's behalf with its own account.
//!
//! That account reaches every tenant. Its identity is private to this file, and only a
//! [`Permission`] gives it out, which only the checks below can make.

use kubeveil_proxy::{Identity, Status};
use kubeveil_translate::ApiRequest;

use super::caller::Caller;
use crate::directory::Directory;
use crate::model::rbac::Action;

#[expect(clippy::disallowed_methods, reason = "this is the one place")]
static GATEWAY: Identity = Identity::own();

/// Proof that a caller may do one thing across its tenant.
#[derive(Clone)]
pub(super) struct Permission {
    caller: Caller,
    verb: String,
    group: String,
    plural: String,
    name: Option<String>,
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

    /// For a namespaced resource in every namespace of the tenant, and for its own cluster-scoped ones.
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
            caller: caller
                .with_common_groups()
                .unwrap_or_else(|| caller.clone()),
            verb: action.verb.into(),
            group: action.group.into(),
            plural: action.plural.into(),
            name: action.name.map(String::from),
        }
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether a request is the one that this was given for.
    pub(super) fn covers(&self, request: &ApiRequest) -> bool {
        let Some(asked) = Action::of(request) else {
            return false;
        };
        // Deleting a collection answers with the list of what was in it.
        let has_verb =
            asked.verb == self.verb || (asked.verb == "list" && self.verb == "deletecollection");
        // The engine puts the host's name for an object into a selector.
        let is_selected = matches!(asked.verb, "list" | "watch") && asked.name.is_some();
        has_verb
            && asked.group == self.group
            && asked.plural == self.plural
            && (self.name.is_none() || is_selected || asked.name == self.name.as_deref())
    }

    /// The caller, with rights on the tenant's own kinds across the host.
    pub(super) fn identity_for_own_kinds(&self) -> Result<Identity, Status> {
        self.caller.identity_for_own_kinds()
    }

    pub(super) fn gateway_identity(&self) -> &Identity {
        &GATEWAY
    }
}
