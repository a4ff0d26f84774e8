//! The gateway's keys: its CA, the rotation of that CA, and the certificate that it serves.

mod issued;
mod issuer;
mod keeper;
mod keys;
pub(crate) mod kubeconfig;
mod listener;
pub(crate) mod secret;
mod service;

pub(crate) use self::issued::record_issue;
pub(crate) use self::issuer::{Issuer, Published};
pub(crate) use self::keeper::{Keeper, ServingOptions};
pub(crate) use self::keys::SealKey;
pub(crate) use self::listener::ListenerTls;
pub(crate) use self::service::{FrontService, ServiceOptions};
