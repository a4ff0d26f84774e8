//! What size and bad neighbours do to the gateway. Each command prints its figures, one a line.

mod foreign;
mod greed;
mod greedy;
mod host_metrics;
mod memory;
mod noisy;
mod pods;
mod tenants;
mod wide;

pub(crate) use {
    foreign::Foreign, greedy::Greedy, memory::Memory, noisy::Noisy, pods::Pods, tenants::Tenants,
    wide::Wide,
};
