//! The proxy in front of a stand-in upstream, for the faults and streams that a real one cannot be
//! made to produce.
#![allow(clippy::unwrap_used)]

mod faults;
mod guards;
mod http2;
mod kubeconfigs;
mod responses;
mod rig;
mod tunnels;
mod upstream;
