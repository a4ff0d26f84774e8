//! Programs that run to their end.

use std::{process::Command, time::Duration};

use crate::{PATIENCE, Process, Value};

/// Runs `command` to its end.
#[track_caller]
pub fn run(command: &Command) -> Output {
    Output::of(Process::spawn(command), PATIENCE * 2)
}

/// What a program printed, and how it ended.
#[derive(Debug)]
#[must_use = "check it with `ok` or `fails`"]
pub struct Output {
    /// The command line.
    pub command: String,
    /// The exit code, or `None` after a signal.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Waits for `process` to end.
    #[track_caller]
    pub fn of(mut process: Process, patience: Duration) -> Self {
        let code = process.wait_for(patience).code();
        Self {
            command: process.name().into(),
            code,
            stdout: process.stdout(),
            stderr: process.stderr(),
        }
    }

    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        let Self {
            command,
            code,
            stdout,
            stderr,
        } = self;
        assert!(
            code == Some(0),
            "{command} ended with {code:?}:\n{stdout}{stderr}"
        );
        stdout
    }

    /// Asserts success, and parses standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.ok();
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error}: {stdout}"))
    }

    /// Asserts failure with `cause` on standard error, and returns all of that.
    #[track_caller]
    pub fn fails(self, cause: &str) -> String {
        let Self {
            command,
            code,
            stdout,
            stderr,
        } = self;
        assert!(
            code != Some(0) && stderr.contains(cause),
            "{command} should fail with {cause:?}, and ended with {code:?}:\n{stdout}{stderr}"
        );
        stderr
    }

    /// Standard output on success, for [`eventually`](crate::eventually).
    pub fn result(self) -> Result<String, Self> {
        if self.code == Some(0) {
            Ok(self.stdout)
        } else {
            Err(self)
        }
    }
}
