//! What the API server says of itself at `/metrics`.

use anyhow::Result;
use kubeveil_benches::Client;

/// One scrape.
pub(super) struct HostMetrics(String);

/// What has happened between two scrapes.
pub(super) struct Growth {
    before: HostMetrics,
    after: HostMetrics,
}

impl HostMetrics {
    pub(super) async fn read(admin: &Client) -> Result<Self> {
        let page = admin.get("/metrics", "text/plain").await?;
        Ok(Self(String::from_utf8(page.into())?))
    }

    pub(super) async fn growth(self, admin: &Client) -> Result<Growth> {
        Ok(Growth {
            before: self,
            after: Self::read(admin).await?,
        })
    }

    fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let labels = Vec::from_iter(
            labels
                .iter()
                .map(|(label, value)| format!("{label}={value:?}")),
        );
        let value = |line: &str| {
            let (sample, value) = line.rsplit_once(' ')?;
            let mut parts = sample.split(['{', ',', '}']);
            let is_wanted = parts.next() == Some(name)
                && labels
                    .iter()
                    .all(|label| parts.clone().any(|part| part == label));
            value.parse::<f64>().ok().filter(|_| is_wanted)
        };
        self.0.lines().filter_map(value).sum()
    }
}

impl Growth {
    /// Of the samples that have these labels, together.
    pub(super) fn of(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.after.sum(name, labels) - self.before.sum(name, labels)
    }

    pub(super) fn requests(&self, verb: &str, resource: &str) -> f64 {
        self.of(
            "apiserver_request_total",
            &[("verb", verb), ("resource", resource)],
        )
    }

    /// The milliseconds that those requests took together.
    pub(super) fn request_ms(&self, verb: &str, resource: &str) -> f64 {
        1e3 * self.of(
            "apiserver_request_duration_seconds_sum",
            &[("verb", verb), ("resource", resource)],
        )
    }

    pub(super) fn cpu_ms(&self) -> f64 {
        1e3 * self.of("process_cpu_seconds_total", &[])
    }
}
