//! The gateway's admission webhooks, as the host is told of them. `admission` answers their calls.

mod paths;
mod registrar;

pub(crate) use self::paths::{Hook, Paths};
pub(crate) use self::registrar::{Address, PROBE_ANSWER, PROBED, Registrar, is_registration};
