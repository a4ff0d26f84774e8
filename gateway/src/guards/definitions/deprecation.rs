//! The host's warning for a deprecated version recommends the highest one, which may be our hidden one.
//! So while a CRD has that, we spell out what the host would have said without it.

use kube::core::Version;
use kubeveil_controller::Json;
use serde_json::Value;

use crate::model::schema::definition::VERSIONS;

const WARNING: &str = "deprecationWarning";
/// The host refuses a longer one.
const MAX_WARNING_BYTES: usize = 256;

/// For a CRD in the host's names, before it gets the hidden version.
pub(super) fn spell_out(crd: &mut Value) {
    let group = crd.text("spec.group").to_owned();
    let kind = crd.text("spec.names.kind").to_owned();
    let rank = |name: &str| Version::parse(name).priority();
    let best = crd
        .items(VERSIONS)
        .iter()
        .filter(|version| version["served"] == true && version["deprecated"] != true)
        .map(|version| version.text("name").to_owned())
        .max_by_key(|name| rank(name));

    for version in crd.items_mut(VERSIONS) {
        let name = version.text("name");
        let mut warning = format!("{group}/{name} {kind} is deprecated");
        if let Some(best) = best.as_ref().filter(|best| rank(best) > rank(name)) {
            warning += &format!("; use {group}/{best} {kind}");
        }
        let is_wanted = version["deprecated"] == true && !version.has(WARNING);
        if is_wanted && !group.is_empty() && warning.len() <= MAX_WARNING_BYTES {
            version.set(WARNING, warning);
        }
    }
}

/// Ours start with the host's name for the group.
pub(super) fn take_back(crd: &mut Value) {
    let start = format!("{}/", crd.text("spec.group"));
    for version in crd.items_mut(VERSIONS) {
        if version.text(WARNING).starts_with(&start) {
            version.remove(WARNING);
        }
    }
}
