//! Logs on stderr, as text or JSON.

mod queue;

use std::fmt;
use std::io::{IsTerminal, stderr};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

pub use self::queue::LogQueue;

/// kube logs each failed request, which the programs report in better words.
const QUIET_LIBRARIES: &str = "kube_client=off,kube_runtime=error";
const FAILURE_TARGET: &str = "kubeveil::exit";

/// The flags `--log-level` and `--log-format`, to flatten into a command line.
#[derive(Args, Clone, Debug)]
pub struct Logging {
    /// What to log: a level, or a list such as `warn,kubeveil=debug`
    #[arg(
        long,
        global = true,
        env = "KUBEVEIL_LOG_LEVEL",
        default_value = "info",
        value_name = "FILTER"
    )]
    #[arg(value_parser = filter, help_heading = "Global options")]
    log_level: String,
    /// How to write logs: for people, or as one JSON object a line
    #[arg(
        long,
        global = true,
        env = "KUBEVEIL_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    #[arg(ignore_case = true, help_heading = "Global options")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    /// Sets the process's log subscriber, unless it has one.
    pub fn start(&self) {
        self.start_with(stderr);
    }

    /// Like [`start`](Self::start), for a server, which must not wait for whoever reads its log.
    pub fn start_in_background(&self) -> std::io::Result<LogQueue> {
        let queue = LogQueue::start()?;
        self.start_with(|| queue::Line);
        Ok(queue)
    }

    fn start_with(&self, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
        let filter = EnvFilter::new(format!(
            "{QUIET_LIBRARIES},{},{FAILURE_TARGET}=error",
            self.log_level
        ));
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .log_internal_errors(false)
            .with_writer(writer);
        let is_colour_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let has_colour = stderr().is_terminal() && is_colour_wanted;

        // This fails if an embedder has set a subscriber of its own, which then stays.
        let _ = match self.log_format {
            Format::Text => logs.with_ansi(has_colour).try_init(),
            Format::Json => logs
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .try_init(),
        };
    }

    /// Writes the error that ends the program, whatever the level, in a form that suits the logs.
    pub fn report_failure(&self, error: impl fmt::Display) {
        match self.log_format {
            Format::Text => eprintln!("error: {error}"),
            Format::Json => tracing::error!(target: FAILURE_TARGET, "{error}"),
        }
    }
}

fn filter(text: &str) -> Result<String, String> {
    // A lone word that is no level would be taken for a module, and silence everything else.
    for directive in text.split(',') {
        let level = directive.rsplit('=').next().unwrap_or(directive);
        level
            .parse::<LevelFilter>()
            .map_err(|_| "the levels are off, error, warn, info, debug and trace")?;
    }
    EnvFilter::try_new(text)
        .map(|_| text.into())
        .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_level_is_refused() {
        assert!(
            ["WARN", "info,kubeveil::audit=off"]
                .iter()
                .all(|text| filter(text).is_ok())
        );
        assert!(
            ["verbose", "info,kubeveil=loud"]
                .iter()
                .all(|text| filter(text).is_err())
        );
    }
}
