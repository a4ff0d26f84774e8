//! The command line. Results go to stdout and logs to stderr. Exit code 2 is a usage error, 1 any other failure.

mod certs;
mod credentials;
mod dev;
mod init;
mod output;
mod serve;
mod tenant;
mod values;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::host::Host;

/// Gives each team what looks like a Kubernetes cluster of its own, on one shared host cluster.
#[derive(Parser)]
#[command(name = "kubeveil", version, after_help = "To try it without a cluster, run `kubeveil dev`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    host: HostArgs,
    /// What to log: a level, or a list such as `warn,kubeveil=debug`
    #[arg(long, global = true, env = "KUBEVEIL_LOG_LEVEL", default_value = "info", value_name = "FILTER")]
    #[arg(value_parser = values::log_filter, help_heading = "Global options")]
    log_level: String,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct HostArgs {
    /// The host's kubeconfig [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, env = "KUBEVEIL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig
    #[arg(long, global = true, env = "KUBEVEIL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local control plane, the gateway and a tenant `demo`
    Dev(dev::Dev),
    /// Install or upgrade what the gateway needs on the host
    Init(init::Init),
    /// Run the gateway
    Serve(serve::Serve),
    /// Create, delete and list tenants
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Print a kubeconfig for a tenant
    Kubeconfig(credentials::Kubeconfig),
    /// End every credential that a user of a tenant has now
    Revoke(credentials::Revoke),
    /// Inspect certificates and rotate the CA
    #[command(subcommand)]
    Certs(certs::Command),
}

impl HostArgs {
    async fn connect(self) -> Result<Host> {
        Host::connect(self.kubeconfig, self.context).await
    }
}

/// Runs the `kubeveil` command with this process's arguments, and returns its exit code.
///
/// It starts a runtime and sets the global log subscriber, so call it from a plain `main`.
pub fn run() -> ExitCode {
    let Cli { command, host, log_level } = Cli::parse();
    if matches!(command, Command::Dev(_)) && (host.kubeconfig.is_some() || host.context.is_some()) {
        let message = "`dev` starts a host of its own; for an existing one, use `init` and `serve`";
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit();
    }
    // kube logs each failed request, which we report ourselves.
    let filter = EnvFilter::new(format!("kube_client=off,kube_runtime=error,{log_level}"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();

    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run(host));
        // An interrupted download or a slow name lookup must not hold up the exit.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self, host: HostArgs) -> Result<()> {
        match self {
            Self::Dev(command) => command.run().await,
            Self::Init(command) => command.run(host).await,
            Self::Serve(command) => command.run(host).await,
            Self::Tenant(command) => command.run(&host.connect().await?.client).await,
            Self::Kubeconfig(command) => output::print(command.render(&host.connect().await?.client).await?),
            Self::Revoke(command) => command.run(&host.connect().await?.client).await,
            Self::Certs(command) => command.run(&host.connect().await?.client).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(command: &clap::Command) -> Vec<&clap::Arg> {
        let own = command.get_arguments().filter(|argument| argument.get_long().is_some());
        own.chain(command.get_subcommands().flat_map(flags)).collect()
    }

    #[test]
    fn every_flag_is_also_an_environment_variable() {
        Cli::command().debug_assert();
        for flag in flags(&Cli::command()) {
            let expected = format!("KUBEVEIL_{}", flag.get_long().unwrap().to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(expected.as_ref()));
        }
    }
}
