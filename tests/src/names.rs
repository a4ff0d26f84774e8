//! The names of objects, in the short form that tests compare.

use crate::Value;

/// The objects of a list or Table in their order, each as `NAMESPACE/NAME` or `NAME`.
pub fn names(list: &Value) -> Vec<String> {
    let items = list["items"].as_array().into_iter().flatten();
    let rows = list["rows"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|row| &row["object"]);
    items.chain(rows).map(name).collect()
}

pub(crate) fn name(object: &Value) -> String {
    let parts = ["namespace", "name"]
        .into_iter()
        .filter_map(|key| object["metadata"][key].as_str());
    parts.collect::<Vec<_>>().join("/")
}
