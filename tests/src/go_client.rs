//! The program of `tests/clients/go`, which calls the API through client-go and controller-runtime.

use std::{path::PathBuf, process::Command, sync::LazyLock, thread, time::Duration};

use crate::{Client, Output, Process, folder, source};

/// Go's first build of client-go takes minutes.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("clients/go"));

/// Builds the Go program in one of this package's folders.
pub fn build(module: &str) -> PathBuf {
    let program = folder("go").join("client");
    let mut build = Command::new("go");
    build
        .current_dir(source(module))
        .args(["build", "-ldflags=-s", "-o"])
        .arg(&program);
    Output::of(Process::spawn(&build), PATIENCE).ok();
    program
}

/// Makes every call as both admins, and fails with the results that differ.
pub fn assert_parity(plain: &Client, tenant: &Client) {
    let prefix = format!("go{}", fastrand::u16(1000..10000));
    let transcript = |admin: &Client| {
        let mut client = admin.command(&*PROGRAM);
        Output::of(
            Process::spawn(client.arg(admin.kubeconfig()).arg(&prefix)),
            PATIENCE,
        )
        .ok()
    };
    let (expected, actual) = thread::scope(|scope| {
        let expected = scope.spawn(|| transcript(plain));
        let actual = transcript(tenant);
        (expected.join().unwrap(), actual)
    });
    let pairs = expected.lines().zip(actual.lines());
    let differences: Vec<_> = pairs
        .filter(|(expected, actual)| expected != actual)
        .map(|(expected, actual)| format!(" plain: {expected}\ntenant: {actual}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(expected.lines().count(), actual.lines().count());
    assert!(actual.contains("## controller, in json"), "{actual}");
}
