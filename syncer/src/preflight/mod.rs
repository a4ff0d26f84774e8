//! What the syncer checks and sets up on the host before it syncs anything.

pub(crate) mod generation;
pub(crate) mod owners;
pub(crate) mod pairing;
pub(crate) mod pod_security;
pub(crate) mod privileges;
pub(crate) mod service;
