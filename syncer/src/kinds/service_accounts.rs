//! ServiceAccounts, for a cloud's workload identity. Only the name, labels and annotations matter
//! there.

use kubeveil_controller::{Json, Resource};
use serde_json::{Value, json};

use crate::{
    engine::{Fault, Kind},
    resources::SERVICE_ACCOUNTS,
};

pub(super) struct ServiceAccounts;

impl Kind for ServiceAccounts {
    fn resource(&self) -> Resource {
        SERVICE_ACCOUNTS
    }

    fn translate(&self, _original: &Value) -> Result<Value, Fault> {
        Ok(json!({"automountServiceAccountToken": false}))
    }

    /// Some hosts add pull secrets to every account, and those stay.
    fn merge(&self, _original: &Value, copy: &mut Value) -> Result<(), Fault> {
        copy.set("automountServiceAccountToken", false);
        Ok(())
    }
}
