//! The command line.

mod chart;
mod cleanup;
mod contexts;
mod credentials;
mod dev;
mod lifecycle;
mod snapshot;
mod take_over;
mod target;

use std::{path::PathBuf, process::ExitCode};

use clap::{
    Arg, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind,
    parser::ValueSource,
};
use kubeveil_control_plane::{Finder, KubernetesVersion, Program};
use kubeveil_program::{Logging, print_result, shutdown_on_signal};

use self::{
    chart::InPod, cleanup::Cleanup, credentials::CredentialsCommand, lifecycle::Lifecycle,
    snapshot::Snapshot, take_over::TakeOver,
};
use crate::{Error, Names, Options, Syncer, error::Doing, options};

/// More threads would only cost memory: the API servers set the pace.
const MOST_THREADS: usize = 4;

const ABOUT: &str =
    "A virtual Kubernetes cluster whose pods run in one namespace of a host cluster";

#[derive(Parser)]
#[command(name = "kubeveil-syncer", version, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Lifecycle(Lifecycle),
    /// Make a stopped vcluster a syncer's, with its running pods, its claims and its kubeconfigs
    TakeOver(TakeOver),
    /// What `create` and `take-over` run in a pod
    #[command(subcommand, hide = true)]
    Volume(InPod),
    /// Start a local host cluster and a virtual cluster on it. It has no node, so pods stay Pending
    Dev {
        /// Where both clusters keep their data
        #[arg(
            long,
            env = "KUBEVEIL_DATA_DIR",
            value_name = "DIR",
            default_value = ".kubeveil-syncer"
        )]
        data_dir: PathBuf,
    },
    /// Delete all that a virtual cluster has on the host, claims included. Stop its syncer first
    Cleanup(Cleanup),
    /// Back a virtual cluster up, or bring it back
    #[command(subcommand)]
    Snapshot(Snapshot),
    /// Find or fetch the programs of a control plane, and print their paths
    Fetch {
        /// The minor version of Kubernetes
        #[arg(long, env = "KUBEVEIL_KUBERNETES_VERSION", value_name = "X.Y")]
        kubernetes_version: KubernetesVersion,
    },
    #[command(flatten)]
    Credentials(CredentialsCommand),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the name that a virtual object has on the host
    HostName {
        /// NAMESPACE/NAME, or NAME alone for a cluster-scoped object
        object: String,
        /// The virtual cluster's name
        #[arg(long, env = "KUBEVEIL_NAME", value_parser = options::cluster_name)]
        name: String,
        /// Its host namespace, which the name of a cluster-scoped object includes
        #[arg(
            long,
            env = "KUBEVEIL_TARGET_NAMESPACE",
            value_name = "NAMESPACE",
            value_parser = options::dns_label
        )]
        target_namespace: Option<String>,
    },
}

/// The whole of the program `kubeveil-syncer`. It reads the process's arguments and sets up its
/// logging.
pub fn main() -> ExitCode {
    let matches = command_line().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    refuse_misplaced_flag(&matches);
    cli.logging.start();

    let error = match run(cli.command, &matches) {
        Ok(code) => return code,
        Err(error) => error,
    };
    cli.logging.report_failure(&error);
    match error {
        // clap ends with this code for the mistakes that it finds itself.
        Error::Usage(_) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

fn run(command: Option<Command>, matches: &ArgMatches) -> Result<ExitCode, Error> {
    match command {
        Some(Command::Lifecycle(command)) => return block_on(command.run()),
        Some(Command::TakeOver(command)) => block_on(command.run())?,
        Some(Command::Volume(command)) => command.run()?,
        Some(Command::HostName {
            object,
            name,
            target_namespace,
        }) => println!("{}", host_name(&object, name, target_namespace)?),
        Some(Command::Cleanup(cleanup)) => block_on(cleanup.run())?,
        Some(Command::Snapshot(snapshot)) => block_on(snapshot.run())?,
        Some(Command::Fetch { kubernetes_version }) => fetch(kubernetes_version)?,
        Some(Command::Credentials(command)) => block_on(command.run())?,
        Some(Command::Completions { shell }) => completions(shell)?,
        Some(Command::Dev { data_dir }) => block_on(dev::run(&data_dir))?,
        None => {
            let options = Options::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
            block_on(serve(options, |_| ()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The syncer's own flags are added by hand. A flattened `Option<Options>` would not do: a variable
/// makes it `Some` under a subcommand, and its own groups make it `None`.
fn command_line() -> clap::Command {
    Options::augment_args(Cli::command()).about(ABOUT)
}

/// Exits if one of the syncer's own flags comes before a command, which would ignore it. clap's
/// `args_conflicts_with_subcommands` would refuse the global flags too.
fn refuse_misplaced_flag(matches: &ArgMatches) {
    let Some(command) = matches.subcommand_name() else {
        return;
    };
    let is_given = |flag: &&Arg| {
        matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };

    if let Some(flag) = Options::command()
        .get_arguments()
        .find(is_given)
        .and_then(Arg::get_long)
    {
        let message = format!(
            "--{flag} cannot come before `{command}`; `{command} --help` lists what may follow it"
        );
        command_line()
            .error(ErrorKind::ArgumentConflict, message)
            .exit();
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build();
    runtime.doing("start the runtime")?.block_on(work)
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command_line(), "kubeveil-syncer", &mut script);
    print_result(&String::from_utf8_lossy(&script)).doing("write to stdout")
}

fn fetch(version: KubernetesVersion) -> Result<(), Error> {
    let binaries = Finder::new().version(version).find_blocking()?;
    for program in [
        Program::Etcd,
        Program::ApiServer,
        Program::ControllerManager,
    ] {
        println!("{}", binaries.path(program)?.display());
    }
    Ok(())
}

fn host_name(
    object: &str,
    name: String,
    target_namespace: Option<String>,
) -> Result<String, Error> {
    let names = Names::new(name, target_namespace.clone().unwrap_or_default());
    match object.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok(names.namespaced(namespace, name))
        }
        [name] if !name.is_empty() && target_namespace.is_some() => Ok(names.cluster_scoped(name)),
        _ => Err(Error::Usage(
            "give NAMESPACE/NAME, or a cluster-scoped NAME with --target-namespace".into(),
        )),
    }
}

async fn serve(options: Options, on_ready: impl FnOnce(&Syncer)) -> Result<(), Error> {
    snapshot::staged::restore_if_any(&options).await?;
    let stop = shutdown_on_signal().doing("listen for signals")?;
    let started = stop
        .run_until_cancelled(Syncer::start(options, Default::default()))
        .await;
    let Some(syncer) = started.transpose()? else {
        return Ok(());
    };
    on_ready(&syncer);
    syncer.run(stop.cancelled()).await
}
