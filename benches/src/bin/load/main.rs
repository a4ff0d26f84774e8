//! The load harness. The gateway runs in a child process, so that Linux's `/proc` counts it apart
//! from the load. That is the program that `--kubeveil` names, or else this one, which embeds it.

#![forbid(unsafe_code)]

mod compare;
mod drive;
mod gateway;
mod process;
mod scale;
mod soak;
mod stand_in;
mod stats;
mod train;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Measures the kubeveil gateway. Each command starts what it needs on loopback, and ends it
/// afterwards.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    gateway: gateway::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Compare kubeveil, nginx and HAProxy in front of a stand-in that replays captured responses
    Replay(compare::Options),
    /// Compare them in front of a real API server
    Real(compare::RealOptions),
    /// Memory when idle, for each idle watch, and while a huge list goes to a slow reader
    Memory(scale::Memory),
    /// Creating a tenant, and what many tenants do to memory, to a request and to the host's
    /// watches
    Tenants(scale::Tenants),
    /// A tenant's list of all its namespaces, with and without foreign objects on the host
    Foreign(scale::Foreign),
    /// What a list or watch across a tenant's namespaces costs, by encoding and by their number
    Wide(scale::Wide),
    /// One tenant's latency while handshakes stall and another tenant is at its rate limit
    Noisy(scale::Noisy),
    /// Memory, the Lease and a neighbour's latency, while one tenant does all that is costly at
    /// once
    Greedy(scale::Greedy),
    /// What the webhooks add to making a pod, and the tenants' DNS to a query and to memory
    Pods(scale::Pods),
    /// Informers and writes, while certificates are renewed and the API server restarts
    Soak(soak::Soak),
    /// Give a gateway its usual work and then stop it, for a build that records a profile
    Train,
}

impl Cli {
    async fn run(self) -> Result<()> {
        match self.command {
            Command::Replay(options) => compare::replay(&self.gateway, &options).await,
            Command::Real(options) => compare::real(&self.gateway, &options).await,
            Command::Memory(command) => command.run(&self.gateway).await,
            Command::Tenants(command) => command.run(&self.gateway).await,
            Command::Foreign(command) => command.run(&self.gateway).await,
            Command::Wide(command) => command.run(&self.gateway).await,
            Command::Noisy(command) => command.run(&self.gateway).await,
            Command::Greedy(command) => command.run(&self.gateway).await,
            Command::Pods(command) => command.run(&self.gateway).await,
            Command::Soak(command) => command.run(&self.gateway).await,
            Command::Train => train::run(&self.gateway).await,
        }
    }
}

fn main() -> ExitCode {
    if std::env::var_os(gateway::AS_GATEWAY).is_some() {
        kubeveil::run()
    } else {
        measure()
    }
}

#[tokio::main]
async fn measure() -> ExitCode {
    let cli = Cli::parse();
    if cfg!(debug_assertions) {
        eprintln!(
            "warning: this build is not optimised, so its figures mean nothing; use benches/run"
        );
    }
    // Dropping the command ends its children and removes their folders.
    let outcome = tokio::select! {
        outcome = cli.run() => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
