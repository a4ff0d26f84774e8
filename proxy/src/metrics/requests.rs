//! The counters that every request updates. A family of metrics would cost each request a lock and
//! a hash, so these are plain tables.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use kubeveil_translate::Verb;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;

/// In the order of their declaration, and then a request that cannot be classified.
const VERBS: [Option<Verb>; 9] = [
    Some(Verb::Get),
    Some(Verb::List),
    Some(Verb::Watch),
    Some(Verb::Create),
    Some(Verb::Update),
    Some(Verb::Patch),
    Some(Verb::Delete),
    Some(Verb::DeleteCollection),
    None,
];
/// A pod's own server may answer with a higher code, which counts as the last one.
const CODES: usize = 600;
const BUCKET_MILLIS: [u64; 12] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 5000, 30_000];

pub(super) struct Requests(Box<[VerbCounters]>);

struct VerbCounters {
    by_code: [AtomicU64; CODES],
    by_duration: [AtomicU64; BUCKET_MILLIS.len() + 1],
    total_micros: AtomicU64,
}

impl Default for Requests {
    fn default() -> Self {
        let zeroes = |_| VerbCounters {
            by_code: [const { AtomicU64::new(0) }; _],
            by_duration: Default::default(),
            total_micros: AtomicU64::new(0),
        };
        Self(VERBS.iter().map(zeroes).collect())
    }
}

impl Requests {
    pub(super) fn count(&self, verb: Option<Verb>, code: StatusCode, elapsed: Duration) {
        let row = &self.0[verb.map_or(VERBS.len() - 1, |verb| verb as usize)];
        let micros = elapsed.as_micros() as u64;
        row.by_code[usize::from(code.as_u16()).min(CODES - 1)].fetch_add(1, Relaxed);
        row.by_duration[BUCKET_MILLIS.partition_point(|limit| limit * 1000 < micros)]
            .fetch_add(1, Relaxed);
        row.total_micros.fetch_add(micros, Relaxed);
    }

    fn rows(&self) -> impl Iterator<Item = (&'static str, &VerbCounters)> {
        VERBS
            .map(|verb| verb.map_or("invalid", Verb::as_str))
            .into_iter()
            .zip(&self.0)
    }
}

impl Collector for Requests {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.encode_counts(&mut encoder)?;
        self.encode_durations(&mut encoder)
    }
}

impl Requests {
    fn encode_counts(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let mut family = encoder.encode_descriptor(
            "requests",
            "Requests answered.",
            None,
            MetricType::Counter,
        )?;
        for (verb, row) in self.rows() {
            let counts = row
                .by_code
                .iter()
                .map(|count| count.load(Relaxed))
                .enumerate();
            for (code, count) in counts.filter(|(_, count)| *count > 0) {
                let labels = [("verb", verb), ("code", &code.to_string())];
                family
                    .encode_family(&labels)?
                    .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
            }
        }

        Ok(())
    }

    fn encode_durations(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Time until a response starts.";
        let unit = Some(&Unit::Seconds);
        let mut family =
            encoder.encode_descriptor("request_duration", help, unit, MetricType::Histogram)?;
        for (verb, row) in self.rows() {
            let limits = BUCKET_MILLIS
                .iter()
                .map(|millis| *millis as f64 / 1e3)
                .chain([f64::MAX]);
            let buckets: Vec<_> = limits
                .zip(row.by_duration.iter().map(|count| count.load(Relaxed)))
                .collect();
            let sum = row.total_micros.load(Relaxed) as f64 / 1e6;
            let count = buckets.iter().map(|(_, count)| count).sum();
            family
                .encode_family(&[("verb", verb)])?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;

    #[test]
    fn each_request_counts_under_its_own_verb_code_and_duration() {
        let metrics = Metrics::default();
        for (index, verb) in VERBS.into_iter().enumerate() {
            metrics.count(
                verb,
                StatusCode::from_u16(200 + index as u16).unwrap(),
                Duration::from_millis(2),
            );
        }
        metrics.count(
            Some(Verb::Get),
            StatusCode::from_u16(999).unwrap(),
            Duration::from_secs(60),
        );
        let text = metrics.text().unwrap();
        let has = |line: &str| {
            assert!(
                text.lines().any(|served| served == line),
                "{line} in {text}"
            )
        };
        for (index, verb) in VERBS
            .map(|verb| verb.map_or("invalid", Verb::as_str))
            .iter()
            .enumerate()
        {
            has(&format!(
                "kubeveil_requests_total{{verb=\"{verb}\",code=\"20{index}\"}} 1"
            ));
        }
        has(r#"kubeveil_requests_total{verb="get",code="599"} 1"#);
        has(r#"kubeveil_request_duration_seconds_sum{verb="get"} 60.002"#);
        for (limit, count) in [("0.001", 0), ("0.002", 1), ("30.0", 1), ("+Inf", 2)] {
            has(&format!(
                "kubeveil_request_duration_seconds_bucket{{le=\"{limit}\",verb=\"get\"}} {count}"
            ));
        }
    }
}
