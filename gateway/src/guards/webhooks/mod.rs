//! The gateway's admission webhooks, as the host is told of them. `admission` answers their calls.

mod conditions;
mod paths;
mod registrar;
mod relayed;
mod rule_hooks;

pub(crate) use self::conditions::{Origin, origin};
pub(crate) use self::paths::{Hook, Paths};
pub(crate) use self::registrar::{Address, PROBE_ANSWER, PROBED, Registrar, is_registration};
