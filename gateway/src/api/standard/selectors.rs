//! Matches an object against a query's selectors, which the host has found valid.

use kubeveil_controller::Json;
use kubeveil_translate::Query;
use serde_json::Value;

use crate::model::selector::requirements;

pub(super) fn is_selected(object: &Value, query: &Query) -> bool {
    let label = |key: &str| object.at("metadata.labels")[key].as_str();
    let field = |path: &str| Some(object.text(path));
    terms(query.get("labelSelector")).all(|term| holds(term, label))
        && terms(query.get("fieldSelector")).all(|term| holds(term, field))
}

fn terms(selector: Option<&str>) -> impl Iterator<Item = &str> {
    let terms = requirements(selector.unwrap_or_default()).into_iter();
    terms.map(str::trim).filter(|term| !term.is_empty())
}

fn holds<'a>(term: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    let is = |key: &str, value: &str| value_of(key.trim()) == Some(value.trim());
    if let Some((start, set)) = term.split_once('(') {
        let mut words = start.split_whitespace();
        let key = words.next().unwrap_or_default();
        let is_member = set
            .trim_end_matches(')')
            .split(',')
            .any(|value| is(key, value));
        is_member == (words.next() == Some("in"))
    } else if let Some((key, value)) = term.split_once("!=") {
        !is(key, value)
    } else if let Some((key, value)) = term.split_once('=') {
        is(key, value.trim_start_matches('='))
    } else if let Some(key) = term.strip_prefix('!') {
        value_of(key.trim()).is_none()
    } else {
        // This also takes `a>1`, which holds for none of our labels.
        value_of(term).is_some()
    }
}
