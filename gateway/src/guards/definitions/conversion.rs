//! Has the host call the gateway for the kinds whose tenants want a conversion webhook.

use std::collections::HashMap;
use std::sync::{MutexGuard, PoisonError};

use kubeveil_controller::Json;
use serde_json::{Value, json};

use super::host_conversion::{Basis, HostConversion, remove_note};
use crate::directory::TenantEntry;
use crate::guards::Provisioner;
use crate::guards::webhooks::Hook;
use crate::host::resources::DEFINITIONS;
use crate::host::{HostError, Outcome};
use crate::model::schema::Definition;
use crate::model::schema::definition::HALTED;
use crate::model::stored::STORED_DOMAIN;

impl Provisioner {
    /// The `spec.conversion` by which the host calls the gateway for one CRD.
    pub(crate) fn relay_for(&self, host_name: &str) -> Value {
        json!({
            "strategy": "Webhook",
            "webhook": {
                "clientConfig": self.registrar.client_config(&Hook::Conversion(host_name.into())),
                "conversionReviewVersions": ["v1"],
            },
        })
    }

    /// Follows a change of strategy that a write could not, and one of our address or our CA.
    pub(crate) async fn keep_conversions(&self, tenant: &TenantEntry) -> Result<(), HostError> {
        let mut outcome = Ok(());
        for definition in tenant.resources().schema.definitions().iter() {
            outcome = outcome.and(self.keep_conversion(definition).await);
        }
        self.checked()
            .retain(|name, _| self.directory.definition(name).is_some());
        outcome
    }

    /// Switches a kind's conversion off. While the host cannot list one kind, it deletes no namespace.
    pub(crate) async fn halt_conversion(&self, host_name: &str) -> Result<(), HostError> {
        let Some(definition) = self
            .directory
            .definition(host_name)
            .filter(|one| one.is_relayed())
        else {
            return Ok(());
        };
        tracing::warn!(
            crd = host_name,
            "halting a conversion, since an object is too large for it"
        );
        let annotations =
            json!({format!("{STORED_DOMAIN}{HALTED}"): json!(definition.summary).to_string()});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.client
            .api(&DEFINITIONS)
            .merge(host_name, &patch)
            .await
            .map(drop)
    }

    async fn keep_conversion(&self, definition: &Definition) -> Result<(), HostError> {
        let name = &definition.host_name;
        let wanted = |definition: &Definition| match definition.conversion {
            None => HostConversion::Plain,
            Some(_) if definition.is_halted => HostConversion::Halted,
            Some(_) => HostConversion::Relayed(self.relay_for(name)),
        };
        let basis = Basis(definition.generation, wanted(definition));
        if self.checked().get(name) == Some(&basis) {
            return Ok(());
        }

        let _one_at_a_time = self.definitions.reading.lock().await;
        // The directory may lag, so the CRD itself says what it wants.
        let change = |crd: &mut Value| {
            let Some(now) = Definition::of(crd) else {
                return false;
            };
            let current = HostConversion::of(crd);
            // A deleted tenant's conversion has been switched off on purpose.
            if crd.is_terminating() && current == HostConversion::Plain {
                return false;
            }
            // Left in place, the note would halt the kind again if the same versions came back.
            let was_halted = !now.is_halted && remove_note(crd, HALTED);
            let wanted = wanted(&now);
            let differs = current != wanted;
            wanted.put_on(crd);
            differs || was_halted
        };
        if self
            .client
            .api(&DEFINITIONS)
            .amend(name, change)
            .await
            .unless_raced()?
            .is_some()
        {
            self.checked().insert(name.clone(), basis);
        }
        Ok(())
    }

    fn checked(&self) -> MutexGuard<'_, HashMap<String, Basis>> {
        self.definitions
            .checked
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
