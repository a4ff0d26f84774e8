//! The proxies' CPU as an SVG bar chart. Each load has its own scale, which starts at zero.

use std::fmt;

use super::report::{KUBEVEIL, LoadResults, Report};
use crate::stats::{Spread, rounded};

const WIDTH: usize = 760;
const TOP: usize = 64;
const LOAD_HEIGHT: usize = 88;
const BAR_PITCH: usize = 18;
const LONGEST_BAR: f64 = 250.0;
/// Where the bars for saturation and for the fixed rate start.
const PANELS: [(f64, &str); 2] = [(100.0, "Saturated"), (430.0, "At a fixed rate")];

pub(super) struct Chart<'a>(pub(super) &'a Report);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, svg: &mut fmt::Formatter<'_>) -> fmt::Result {
        let height = TOP + LOAD_HEIGHT * self.0.loads.len();
        writeln!(
            svg,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">CPU in µs: kubeveil rewrites, the others pass through. Shorter is better.</text>"##
        )?;
        for (left, title) in PANELS {
            writeln!(
                svg,
                r#"<text x="{left}" y="48">{title}: median and range</text>"#
            )?;
        }
        for (index, results) in self.0.loads.iter().enumerate() {
            load(svg, results, TOP + index * LOAD_HEIGHT)?;
        }
        writeln!(svg, "</svg>")
    }
}

fn load(svg: &mut fmt::Formatter<'_>, results: &LoadResults, top: usize) -> fmt::Result {
    let plan = results.load.plan();
    writeln!(
        svg,
        r#"<text x="16" y="{}" font-weight="bold">{}, for each {}</text>"#,
        top + 10,
        plan.title,
        plan.unit.0
    )?;
    let proxies: Vec<_> = (results.servers.iter())
        .filter_map(|figures| {
            Some((
                figures.server,
                [figures.saturated_cpu_us?, figures.paced_cpu_us?],
            ))
        })
        .collect();
    let scale = LONGEST_BAR
        / proxies
            .iter()
            .flat_map(|proxy| proxy.1)
            .map(|cpu| cpu.most)
            .fold(0.0, f64::max);
    for (row, (server, figures)) in proxies.into_iter().enumerate() {
        let y = top + (row + 1) * BAR_PITCH;
        let middle = y + 7;
        let baseline = y + 11;
        let colour = if server == KUBEVEIL {
            "#2f7de1"
        } else {
            "#b4bcc6"
        };
        writeln!(svg, r#"<text x="16" y="{baseline}">{server}</text>"#)?;
        for (
            Spread {
                median,
                least,
                most,
            },
            (left, _),
        ) in figures.into_iter().zip(PANELS)
        {
            let width = median * scale;
            let from = left + least * scale;
            let to = left + most * scale;
            let label = rounded(median);
            writeln!(
                svg,
                r##"<rect x="{left}" y="{y}" width="{width:.1}" height="14" fill="{colour}"/><path d="M{from:.1} {middle}H{to:.1}" stroke="#1f2328"/><text x="{to:.1}" dx="6" y="{baseline}">{label}</text>"##
            )?;
        }
    }
    Ok(())
}
