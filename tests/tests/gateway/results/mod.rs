//! Awkward inputs that real clients and real machines produce.

mod kubeconfigs;
mod objects;
mod reports;
