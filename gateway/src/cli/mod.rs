//! The command line. Results go to stdout and logs to stderr. Exit code 2 is a usage error, 1 any
//! other failure.

mod backup;
mod certs;
mod check;
mod completion;
mod credentials;
mod dev;
mod doctor;
mod examples;
mod explain;
mod file;
mod init;
mod listen;
mod output;
mod pod_hosts;
mod serve;
mod session;
mod tenant;
mod trust;
mod uninstall;
mod upgrade;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use kubeveil_program::Logging;

use crate::host::Host;

const ABOUT: &str =
    "Gives each team what looks like a Kubernetes cluster of its own, on one shared host cluster";
/// An interrupted download or a slow name lookup must not hold up the exit for longer.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Parser)]
#[command(name = "kubeveil", version, about = ABOUT, after_help = examples::ALL)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct HostArgs {
    /// The host's kubeconfig [default: $KUBECONFIG, then ~/.kube/config, then the pod's service
    /// account]
    #[arg(long, global = true, env = "KUBEVEIL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig
    #[arg(long, global = true, env = "KUBEVEIL_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a local control plane, the gateway and a tenant `demo`
    #[command(after_help = examples::DEV)]
    Dev(dev::Dev),
    /// Install or upgrade what the gateway needs on the host
    #[command(after_help = examples::INIT)]
    Init(init::Init),
    /// Run the gateway
    #[command(after_help = examples::SERVE)]
    Serve(Box<serve::Serve>),
    /// Create, change, delete, list and describe tenants
    #[command(subcommand, visible_alias = "tenants", after_help = examples::TENANT)]
    Tenant(TenantCommand),
    /// Print a kubeconfig for a tenant
    #[command(after_help = examples::KUBECONFIG)]
    Kubeconfig(credentials::Kubeconfig),
    /// End every credential that a user of a tenant has now
    #[command(after_help = examples::REVOKE)]
    Revoke(credentials::Revoke),
    /// Inspect certificates and rotate the CA
    #[command(subcommand, after_help = examples::CERTS)]
    Certs(certs::Command),
    /// Check the installation, and say how to mend what is wrong
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Doctor),
    /// List what a tenant would be refused in some manifests, or get cut down. It changes nothing
    #[command(after_help = examples::CHECK)]
    Check(check::Check),
    /// Show what a path or an object is rewritten to. It needs no host
    #[command(after_help = examples::EXPLAIN)]
    Explain(explain::Explain),
    /// Delete every tenant with all that it has, and all that `init` has installed
    #[command(after_help = examples::UNINSTALL)]
    Uninstall(uninstall::Uninstall),
    #[command(hide = true)]
    PodHosts(pod_hosts::PodHosts),
    /// Print a shell's completion script
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// `backup` acts as the tenant, by means that are built on `tenant`.
#[derive(Subcommand)]
enum TenantCommand {
    #[command(flatten)]
    Manage(tenant::Command),
    #[command(flatten)]
    Copy(backup::Command),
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
    completion::answer_the_shell(Cli::command);
    let Cli {
        command,
        host,
        logging,
    } = Cli::parse();
    if matches!(command, Command::Dev(_)) && (host.kubeconfig.is_some() || host.context.is_some()) {
        let message = "`dev` starts a host of its own; for an existing one, use `init` and `serve`";
        Cli::command()
            .error(clap::error::ErrorKind::ArgumentConflict, message)
            .exit();
    }

    // Dropping the queue flushes it, so it must outlive the report of a failure.
    let _log_queue = match command {
        Command::Serve(_) => match logging.start_in_background() {
            Ok(queue) => Some(queue),
            Err(error) => {
                logging.report_failure(format!("cannot start the thread for logs: {error}"));
                return ExitCode::FAILURE;
            }
        },
        _ => {
            logging.start();
            None
        }
    };

    match command.run_to_completion(host) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging.report_failure(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run_to_completion(self, host: HostArgs) -> Result<()> {
        // `pod-hosts` runs within the limits of a tenant's container, on a node that may have
        // hundreds of cores.
        let mut builder = match self {
            Self::PodHosts(_) => tokio::runtime::Builder::new_current_thread(),
            _ => tokio::runtime::Builder::new_multi_thread(),
        };
        let runtime = builder.enable_all().build()?;

        let outcome = runtime.block_on(self.run(host));
        runtime.shutdown_timeout(EXIT_TIMEOUT);
        outcome
    }

    async fn run(self, host: HostArgs) -> Result<()> {
        match self {
            Self::Dev(command) => command.run().await,
            Self::Init(command) => command.run(host).await,
            Self::Serve(command) => command.run(host).await,
            Self::Tenant(TenantCommand::Copy(command)) => command.run(&host.connect().await?).await,
            Self::Tenant(TenantCommand::Manage(command)) => {
                command.run(&host.connect().await?.client).await
            }
            Self::Kubeconfig(command) => command.run(&host.connect().await?).await,
            Self::Revoke(command) => command.run(&host.connect().await?.client).await,
            Self::Certs(command) => command.run(&host.connect().await?.client).await,
            Self::Doctor(command) => command.run(host).await,
            Self::Check(command) => command.run(host).await,
            Self::Explain(command) => command.run(),
            Self::Uninstall(command) => command.run(&host.connect().await?).await,
            Self::PodHosts(command) => command.run(),
            Self::Completions { shell } => completion::print_script(shell),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(command: &clap::Command) -> Vec<&clap::Arg> {
        let own = command
            .get_arguments()
            .filter(|argument| argument.get_long().is_some());
        own.chain(command.get_subcommands().flat_map(flags))
            .collect()
    }

    #[test]
    fn every_example_parses() {
        let command = Cli::command();
        for command in command
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .chain([&command])
        {
            let help = command.get_after_help().unwrap().to_string();
            let examples: Vec<_> = help
                .lines()
                .filter_map(|line| line.split_once("kubeveil "))
                .collect();
            assert!(!examples.is_empty(), "{command}");
            for (_, example) in examples {
                let words = shlex::split(example.split(['>', ')', '|']).next().unwrap()).unwrap();
                let parsed = Cli::try_parse_from(["kubeveil".into()].into_iter().chain(words));
                assert!(parsed.is_ok(), "{example}");
            }
        }
    }

    #[test]
    fn every_flag_is_also_an_environment_variable() {
        Cli::command().debug_assert();
        for flag in flags(&Cli::command()) {
            let expected = format!(
                "KUBEVEIL_{}",
                flag.get_long().unwrap().to_uppercase().replace('-', "_")
            );
            let has_default = !flag.get_default_values().is_empty();
            let takes_a_file = flag
                .get_value_names()
                .is_some_and(|names| names[0] == "FILE");
            let expected = match expected.as_str() {
                // One that is set for kubeconfigs must not make tenants expire.
                "KUBEVEIL_TTL" if !has_default => "KUBEVEIL_TENANT_TTL",
                // One that is set to `json` must not name a backup.
                "KUBEVEIL_OUTPUT" if takes_a_file => "KUBEVEIL_BACKUP_FILE",
                usual => usual,
            };
            assert_eq!(flag.get_env(), Some(expected.as_ref()));
        }
    }
}
