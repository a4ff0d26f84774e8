//! Child processes that cannot outlive the harness, and what the kernel has counted for them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

/// Runs its arguments, and kills their process group once standard input closes, however we end.
const LIFELINE: &str = r#"exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-"#;
const START_TIMEOUT: Duration = Duration::from_secs(90);
const STOP_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Child {
    process: std::process::Child,
    name: String,
    log: PathBuf,
}

impl Child {
    /// The start of a command for [`spawn`](Self::spawn).
    pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", LIFELINE, "lifeline"]).arg(program);
        command
    }

    pub(crate) fn spawn(name: &str, command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::create(&log)?;
        let process = command
            .stdin(Stdio::piped())
            .stdout(file.try_clone()?)
            .stderr(file)
            .process_group(0)
            .spawn();
        Ok(Self {
            process: process.with_context(|| format!("cannot start {name}"))?,
            name: name.into(),
            log,
        })
    }

    /// Tries `probe` until it succeeds.
    pub(crate) async fn wait_until<T>(&mut self, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let failure = match probe().await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if self.process.try_wait()?.is_some() || Instant::now() > deadline {
                bail!(
                    "{} did not get ready: {failure:#}; its log:\n{}",
                    self.name,
                    fs::read_to_string(&self.log)?
                );
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    pub(crate) async fn terminate(&mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        let deadline = Instant::now() + STOP_TIMEOUT;
        loop {
            match self.process.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => bail!("{} ended with {status}", self.name),
                None if Instant::now() > deadline => bail!("{} did not end on SIGTERM", self.name),
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub(crate) fn meter(&self) -> Result<Meter> {
        Meter::of(self.process.id())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Waiting closes the lifeline.
        _ = self.process.wait();
    }
}

/// A process, and the workers that it has forked.
pub(crate) struct Meter(Vec<PathBuf>);

impl Meter {
    pub(crate) fn of(id: u32) -> Result<Self> {
        let own = PathBuf::from(format!("/proc/{id}"));
        let name = status(&own, "Name")?;
        let is_worker = |other: &PathBuf| {
            status(other, "PPid").is_ok_and(|parent| parent == id.to_string())
                && status(other, "Name").is_ok_and(|other| other == name)
        };
        let workers = fs::read_dir("/proc")?
            .flatten()
            .map(|entry| entry.path())
            .filter(is_worker);
        Ok(Self(workers.chain([own]).collect()))
    }

    /// User and system time of the living threads, to the nanosecond.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in self.entries("task")? {
            // A thread may end between the listing and the reading.
            if let Ok(counts) = fs::read_to_string(thread.join("schedstat")) {
                nanoseconds += first_number(&counts)?;
            }
        }
        anyhow::ensure!(
            nanoseconds > 0,
            "this kernel reports no CPU time in /proc/PID/task/TID/schedstat"
        );
        Ok(Duration::from_nanos(nanoseconds))
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        self.mib("VmRSS")
    }

    /// The part of that which is not the program's file or a library's.
    pub(crate) fn anonymous_mib(&self) -> Result<f64> {
        self.mib("RssAnon")
    }

    /// The most that was resident since [`forget_peak`](Self::forget_peak).
    pub(crate) fn peak_mib(&self) -> Result<f64> {
        self.mib("VmHWM")
    }

    pub(crate) fn forget_peak(&self) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|process| fs::write(process.join("clear_refs"), "5"))
            .context("cannot reset the peak")
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(self.entries("fd")?.len())
    }

    fn mib(&self, field: &str) -> Result<f64> {
        self.0
            .iter()
            .map(|process| Ok(first_number(&status(process, field)?)? as f64 / 1024.0))
            .sum()
    }

    fn entries(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let mut entries = Vec::new();
        for process in &self.0 {
            let listing =
                fs::read_dir(process.join(folder)).context("a measured process has ended")?;
            entries.extend(listing.flatten().map(|entry| entry.path()));
        }
        Ok(entries)
    }
}

fn status(process: &Path, field: &str) -> Result<String> {
    let status =
        fs::read_to_string(process.join("status")).context("a measured process has ended")?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value
        .with_context(|| format!("a measured process has no {field}"))?
        .trim()
        .to_owned())
}

fn first_number(text: &str) -> Result<u64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}
