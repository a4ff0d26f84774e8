//! What commands read and print.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

/// A hundred years: more would overflow some clocks.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Reads the value of a flag, such as `90s` or `30d`. The error says how to write one.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text)
        .map_err(|_| "write it with a unit, like 90s, 15m, 12h or 30d")?;
    if !(Duration::from_secs(1)..=LONGEST).contains(&duration) {
        return Err("it must be from 1s to 100 years");
    }
    Ok(duration)
}

/// Writes to stdout. A reader that has left, as `head` does, is no error.
pub fn print_result(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Aligned columns, as kubectl prints them.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [header.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(printable))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });

    let line = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Cells may hold tenants' text, which must not steer the operator's terminal.
fn printable(cell: String) -> String {
    cell.replace(char::is_control, " ")
}

/// A span in the largest unit that it fills twice.
pub fn roughly(span: Duration) -> String {
    let seconds = span.as_secs();
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
