//! Sets of pods, as label selectors that can be subtracted from each other.

use std::collections::{BTreeMap, BTreeSet};

use kubeveil_controller::Json;
use serde_json::{Value, json};

/// The pods that one selector matches. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pods(BTreeMap<String, Values>);

/// What one label may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Values {
    may_be_absent: bool,
    /// Whether `named` are the values that it must not have, or else those that it may.
    is_all_but: bool,
    named: BTreeSet<String>,
}

impl Pods {
    pub(super) fn of(selector: &Value) -> Self {
        let mut pods = Self::default();
        for (key, value) in selector.entries("matchLabels") {
            pods = pods.with(key, &Values::of("In", [value]));
        }
        for term in selector.items("matchExpressions") {
            let named = term.items("values").iter().filter_map(Value::as_str);
            pods = pods.with(term.text("key"), &Values::of(term.text("operator"), named));
        }
        pods
    }

    /// These pods and maybe more, by a selector with no more keys than this.
    pub(super) fn widened_to(self, keys: usize) -> Self {
        Self(self.0.into_iter().take(keys).collect())
    }

    pub(super) fn keys(&self) -> usize {
        self.0.len()
    }

    /// What is left of these without `other`, as sets that do not overlap.
    pub(super) fn without(&self, other: &Self) -> Vec<Self> {
        let mut left = Vec::new();
        let mut common = self.clone();
        for (key, values) in &other.0 {
            let outside = common.clone().with(key, &values.inverse());
            left.extend(Some(outside).filter(|pods| !pods.is_empty()));
            common = common.with(key, values);
        }
        if common.is_empty() {
            return vec![self.clone()];
        }
        left
    }

    /// A selector cannot say "absent, or one of these", so that takes two sets.
    pub(super) fn expressible(self, limit: usize) -> Vec<Self> {
        let mut sets = vec![self.clone()];
        for (key, values) in &self.0 {
            if values.may_be_absent && !values.is_all_but && !values.named.is_empty() {
                let split = |pods: &Self| {
                    ["DoesNotExist", "Exists"]
                        .map(|operator| pods.clone().with(key, &Values::of(operator, [])))
                };
                sets = sets.iter().flat_map(split).take(limit).collect();
            }
        }
        sets
    }

    /// For a set that is [expressible](Self::expressible).
    pub(super) fn selector(&self) -> Value {
        let mut selector = json!({});
        for (key, values) in &self.0 {
            let mut require = |operator: &str, named: &BTreeSet<String>| {
                let mut term = json!({"key": key, "operator": operator});
                term.set("values", json!(named));
                selector.push("matchExpressions", term);
            };
            match (values.is_all_but, values.named.is_empty()) {
                (false, true) => require("DoesNotExist", &values.named),
                (false, false) => require("In", &values.named),
                (true, false) => require("NotIn", &values.named),
                (true, true) => {}
            }
            if values.is_all_but && !values.may_be_absent {
                require("Exists", &BTreeSet::new());
            }
        }
        selector
    }

    fn with(mut self, key: &str, values: &Values) -> Self {
        let both = self.0.get(key).map(|own| own.and(values));
        self.0
            .insert(key.into(), both.unwrap_or_else(|| values.clone()));
        self
    }

    fn is_empty(&self) -> bool {
        let is_impossible = |values: &Values| {
            !values.may_be_absent && !values.is_all_but && values.named.is_empty()
        };
        self.0.values().any(is_impossible)
    }
}

impl Values {
    /// An operator that this release does not know matches every pod, which withdraws the most.
    fn of<'a>(operator: &str, named: impl IntoIterator<Item = &'a str>) -> Self {
        let is_named = matches!(operator, "In" | "NotIn");
        let named = named.into_iter().filter(|_| is_named);
        Self {
            may_be_absent: !matches!(operator, "In" | "Exists"),
            is_all_but: !matches!(operator, "In" | "DoesNotExist"),
            named: named.map(str::to_owned).collect(),
        }
    }

    fn inverse(&self) -> Self {
        Self {
            may_be_absent: !self.may_be_absent,
            is_all_but: !self.is_all_but,
            named: self.named.clone(),
        }
    }

    fn and(&self, other: &Self) -> Self {
        Self {
            may_be_absent: self.may_be_absent && other.may_be_absent,
            is_all_but: self.is_all_but && other.is_all_but,
            named: match (self.is_all_but, other.is_all_but) {
                (true, true) => &self.named | &other.named,
                (true, false) => &other.named - &self.named,
                (false, true) => &self.named - &other.named,
                (false, false) => &self.named & &other.named,
            },
        }
    }
}
