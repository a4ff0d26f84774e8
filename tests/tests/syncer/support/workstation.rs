//! A person's machine, with a kubeconfig that the commands may change.

use std::{fs, path::PathBuf, process::Command};

use kubeveil_tests::{Client, Lab, Output, Process, folder, tools};

pub(crate) struct Workstation {
    host: Client,
    pub(crate) kubeconfig: PathBuf,
}

impl Workstation {
    pub(crate) fn new(host: &Client) -> Self {
        let kubeconfig = folder("workstation").join("config");
        fs::copy(host.kubeconfig(), &kubeconfig).unwrap();
        Self {
            host: host.clone(),
            kubeconfig,
        }
    }

    /// `kubeveil-syncer`, with these arguments split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = tools::under_test("kubeveil-syncer");
        command.args(arguments.split_whitespace());
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("PATH", tools::search_path());
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> Output {
        Output::of(Process::spawn(&self.command(arguments)), Lab::PATIENCE)
    }

    /// kubectl, in the current context.
    #[track_caller]
    pub(crate) fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_with_input(arguments, "")
    }

    #[track_caller]
    pub(crate) fn kubectl_with_input(&self, arguments: &str, input: &str) -> Output {
        let mut kubectl = self.host.command("kubectl");
        kubectl
            .args(arguments.split_whitespace())
            .env("KUBECONFIG", &self.kubeconfig);
        Output::of(
            Process::with_input(&kubectl, input.as_bytes()),
            Lab::PATIENCE,
        )
    }
}
