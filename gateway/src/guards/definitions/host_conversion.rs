//! The three ways in which the host can convert a tenant's kind, and what each does to its CRD.

use kubeveil_controller::Json;
use serde_json::Value;

use super::deprecation;
use crate::model::api_groups::HIDDEN_VERSION;
use crate::model::schema::definition::{STRATEGY, VERSIONS, open_version};
use crate::model::stored::STORED_DOMAIN;

const CONVERSION: &str = "spec.conversion";

/// A CRD's generation, and the conversion that it should have.
#[derive(PartialEq)]
pub(super) struct Basis(pub(super) u64, pub(super) HostConversion);

/// How the host converts the objects of one CRD.
#[derive(PartialEq)]
pub(crate) enum HostConversion {
    /// It only changes their `apiVersion`.
    Plain,
    /// The same, though the versions' shapes differ. The hidden version stays, since the host's
    /// controllers would otherwise write objects through a schema that prunes them.
    Halted,
    /// It calls the gateway, by this `spec.conversion`.
    Relayed(Value),
}

impl HostConversion {
    /// For a CRD as the host has it.
    pub(crate) fn of(crd: &Value) -> Self {
        if crd.at(STRATEGY) == "Webhook" {
            Self::Relayed(crd.at(CONVERSION).clone())
        } else if crd.items(VERSIONS).iter().any(is_hidden) {
            Self::Halted
        } else {
            Self::Plain
        }
    }

    /// Sets a CRD's conversion, and adds or removes the hidden version.
    pub(crate) fn put_on(self, crd: &mut Value) {
        crd.retain(VERSIONS, |version| !is_hidden(version));
        deprecation::take_back(crd);
        if self != Self::Plain {
            deprecation::spell_out(crd);
            let mut hidden = open_version(HIDDEN_VERSION, true, false);
            // An autoscaler uses the highest version too, and objects have their stored shape there.
            let storage = crd
                .items(VERSIONS)
                .iter()
                .find(|version| version["storage"] == true);
            hidden.set(
                "subresources",
                storage.map(|version| version["subresources"].clone()),
            );
            crd.push(VERSIONS, hidden);
        }
        match self {
            Self::Relayed(conversion) => crd.set(CONVERSION, conversion),
            Self::Plain | Self::Halted => crd.set(CONVERSION, Value::Null),
        }
    }
}

/// Says whether the CRD had the annotation for this field.
pub(super) fn remove_note(crd: &mut Value, field: &str) -> bool {
    crd.at_mut("metadata.annotations")
        .and_then(Value::as_object_mut)
        .and_then(|annotations| annotations.remove(&format!("{STORED_DOMAIN}{field}")))
        .is_some()
}

fn is_hidden(version: &Value) -> bool {
    version["name"] == HIDDEN_VERSION
}
