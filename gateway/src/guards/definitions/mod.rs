//! Tenants' CRDs on the host: their budget, their conversion, the rights on them, and their removal.

mod budget;
mod conversion;
mod deprecation;
mod host_conversion;
mod removal;
mod rights;
mod stalls;
mod taking;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(crate) use self::host_conversion::HostConversion;
pub(crate) use self::removal::{CLEANUP_FINALIZER, remove_definitions};

/// What one replica remembers of CRDs, besides what the directory shows.
#[derive(Default)]
pub(super) struct DefinitionState {
    /// The host names and sizes of those that it is writing.
    pending: Mutex<Vec<(String, u64)>>,
    /// What each one's conversion was last found right for.
    checked: Mutex<HashMap<String, host_conversion::Basis>>,
    /// The resourceVersions at which deleted ones were last found not to be stalled.
    going: Mutex<HashMap<String, u64>>,
    /// Held while a whole CRD is in memory, so that a new leader reads one at a time.
    reading: tokio::sync::Mutex<()>,
    /// One lock for each tenant that has tried to take a shared group.
    taking: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}
