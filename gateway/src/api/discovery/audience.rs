//! Which of the host's API groups one tenant sees, and under which names.

use std::sync::Arc;

use kubeveil_proxy::Status;

use crate::api::caller::Caller;
use crate::api::refusals;
use crate::directory::Resources;
use crate::model::api_groups::{HIDDEN_VERSION, group_prefix, is_reserved_group};
use crate::model::schema::Schema;
use crate::model::tenant::TenantName;

#[derive(Clone)]
pub(super) struct Audience {
    pub(super) tenant: TenantName,
    pub(super) resources: Arc<Resources>,
    /// Of the host's names for its own groups.
    pub(super) prefix: String,
}

/// What a group of the host is to the tenant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group<'a> {
    Kubernetes,
    Shared,
    /// With the tenant's name for it.
    Own(&'a str),
    Hidden,
}

impl Audience {
    /// With the resources that the caller's tenant has now.
    pub(super) fn of(caller: &Caller) -> Self {
        Self {
            tenant: caller.tenant.name.clone(),
            resources: caller.tenant.resources(),
            prefix: group_prefix(&caller.tenant.name),
        }
    }

    pub(super) fn schema(&self) -> &Schema {
        &self.resources.schema
    }

    /// `version` is empty for the group as a whole.
    pub(super) fn sees<'a>(&self, host_group: &'a str, version: &str) -> Result<Group<'a>, Status> {
        Ok(match host_group.strip_prefix(&self.prefix) {
            Some(_) if version == HIDDEN_VERSION => Group::Hidden,
            Some(own) => Group::Own(own),
            None if self.schema().is_own_group(host_group)
                || !self.schema().has_group(host_group)? =>
            {
                Group::Hidden
            }
            None if is_reserved_group(host_group) => Group::Kubernetes,
            None => Group::Shared,
        })
    }

    /// The host's name for a group in one of the tenant's URLs, or 404.
    pub(super) fn group_to_host(&self, group: &str, version: &str) -> Result<String, Status> {
        let on_host = self.resources.translator.names().api_group_to_host(group);
        // A colon marks a group by the host's name for it.
        if group.contains(':') || self.sees(&on_host, version)? == Group::Hidden {
            return Err(refusals::no_such_path());
        }
        Ok(on_host.into_owned())
    }
}
