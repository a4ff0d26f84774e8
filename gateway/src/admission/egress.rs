//! Narrows a NetworkPolicy as it is written, where the admission policies could only refuse it.

use kubeveil_controller::Json;
use kubeveil_program::admission::{Admitted, Review, put};
use serde_json::Value;

use crate::directory::Directory;
use crate::guards::{NARROWED, Provisioner};
use crate::model::tenant::AdoptionPhase;

const WARNING: &str = "spec.egress was narrowed: it leaves out the private and blocked addresses \
                       that the tenant may not reach";

pub(crate) struct EgressHook {
    pub(crate) directory: Directory,
    pub(crate) provisioner: Provisioner,
}

impl EgressHook {
    pub(super) fn narrow(&self, review: &Review) -> Admitted {
        let mut admitted = Admitted::default();
        let owner = self.directory.owners().of(review.namespace());
        let Some(tenant) = owner.and_then(|name| self.directory.tenant(name.as_str())) else {
            return admitted;
        };
        // A release gives policies back as they were written.
        if tenant.object().adoption_phase(review.namespace()) == Some(AdoptionPhase::Leaving) {
            return admitted;
        }

        let mut policy = review.object().clone();
        if !self.provisioner.reach(&tenant).narrow(&mut policy) {
            return admitted;
        }
        let annotations: Value = policy.entries("metadata.annotations").collect();
        // The change may also have widened the policy again, which leaves no note.
        if annotations.get(NARROWED).is_some() {
            admitted.warnings.push(WARNING.into());
        }
        admitted.patch = vec![
            put("/metadata/annotations", annotations),
            put("/spec/egress", policy.at("spec.egress").clone()),
        ];
        admitted
    }
}
