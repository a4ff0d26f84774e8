//! What commands print.

use std::time::SystemTime;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kubeveil_program::Remaining;
pub(super) use kubeveil_program::{roughly, table};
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
    Wide,
}

impl Options {
    /// Whether a table is to have its further columns, if it has any.
    pub(super) fn is_wide(self) -> bool {
        matches!(self.output, Format::Wide)
    }

    /// Prints `data` for programs, or else what `for_people` makes.
    pub(super) fn print(
        self,
        data: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> Result<()> {
        print(match self.output {
            Format::Table | Format::Wide => for_people(),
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
    kubeveil_program::print_result(text.as_ref()).context("cannot write to stdout")
}

/// How long ago something happened.
pub(super) fn age(since: Option<&Time>) -> String {
    let elapsed = since.and_then(|time| SystemTime::from(time.0).elapsed().ok());
    roughly(elapsed.unwrap_or_default())
}

/// YAML with each value on one line, which `grep` and `awk` can pick out.
pub(super) fn yaml(value: &serde_json::Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
