//! A child process that cannot outlive us.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
};

use crate::{Error, Program, error::Doing};

/// Runs its arguments beside a watcher, which kills their process group when standard input closes.
///
/// Only we hold the other end of that pipe, and the kernel closes it however we end.
/// `PR_SET_PDEATHSIG` would need unsafe code, is Linux's alone, and fires as soon as the spawning
/// thread ends.
const LIFELINE: &str = r#"exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-"#;

const TAIL_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 15;
const LOG_LIMIT: u64 = 16 << 20;

/// How to run one part of the control plane.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    pub(crate) program: Program,
    pub(crate) path: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) log: PathBuf,
}

impl Launch {
    pub(crate) fn spawn(&self) -> Result<Child, Error> {
        let spawn = || {
            if self.log.exists() {
                fs::rename(&self.log, self.previous_log())?;
            }
            let log = File::options().create(true).append(true).open(&self.log)?;
            self.command()
                .stdin(Stdio::piped())
                .stdout(log.try_clone()?)
                .stderr(log)
                .process_group(0)
                .spawn()
        };

        spawn()
            .map(Child)
            .doing(|| format!("start {}", self.path.display()))
    }

    fn command(&self) -> Command {
        // Process 1 of a container needs no watcher, since the kernel ends all others with it. Its
        // image may have no shell to run one in, either.
        let mut command = if process::id() == 1 {
            Command::new(&self.path)
        } else {
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", LIFELINE, "kubeveil-lifeline"])
                .arg(&self.path);
            shell
        };

        // etcd reads each of its flags from the environment too, and stops when both are set.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"ETCD_") {
                command.env_remove(name);
            }
        }
        command.args(&self.args);
        command
    }

    pub(crate) fn log_tail(&self) -> String {
        tail(&self.log).unwrap_or_else(|error| format!("(cannot be read: {error})"))
    }

    /// Keeps the log of a long run from filling the disk.
    pub(crate) fn trim_log(&self) -> io::Result<()> {
        if fs::metadata(&self.log)?.len() > LOG_LIMIT {
            fs::copy(&self.log, self.previous_log())?;
            File::create(&self.log)?;
        }
        Ok(())
    }

    fn previous_log(&self) -> PathBuf {
        self.log.with_extension("previous.log")
    }
}

/// A process that is killed on drop. Every part is built to survive that: etcd syncs before it
/// answers.
#[derive(Debug)]
pub(crate) struct Child(process::Child);

impl Child {
    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn check(&mut self, launch: &Launch) -> Result<(), Error> {
        let Launch { program, log, .. } = launch;
        let ended = self.0.try_wait();
        match ended.doing(|| format!("ask whether {program} runs"))? {
            None => Ok(()),
            Some(status) => Err(Error::Died {
                program: *program,
                status,
                log: log.clone(),
                log_tail: launch.log_tail(),
            }),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
