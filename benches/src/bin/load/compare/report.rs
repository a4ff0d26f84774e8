//! A comparison's figures, as Markdown tables and as JSON.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::Load;
use crate::stats::Spread;

pub(super) const KUBEVEIL: &str = "kubeveil";

#[derive(Serialize)]
pub(super) struct Report {
    command: &'static str,
    processor: String,
    workers: usize,
    rounds: u16,
    round_seconds: f64,
    pub(super) loads: Vec<LoadResults>,
}

#[derive(Serialize)]
pub(super) struct LoadResults {
    pub(super) load: Load,
    unit: &'static str,
    paced_per_second: f64,
    /// kubeveil's median over the better rival's.
    saturated_cpu_ratio: f64,
    paced_cpu_ratio: f64,
    pub(super) servers: Vec<Figures>,
}

/// CPU and throughput are for each of the load's units; latency is for a whole operation, at the
/// fixed rate.
#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) server: &'static str,
    pub(super) saturated_cpu_us: Option<Spread>,
    pub(super) paced_cpu_us: Option<Spread>,
    per_second: Option<Spread>,
    p50_ms: Option<Spread>,
    p99_ms: Option<Spread>,
    peak_mib: Option<Spread>,
    api_server_cpu_us: Option<Spread>,
}

/// One server's turn. See [`Figures`].
pub(super) struct Round {
    pub(super) per_second: f64,
    pub(super) saturated_cpu_us: Option<f64>,
    pub(super) paced_cpu_us: Option<f64>,
    pub(super) api_server_cpu_us: Option<f64>,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
    pub(super) peak_mib: Option<f64>,
}

type Column = (&'static str, fn(&Figures) -> Option<Spread>);

const COLUMNS: [Column; 7] = [
    ("CPU µs, saturated", |figures| figures.saturated_cpu_us),
    ("CPU µs, fixed rate", |figures| figures.paced_cpu_us),
    ("Most a second", |figures| figures.per_second),
    ("p50 ms", |figures| figures.p50_ms),
    ("p99 ms", |figures| figures.p99_ms),
    ("Peak MiB", |figures| figures.peak_mib),
    ("API server's CPU µs", |figures| figures.api_server_cpu_us),
];

impl Report {
    pub(super) fn new(command: &'static str, workers: usize, rounds: u16, round: Duration) -> Self {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpuinfo
            .lines()
            .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
        let processor = model.unwrap_or(std::env::consts::ARCH).to_owned();
        let round_seconds = round.as_secs_f64();
        Self {
            command,
            processor,
            workers,
            rounds,
            round_seconds,
            loads: Vec::new(),
        }
    }

    pub(super) fn heading(&self) -> String {
        let Self {
            processor,
            workers,
            rounds,
            ..
        } = self;
        format!(
            "{processor}, {workers} workers for each proxy. Medians of {rounds} rounds, with their range.\n"
        )
    }
}

impl LoadResults {
    pub(super) fn new(load: Load, rate: f64, servers: Vec<Figures>) -> Self {
        let [saturated_cpu_ratio, paced_cpu_ratio] = [COLUMNS[0].1, COLUMNS[1].1].map(|figure| {
            let least = |is_ours: bool| {
                let side = servers
                    .iter()
                    .filter(|figures| (figures.server == KUBEVEIL) == is_ours);
                side.filter_map(figure)
                    .map(|spread| spread.median)
                    .fold(f64::NAN, f64::min)
            };
            least(true) / least(false)
        });
        let (unit, units) = load.plan().unit;
        Self {
            load,
            unit,
            paced_per_second: rate * units as f64,
            saturated_cpu_ratio,
            paced_cpu_ratio,
            servers,
        }
    }
}

impl fmt::Display for LoadResults {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            unit,
            paced_per_second: rate,
            saturated_cpu_ratio: saturated,
            paced_cpu_ratio: paced,
            ..
        } = self;
        writeln!(
            out,
            "{}, for each {unit}: kubeveil takes {saturated:.2} times the better rival's CPU when saturated, \
             and {paced:.2} times at {rate} a second.\n",
            self.load.plan().title,
        )?;
        let names = self.servers.iter().map(|figures| figures.server.to_owned());
        let mut columns = vec![
            ["Server".to_owned()]
                .into_iter()
                .chain(names)
                .collect::<Vec<_>>(),
        ];
        for (title, figure) in COLUMNS
            .iter()
            .filter(|column| self.servers.iter().any(|one| column.1(one).is_some()))
        {
            let cells = self.servers.iter().map(|one| {
                figure(one)
                    .map(|spread| spread.to_string())
                    .unwrap_or_default()
            });
            columns.push([(*title).to_owned()].into_iter().chain(cells).collect());
        }
        for column in &mut columns {
            let width = column
                .iter()
                .map(|cell| cell.chars().count())
                .max()
                .unwrap_or_default();
            column
                .iter_mut()
                .for_each(|cell| *cell = format!("{cell:width$}"));
            column.insert(1, "-".repeat(width));
        }
        (0..columns[0].len()).try_for_each(|row| {
            writeln!(
                out,
                "| {} |",
                columns
                    .iter()
                    .map(|column| &*column[row])
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        })
    }
}

impl Figures {
    pub(super) fn of(server: &'static str, rounds: &[Round]) -> Self {
        let spread = |figure: fn(&Round) -> Option<f64>| rounds.iter().map(figure).collect();
        Self {
            server,
            saturated_cpu_us: spread(|round| round.saturated_cpu_us),
            paced_cpu_us: spread(|round| round.paced_cpu_us),
            per_second: spread(|round| Some(round.per_second)),
            p50_ms: spread(|round| Some(round.p50_ms)),
            p99_ms: spread(|round| Some(round.p99_ms)),
            peak_mib: spread(|round| round.peak_mib),
            api_server_cpu_us: spread(|round| round.api_server_cpu_us),
        }
    }
}
