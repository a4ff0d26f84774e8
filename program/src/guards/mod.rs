//! What keeps a tenant's objects from reaching its neighbours and the host.
//!
//! The syncer asks [`Guards`] before it copies an object. Under the gateway the host must do the
//! same by itself, so its admission policies say it in CEL, from these lists. A test holds both to
//! the same cases.

mod allow;
mod breach;
mod egress;
mod rules;

pub use self::allow::{Allow, Exemption};
pub use self::breach::Breach;
pub use self::egress::{Egress, METADATA_RANGES, PRIVATE_RANGES};
pub use self::rules::{Guards, SAFE_VOLUMES, SNIPPET, addresses, storage_class};
