//! A YAML configuration file, and its changes.

mod parse;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

pub use self::parse::{parse_config, parsed};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// As much as a ConfigMap holds.
const MOST_BYTES: usize = 1 << 20;

/// A file's bytes, or why there are none. The cause is text, so that two readings can be compared.
type Reading = Result<Vec<u8>, String>;
type Check<T> = Box<dyn Fn(&T) -> Result<(), String> + Send + Sync>;

/// Why a configuration file cannot be used. The operator who provides the file can mend either.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file is missing, or may not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// The file's content is wrong.
    #[error("{}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// What is wrong, and in which line if one line is to blame.
        cause: String,
    },
}

/// The last good content of a file, as a `T`.
///
/// ```no_run
/// # use kubeveil_program::ConfigFile;
/// #[derive(serde::Deserialize)]
/// struct Config {
///     workers: u8,
/// }
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let file = ConfigFile::<Config>::load("config.yaml", |_| Ok(()))?;
/// let mut config = file.subscribe();
/// tokio::spawn(file.follow());
/// while config.changed().await.is_ok() {
///     println!("now with {} workers", config.borrow_and_update().workers);
/// }
/// # Ok(())
/// # }
/// ```
pub struct ConfigFile<T> {
    path: PathBuf,
    check: Check<T>,
    /// What `good` was made from.
    accepted: Vec<u8>,
    good: watch::Sender<Arc<T>>,
    validity: Gauge,
}

impl<T: DeserializeOwned> ConfigFile<T> {
    /// Reads the file. `check` says what is wrong with a value that has the right form, now and on
    /// every change.
    pub fn load(
        path: impl Into<PathBuf>,
        check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let path = path.into();
        let reading = read(&path);
        let good = watch::Sender::new(Arc::new(interpret(&path, &reading, &check)?));
        let validity = Gauge::default();
        validity.set(1);
        Ok(Self {
            path,
            check: Box::new(check),
            accepted: reading.unwrap_or_default(),
            good,
            validity,
        })
    }

    /// The last good value, now and as it changes.
    pub fn subscribe(&self) -> watch::Receiver<Arc<T>> {
        self.good.subscribe()
    }

    /// One while the file is in force, and zero while it is invalid or missing.
    pub fn validity(&self) -> Gauge {
        self.validity.clone()
    }

    /// Reads the file twice a second, for as long as this is polled. Each bad content is logged
    /// once.
    ///
    /// It goes by path and content, so it sees a file that was replaced, or reached through a link
    /// that was, as in a mounted ConfigMap. A content counts once two readings agree, which passes
    /// over a file that is being written.
    pub async fn follow(mut self) -> Infallible {
        let mut applied = Ok(self.accepted.clone());
        let mut previous = applied.clone();
        loop {
            sleep(POLL_INTERVAL).await;
            let path = self.path.clone();
            let reading = spawn_blocking(move || read(&path))
                .await
                .unwrap_or_else(|error| Err(error.to_string()));

            if reading == previous && reading != applied {
                self.apply(&reading);
                applied = reading.clone();
            }
            previous = reading;
        }
    }

    fn apply(&mut self, reading: &Reading) {
        match interpret(&self.path, reading, &self.check) {
            Ok(value) => {
                tracing::info!("reloaded {}", self.path.display());
                self.validity.set(1);

                // A bad file that is put back as it was is no news to the subscribers.
                if let Ok(bytes) = reading
                    && *bytes != self.accepted
                {
                    self.accepted.clone_from(bytes);
                    self.good.send_replace(Arc::new(value));
                }
            }
            Err(error) => {
                tracing::error!("keeping the last good configuration: {error}");
                self.validity.set(0);
            }
        }
    }
}

impl<T> fmt::Debug for ConfigFile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigFile")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

fn read(path: &Path) -> Reading {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MOST_BYTES {
        return Err("it is larger than 1 MiB".into());
    }
    Ok(bytes)
}

/// Parses and checks what was read.
fn interpret<T: DeserializeOwned>(
    path: &Path,
    reading: &Reading,
    check: &impl Fn(&T) -> Result<(), String>,
) -> Result<T, ConfigError> {
    let unreadable = |cause: &String| ConfigError::Unreadable {
        path: path.into(),
        cause: cause.clone(),
    };
    let invalid = |cause| ConfigError::Invalid {
        path: path.into(),
        cause,
    };

    let bytes = reading.as_ref().map_err(unreadable)?;
    let value = parse_config(bytes).map_err(invalid)?;
    check(&value).map_err(invalid)?;
    Ok(value)
}
