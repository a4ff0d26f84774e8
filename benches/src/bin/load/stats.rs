//! Quantiles, spreads and rounding for the figures that the benchmarks print.

use std::fmt;

use serde::Serialize;

/// The value that this fraction of `samples` do not exceed.
pub(crate) fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (fraction * sorted.len() as f64).ceil() as usize;
    sorted
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

/// One figure over several rounds.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) least: f64,
    pub(crate) most: f64,
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(rounds: I) -> Self {
        let rounds: Vec<_> = rounds.into_iter().collect();
        let [least, median, most] = [0.0, 0.5, 1.0].map(|fraction| quantile(&rounds, fraction));
        Self {
            median,
            least,
            most,
        }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} ({}–{})",
            rounded(self.median),
            rounded(self.least),
            rounded(self.most)
        )
    }
}

/// About three significant digits.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(
            [0.0, 0.5, 0.99, 1.0].map(|fraction| quantile(&samples, fraction)),
            [1.0, 100.0, 198.0, 200.0]
        );
        assert_eq!(
            Spread::from_iter([250.0, 1.5, 20.0]).to_string(),
            "20.0 (1.50–250)"
        );
    }
}
