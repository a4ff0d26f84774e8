//! What a built-in kind tells the rest of the syncer about itself.

use std::sync::Arc;

use kubeveil_controller::Resource;
use kubeveil_program::{Task, guards::Allow};
use serde::{Deserialize, Serialize};

use super::common::ReferenceTable;
use crate::{
    context::{Context, ModuleSettings},
    switches::Switches,
};

/// One name that `--sync` takes, with all that it switches.
pub(crate) struct BuiltInKind {
    /// The name of its switch and of its module. A kind that copies a resource has its plural.
    pub(crate) name: &'static str,
    pub(crate) is_on_by_default: bool,
    /// What is removed when the kind is switched off, or the virtual cluster is cleaned up.
    pub(crate) manages: &'static [ManagedObjects],
    /// Opens the caches and makes the controllers. Nothing runs until the caches are filled.
    pub(crate) tasks: fn(&Arc<Context>) -> Vec<Task>,
    pub(crate) behaviour: Behaviour,
}

/// How a kind differs from [`Behaviour::PLAIN`].
pub(crate) struct Behaviour {
    /// The kinds that its module asks the context about. It starts anew when one is switched.
    pub(crate) depends_on: fn() -> Vec<Resource>,
    /// Whether its module gets the configuration's `allow`, and starts anew when that changes.
    pub(crate) reads_allow: bool,
    /// Whether its copies stay while it is off, because they have state that new ones would lack.
    pub(crate) is_kept_when_off: bool,
    /// The writes that the webhook checks against the guards, to tell the tenant at once.
    pub(crate) reviewed: &'static [Reviewed],
    /// `Some` shows the host's Events about its copies. In their messages, the names of the
    /// objects that these fields refer to become virtual ones.
    pub(crate) events: Option<ReferenceTable>,
    /// Says why a set of switches cannot work, whether or not this kind is among them.
    pub(crate) conflict: fn(on: &Switches) -> Option<&'static str>,
    /// Whether it has nothing to do, though it may be on. `on_host` adds the kinds that were kept.
    pub(crate) is_idle: fn(on: &Switches, on_host: &Switches) -> bool,
    pub(crate) extras: &'static [Extra],
}

impl Behaviour {
    /// A kind that stands alone.
    pub(crate) const PLAIN: Self = Self {
        depends_on: Vec::new,
        reads_allow: false,
        is_kept_when_off: false,
        reviewed: &[],
        events: None,
        conflict: |_| None,
        is_idle: |_, _| false,
        extras: &[],
    };
}

/// Work from the floors above the kinds, which starts and stops with a kind's module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extra {
    /// The registration of the syncer's admission webhook.
    Webhook,
    /// The check that the host admits no privileged pod.
    PrivilegeCheck,
    /// CoreDNS in the virtual cluster.
    ClusterDns,
    /// The registration of `metrics.k8s.io`.
    Metrics,
}

/// Writes to one resource of version `v1`, which the virtual API server sends to the webhook.
pub(crate) struct Reviewed {
    pub(crate) group: &'static str,
    /// The plural, with its subresource if it has one.
    pub(crate) resource: &'static str,
    /// The `kind` of the object in such a review.
    pub(crate) kind: &'static str,
    pub(crate) operations: &'static [&'static str],
}

impl Reviewed {
    pub(super) const fn creates(
        group: &'static str,
        resource: &'static str,
        kind: &'static str,
    ) -> Self {
        Self {
            group,
            resource,
            kind,
            operations: &["CREATE"],
        }
    }

    pub(super) const fn writes(
        group: &'static str,
        resource: &'static str,
        kind: &'static str,
    ) -> Self {
        Self {
            group,
            resource,
            kind,
            operations: &["CREATE", "UPDATE"],
        }
    }
}

/// Objects that a module makes, and leaves behind when it stops.
///
/// This is a stored format, in the host Secret `NAME-modules`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ManagedObjects {
    /// Copies on the host.
    Copies(Resource),
    /// The Secrets with the pods' tokens, on the host.
    Tokens,
    /// The Secrets that came back for a custom resource, on both sides.
    Returned,
    /// Mirrors in the virtual cluster.
    Mirrors(Resource),
    /// The mirrors of one entry of `fromHost`.
    Imported(Resource),
}

impl ManagedObjects {
    pub(crate) fn copied(&self) -> Option<&Resource> {
        match self {
            Self::Copies(resource) => Some(resource),
            Self::Tokens | Self::Returned | Self::Mirrors(_) | Self::Imported(_) => None,
        }
    }
}

/// What one run of a module consists of, whether its kind is built in or custom.
#[derive(Default)]
pub(crate) struct ModuleParts {
    pub(crate) tasks: Vec<Task>,
    pub(crate) manages: Vec<ManagedObjects>,
}

impl BuiltInKind {
    /// The main resource that it copies to the host.
    pub(crate) fn copied(&self) -> Option<&Resource> {
        self.manages.iter().find_map(ManagedObjects::copied)
    }

    /// What its module depends on. `on_host` has the kinds that are on, and those that were kept.
    pub(crate) fn settings(
        &self,
        on: &Switches,
        on_host: &Switches,
        allow: &Allow,
    ) -> ModuleSettings {
        let mut settings = ModuleSettings::new(on, on_host, &(self.behaviour.depends_on)());
        if self.behaviour.reads_allow {
            settings.allow = allow.clone();
        }
        settings
    }
}

impl PartialEq for BuiltInKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
