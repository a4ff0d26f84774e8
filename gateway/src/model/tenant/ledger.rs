//! `status.quota` of a Tenant: what was counted last, and what has been admitted since.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use super::Quantities;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub(crate) used: Quantities,
    pub(crate) reserved: Vec<Reservation>,
    /// How many counts have changed the ledger. A count that started before the latest one
    /// may miss objects that the latest one saw.
    pub(crate) counts: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reservation {
    /// The object's, or `block-NUMBER` for room that a replica has set aside for objects to come.
    pub(crate) uid: String,
    /// The resourceVersion that an update builds on. Empty for a new object.
    #[serde(default)]
    pub(crate) after: String,
    pub(crate) amounts: Quantities,
    pub(crate) since: Time,
    /// The object is known to have been stored, so a count that does not find it shows that it is
    /// gone.
    #[serde(default)]
    pub(crate) stored: bool,
}
