//! ServiceAccounts, for a cloud's workload identity. Only the name, labels and annotations matter
//! there.

use kubeveil_controller::{Json, Resource};
use serde_json::{Value, json};

use super::{Behaviour, BuiltInKind, ManagedObjects};
use crate::{
    engine::{Copier, SyncError, SyncedKind},
    resources::SERVICE_ACCOUNTS,
};

pub(super) static KIND: BuiltInKind = BuiltInKind {
    name: "serviceaccounts",
    is_on_by_default: false,
    manages: &[ManagedObjects::Copies(SERVICE_ACCOUNTS)],
    tasks: |context| vec![Copier::task(context, |_| ServiceAccounts)],
    behaviour: Behaviour::PLAIN,
};

struct ServiceAccounts;

impl SyncedKind for ServiceAccounts {
    fn resource(&self) -> Resource {
        SERVICE_ACCOUNTS
    }

    fn translate(&self, _original: &Value) -> Result<Value, SyncError> {
        Ok(json!({"automountServiceAccountToken": false}))
    }

    /// Some hosts add pull secrets to every account, and those stay.
    fn merge(&self, _original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        copy.set("automountServiceAccountToken", false);
        Ok(())
    }
}
