//! Completion in a shell. Its script calls this program again, which asks the host for names.

use std::any::TypeId;
use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, Command};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate, Shell};
use kubeveil_controller::Json;

use super::{output, tenant};
use crate::host::resources::TENANTS;
use crate::host::{Host, Outcome, record};
use crate::model::tenant::TenantName;

const PROGRAM: &str = "kubeveil";
/// The script sets this to the shell's name.
const VARIABLE: &str = "KUBEVEIL_COMPLETE";
/// The shell takes no key meanwhile.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Names {
    Tenants,
    Templates,
}

pub(super) fn print_script(shell: Shell) -> Result<()> {
    let shells = Shells::builtins();
    let completer = shells
        .completer(&shell.to_string())
        .with_context(|| format!("there is no completion for {shell}"))?;
    let mut script = Vec::new();
    completer.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)?;
    output::print(String::from_utf8(script)?)
}

/// If the script has started this process, prints the candidates and exits. No other thread may run
/// yet.
pub(super) fn answer_the_shell(command: fn() -> Command) {
    CompleteEnv::with_factory(|| with_names(command()))
        .var(VARIABLE)
        .complete();
}

fn with_names(command: Command) -> Command {
    let takes_a_new_name = command.get_name() == "create";
    let complete = |argument: Arg| {
        let is_tenant = argument.get_value_parser().type_id() == TypeId::of::<TenantName>();
        let names = match argument.get_id().as_str() {
            "template" => Names::Templates,
            _ if is_tenant && !(takes_a_new_name && argument.is_positional()) => Names::Tenants,
            _ => return argument,
        };
        argument.add(ArgValueCompleter::new(move |start: &OsStr| {
            candidates(names, start)
        }))
    };
    command.mut_args(complete).mut_subcommands(with_names)
}

/// A failure offers nothing, since a message would land in the middle of the user's line.
fn candidates(names: Names, start: &OsStr) -> Vec<CompletionCandidate> {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    else {
        return Vec::new();
    };
    let found = runtime.block_on(async { tokio::time::timeout(PATIENCE, fetch(names)).await });
    runtime.shutdown_background();

    let start = start.to_string_lossy();
    let found = found.into_iter().flatten().flatten();
    found
        .filter(|name| name.starts_with(&*start))
        .map(CompletionCandidate::new)
        .collect()
}

async fn fetch(names: Names) -> Result<Vec<String>> {
    let kubeconfig = option("--kubeconfig", "KUBEVEIL_KUBECONFIG").map(Into::into);
    let client = Host::connect(kubeconfig, option("--context", "KUBEVEIL_CONTEXT"))
        .await?
        .client;
    if matches!(names, Names::Templates) {
        return record::templates(&client).await;
    }
    match client
        .api(&TENANTS)
        .metadata_only()
        .list()
        .await
        .unless(403)?
    {
        Some(tenants) => Ok(tenants.iter().map(|tenant| tenant.name().into()).collect()),
        None => Ok(tenant::owned_names(&client)
            .await?
            .into_iter()
            .flatten()
            .collect()),
    }
}

/// A global option on the line that is being completed, or else its variable.
fn option(flag: &str, variable: &str) -> Option<String> {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    // Some shells pass `--flag=value` as one word, and bash as three.
    let words = words.iter().flat_map(|word| match word.split_once('=') {
        Some((name, value)) if name == flag || name.is_empty() => [name, value],
        _ => [word, ""],
    });
    let given = words
        .filter(|word| !word.is_empty())
        .skip_while(|word| *word != flag)
        .nth(1);
    given
        .map(String::from)
        .or_else(|| std::env::var(variable).ok())
}
