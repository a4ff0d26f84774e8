//! What commands print.

use std::io::{ErrorKind, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kubeveil_controller::Remaining;
use serde::Serialize;

#[derive(Args, Clone, Copy)]
pub(super) struct Options {
    /// How to print the result
    #[arg(
        long,
        short,
        env = "KUBEVEIL_OUTPUT",
        default_value = "table",
        value_name = "FORMAT",
        ignore_case = true
    )]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

impl Options {
    /// Prints `data` for programs, or else what `for_people` makes.
    pub(super) fn print(self, data: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
        print(match self.output {
            Format::Table => for_people(),
            Format::Json => serde_json::to_string_pretty(data)? + "\n",
            Format::Yaml => kubeveil_translate::json_to_yaml(&serde_json::to_vec(data)?)?,
        })
    }
}

/// Shows how far a deletion has come.
pub(super) fn progress(remaining: &Remaining) {
    eprintln!("waiting for {remaining}");
}

/// Writes to stdout. A reader that has left, as `head` does, is no error.
pub(super) fn print(text: impl AsRef<str>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref().as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// Aligned columns, as kubectl prints them.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> =
        [header.map(String::from)].into_iter().chain(rows).map(|row| row.map(printable)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Cells may hold tenants' text, which must not steer the operator's terminal.
fn printable(cell: String) -> String {
    cell.replace(char::is_control, " ")
}

/// How long ago something happened.
pub(super) fn age(since: Option<&Time>) -> String {
    roughly(since.and_then(|time| SystemTime::from(time.0).elapsed().ok()).unwrap_or_default())
}

/// A span in the largest unit that it fills twice.
pub(super) fn roughly(span: Duration) -> String {
    let seconds = span.as_secs();
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

/// YAML with each value on one line, which `grep` and `awk` can pick out.
pub(super) fn yaml(value: &serde_json::Value) -> Result<String> {
    Ok(serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { prefer_block_scalars: false },
    )?)
}
