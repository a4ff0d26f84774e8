//! The moments at which a hook can run.

use std::fmt;

/// When a hook runs. `Physical` is the host cluster, and `Virtual` the tenant's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HookType {
    /// Before the syncer creates a host object.
    CreatePhysical,
    /// Before the syncer updates a host object.
    UpdatePhysical,
    /// Before the syncer deletes a host object. Changes are ignored, and an error keeps the object.
    DeletePhysical,
    /// After the syncer has read a host object.
    GetPhysical,
    /// Before the syncer creates a virtual object.
    CreateVirtual,
    /// Before the syncer updates a virtual object, or its status.
    UpdateVirtual,
    /// Before the syncer deletes a virtual object. Changes are ignored, and an error keeps the
    /// object.
    DeleteVirtual,
    /// After the syncer has read a virtual object.
    GetVirtual,
}

impl HookType {
    /// Every type.
    pub const ALL: &[Self] = &[
        Self::CreatePhysical,
        Self::UpdatePhysical,
        Self::DeletePhysical,
        Self::GetPhysical,
        Self::CreateVirtual,
        Self::UpdateVirtual,
        Self::DeleteVirtual,
        Self::GetVirtual,
    ];
}

/// The name in the protocol, which is that of the variant.
impl fmt::Display for HookType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
