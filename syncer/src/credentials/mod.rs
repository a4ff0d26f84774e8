//! The virtual cluster's keys, the certificates that it serves, and the admin's kubeconfig.

mod admin;
mod endpoint;
mod keeper;
mod keys;
mod secret;
mod serving;

pub(crate) use self::{
    endpoint::{Endpoint, admin_credential},
    keeper::CredentialsKeeper,
    keys::Keys,
    secret::{KeysSecret, text},
};
