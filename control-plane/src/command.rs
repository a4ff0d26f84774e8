//! Runs a short-lived program, with a deadline.

use std::{
    io::{self, ErrorKind, Read},
    process::{Child, Command, ExitStatus, Stdio},
    thread::{self, JoinHandle, sleep},
    time::{Duration, Instant},
};

const POLL: Duration = Duration::from_millis(5);

/// What the command printed, or one line that says why it failed.
pub(crate) fn output(command: &mut Command, limit: Duration) -> Result<String, String> {
    let name = command.get_program().to_string_lossy().into_owned();
    match run(command, Instant::now() + limit) {
        Ok(Some(ended)) if ended.status.success() => Ok(ended.stdout),
        Ok(Some(ended)) => Err(format!(
            "{name} failed ({}): {}",
            ended.status,
            ended.last_words()
        )),
        Ok(None) => Err(format!("{name} did not end within {limit:?}")),
        Err(error) => Err(format!("cannot run {name}: {error}")),
    }
}

/// A program that has ended, and what it printed.
struct Ended {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

impl Ended {
    /// The last three lines of its complaint, on one line.
    fn last_words(&self) -> String {
        let said = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines: Vec<_> = said
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        lines[lines.len().saturating_sub(3)..].join(" ")
    }
}

/// `None` if the program had to be killed at the deadline.
fn run(command: &mut Command, deadline: Instant) -> io::Result<Option<Ended>> {
    // Pipes, because a container may have no folder for temporary files.
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = spawn(command, deadline)?;
    let stdout = drain(child.stdout.take());
    let stderr = drain(child.stderr.take());
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()?
            && stdout.is_finished()
            && stderr.is_finished()
        {
            return Ok(Some(Ended {
                status,
                stdout: text(stdout)?,
                stderr: text(stderr)?,
            }));
        }
        sleep(POLL);
    }

    child.kill()?;
    child.wait()?;
    Ok(None)
}

fn spawn(command: &mut Command, deadline: Instant) -> io::Result<Child> {
    loop {
        match command.spawn() {
            // Another thread forked while we wrote this file, and its child has not closed it yet.
            Err(error)
                if error.kind() == ErrorKind::ExecutableFileBusy && Instant::now() < deadline =>
            {
                sleep(POLL);
            }
            spawned => return spawned,
        }
    }
}

/// Reads a pipe on a thread of its own, since a child stops when its pipe is full.
fn drain(pipe: Option<impl Read + Send + 'static>) -> JoinHandle<io::Result<Vec<u8>>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.ok_or(ErrorKind::BrokenPipe)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}

fn text(drained: JoinHandle<io::Result<Vec<u8>>>) -> io::Result<String> {
    let bytes = drained
        .join()
        .map_err(|_| io::Error::other("the reader of its output panicked"))??;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
