//! What a program serves at `/metrics`, and what the alerts and the dashboard expect there.

use std::{collections::BTreeSet, fs};

use crate::{Value, source};

/// The labels that Prometheus adds to each sample.
const TARGET_LABELS: [&str; 3] = ["job", "namespace", "instance"];

/// One scrape.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The value of a sample, which is spelled as it is served, labels and all.
    pub fn value(&self, sample: &str) -> Option<f64> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok())
    }

    /// Like [`Self::unserved_in_monitoring`], without the metrics by tenant, which only the
    /// gateway's leader has.
    #[track_caller]
    pub fn unserved_by_any_replica(&self) -> BTreeSet<String> {
        let mut unserved = self.unserved_in_monitoring();
        unserved.retain(|name| !name.starts_with("kubeveil_tenant_"));
        unserved
    }

    /// The metrics that `deploy/monitoring` names and this scrape lacks. For those that it has, it
    /// fails the test unless every label and every exact label value that is used with them is
    /// served too.
    #[track_caller]
    pub fn unserved_in_monitoring(&self) -> BTreeSet<String> {
        let mut unserved = BTreeSet::new();
        for (query, caption) in queries() {
            let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let names: Vec<_> = query
                .split(|c| !is_name(c))
                .filter(|word| word.starts_with("kubeveil_"))
                .collect();
            assert!(!names.is_empty(), "{query}");
            for name in names {
                let samples: Vec<_> = self
                    .0
                    .lines()
                    .filter(|line| line.split(['{', ' ']).next() == Some(name))
                    .collect();
                if samples.is_empty() {
                    unserved.insert(name.to_owned());
                    continue;
                }
                for label in labels(&query, &caption) {
                    let has = |sample: &&str| {
                        ["{", ","]
                            .iter()
                            .any(|before| sample.contains(&format!("{before}{label}")))
                    };
                    assert!(
                        samples.iter().any(has),
                        "{name} is not served with {label}: {query}"
                    );
                }
            }
        }
        unserved
    }
}

/// Each expression, with the legend or summary that goes with it.
fn queries() -> Vec<(String, String)> {
    let read = |name| {
        let text = fs::read_to_string(source(&format!("../deploy/monitoring/{name}"))).unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()
    };
    let alerts = read("alerts.yaml");
    let dashboard = read("dashboard.json");
    let each = |list: &Value| list.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let rules = each(&alerts["groups"])
        .into_iter()
        .flat_map(|group| each(&group["rules"]));
    let targets = each(&dashboard["panels"])
        .into_iter()
        .flat_map(|panel| each(&panel["targets"]));
    let variables = each(&dashboard["templating"]["list"])
        .into_iter()
        .filter(|variable| variable["type"] == "query");
    rules
        .map(|rule| (text(&rule["expr"]), text(&rule["annotations"]["summary"])))
        .chain(targets.map(|target| (text(&target["expr"]), text(&target["legendFormat"]))))
        .chain(variables.map(|variable| (text(&variable["query"]), String::new())))
        .collect()
}

/// `label=` for each label that a query and its caption use, or `label="value"` where that is
/// matched exactly.
fn labels(query: &str, caption: &str) -> Vec<String> {
    let matchers = items_between(query, "{", '}').map(|matcher| match matcher.split_once("=~") {
        Some((label, _)) => format!("{label}="),
        None => matcher.to_owned(),
    });
    let shown = items_between(caption, "{{", '}').map(|label| label.trim_start_matches("$labels."));
    let named =
        items_between(query, "by (", ')').chain(shown.filter(|label| !label.starts_with("$value")));
    let all = matchers.chain(named.map(|label| format!("{label}=")));
    all.filter(|label| !TARGET_LABELS.contains(&label.trim_end_matches('=')))
        .collect()
}

fn items_between<'t>(text: &'t str, start: &'t str, end: char) -> impl Iterator<Item = &'t str> {
    text.split(start)
        .skip(1)
        .flat_map(move |rest| rest.split(end).next().unwrap().split(','))
        .map(str::trim)
}
