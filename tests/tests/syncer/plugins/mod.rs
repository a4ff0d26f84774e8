//! Plugins, in Rust and in Python.

mod embedded;
mod examples;
mod faults;
mod hooks;
mod registration;
mod vcluster_sdk;

use std::process::Command;

use kubeveil_control_plane::Port;
use kubeveil_tests::{Process, Value, eventually, source, tools};

use crate::support::{Cluster, Json, host};

const BILLED_TO: &str = "example.com/billed-to";

/// The syncer's port for plugins, and the plugins that lead to it.
struct Socket(Port);

/// A syncer, not yet started, that expects these plugins.
fn expecting(name: &str, plugins: &str) -> (Cluster, Socket) {
    let socket = Socket(Port::reserve().unwrap());
    let cluster = Cluster::new(host(), name, name)
        .flag(&format!("--plugin-listen-address={}", socket.address()));
    (
        if plugins.is_empty() {
            cluster
        } else {
            cluster.flag(&format!("--plugins={plugins}"))
        },
        socket,
    )
}

impl Socket {
    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.0.number())
    }

    fn sidecar(&self, mut command: Command, name: &str) -> Command {
        command
            .env("VCLUSTER_PLUGIN_NAME", name)
            .env("KUBEVEIL_PLUGIN_LISTEN_ADDRESS", self.address());
        command.env_remove("VCLUSTER_PLUGIN_ADDRESS");
        command
    }

    /// One of the examples in Rust.
    fn example(&self, program: &str, name: &str) -> Command {
        self.sidecar(tools::under_test(program), name)
    }

    /// The plugin that shares no code with the syncer.
    fn python(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(tools::python_with_grpc());
        command.arg(source("clients/plugin.py")).args(arguments);
        self.sidecar(command, name)
    }
}

/// The lines that the Python plugin has printed.
fn lines(plugin: &Process) -> Vec<Value> {
    plugin
        .stdout()
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// Waits for the reply that the Python plugin prints under `key`. Its keys are field numbers.
#[track_caller]
fn reply(plugin: &Process, key: &str) -> Value {
    eventually(key, || {
        lines(plugin)
            .iter()
            .find(|line| line.has(key))
            .map(|line| line[key].clone())
            .ok_or_else(|| plugin.stderr())
    })
}

/// Waits for `/readyz` to fail with `text`.
#[track_caller]
fn unready_with(cluster: &Cluster, text: &str) {
    eventually(text, || match cluster.readiness() {
        Err(answer) if answer.contains(text) => Ok(()),
        other => Err(other),
    });
}
