//! Temporary folders that go when this process ends, however it ends.

use std::{
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

/// Waits for our end of the pipe to close. The servers die at the same moment and may write once
/// more, so it removes the folder twice.
const JANITOR: &str = r#"read -r _; rm -rf "$0"; sleep 2; rm -rf "$0""#;

static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = tempfile::Builder::new()
        .prefix("kubeveil-tests-")
        .tempdir()
        .unwrap()
        .keep();
    let mut janitor = Command::new("/bin/sh");
    janitor.args(["-c", JANITOR]).arg(&root).process_group(0);
    (
        root,
        janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    )
});

/// A new, empty folder whose name starts with `purpose`.
pub fn folder(purpose: &str) -> PathBuf {
    tempfile::Builder::new()
        .prefix(&format!("{purpose}-"))
        .tempdir_in(&ROOT.0)
        .unwrap()
        .keep()
}

/// A file of this package, such as `parity/run`.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
