//! A child process that cannot outlive the tests.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use crate::{PATIENCE, eventually, folder};

/// Runs the program beside a watcher, which kills their process group when our end of the pipe
/// closes.
const LIFELINE: &str = r#"exec 3<&0 <"$0"; ( (read -r _ <&3; kill -s KILL 0) & ); exec "$@" 3<&-"#;

/// A running program, with its output in files. Dropping it kills the program and its children.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    files: PathBuf,
    _lifeline: Option<ChildStdin>,
}

impl Process {
    /// Starts `command`, with nothing on its standard input.
    pub fn spawn(command: &Command) -> Self {
        Self::with_input(command, b"")
    }

    /// Starts `command`, with `input` on its standard input.
    pub fn with_input(command: &Command, input: &[u8]) -> Self {
        let files = folder("process");
        fs::write(files.join("stdin"), input).unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", LIFELINE]).arg(files.join("stdin"));
        shell.arg(command.get_program()).args(command.get_args());
        shell.current_dir(command.get_current_dir().unwrap_or(&files));
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(files.join(name)).unwrap());
        let mut child = shell
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0)
            .spawn()
            .unwrap();
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let name = words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        Self {
            name,
            _lifeline: child.stdin.take(),
            child,
            files,
        }
    }

    /// The command line.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let id = self.id().to_string();
        assert!(
            Command::new("/bin/sh")
                .args(["-c", r#"kill -s "$0" "$1""#, name, &id])
                .status()
                .unwrap()
                .success()
        );
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.wait_for(PATIENCE)
    }

    /// Waits for it to end, for a program that takes longer than [`PATIENCE`].
    #[track_caller]
    pub fn wait_for(&mut self, patience: Duration) -> ExitStatus {
        let started = Instant::now();
        loop {
            if let Some(status) = self.status() {
                return status;
            }
            assert!(
                started.elapsed() < patience,
                "{} hangs:\n{}{}",
                self.name,
                self.stdout(),
                self.stderr()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until `text` is on its standard output or standard error.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        eventually(&format!("{text:?} from {}", self.name), || {
            let output = self.stdout() + &self.stderr();
            if output.contains(text) {
                Ok(())
            } else {
                Err(output)
            }
        });
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.files.join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
