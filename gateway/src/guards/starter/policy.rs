//! The policies that make up the starting allowance, and whether the tenant has edited the first.

use aws_lc_rs::digest::{SHA256, digest};
use ipnet::IpNet;
use kubeveil_controller::Json;
use kubeveil_program::guards::METADATA_RANGES;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PART_PREFIX;
use super::parts::{EGRESS, INGRESS, Part};
use crate::guards::egress::{Reach, forget_narrowing};
use crate::guards::guard::GuardKind;
use crate::guards::network::{self, STARTER_NAME};
use crate::model::labels::STARTER_NOTE;
use crate::model::tenant::TenantName;

const NAME_BYTES: usize = 6;

/// What the gateway last wrote the starter from.
///
/// The tenant can forge this. So it only decides whether the policy is left alone, and nothing is
/// written from it.
#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(flatten)]
    part: Part,
    blocked: Vec<IpNet>,
}

/// What one tenant's pods may do where none of its policies selects them.
pub(super) struct Allowance {
    pub(super) tenant: TenantName,
    pub(super) blocked: Vec<IpNet>,
    pub(super) reach: Reach,
}

impl Allowance {
    pub(super) fn starter(&self, part: &Part) -> Value {
        self.refitted(
            &GuardKind::NetworkPolicy.object(STARTER_NAME, json!({})),
            part,
        )
    }

    /// The stored starter, for another part.
    pub(super) fn refitted(&self, stored: &Value, part: &Part) -> Value {
        let mut policy = stored.clone();
        policy["spec"] = self.spec(part, &self.blocked);
        forget_narrowing(&mut policy);
        self.reach.narrow(&mut policy);
        let note = Note {
            part: part.clone(),
            blocked: self.blocked.clone(),
        };
        policy["metadata"]["annotations"][STARTER_NOTE] = json!(note).to_string().into();
        policy
    }

    /// The policy for a further part.
    pub(super) fn part(&self, part: &Part) -> Value {
        let mut content = json!({"spec": self.spec(part, &self.blocked)});
        self.reach.narrow(&mut content);
        content.remove("metadata");
        let hash = digest(&SHA256, content.to_string().as_bytes());
        let hash: String = hash.as_ref()[..NAME_BYTES]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        GuardKind::NetworkPolicy.object(&format!("{PART_PREFIX}{hash}"), content)
    }

    /// The part that the stored starter is for, unless the tenant has edited it.
    pub(super) fn unedited_part(&self, stored: &Value) -> Option<Part> {
        let mut written = stored.clone();
        Reach::unlimited(&self.tenant).narrow(&mut written);
        let is_from = |part: &Part, blocked: &[IpNet]| written["spec"] == self.spec(part, blocked);

        // Release 0.1 wrote no note.
        if stored.annotation(STARTER_NOTE).is_empty() {
            let whole = Part::whole();
            let is_unedited = is_from(&whole, &self.blocked) || is_from(&whole, &METADATA_RANGES);
            return is_unedited.then_some(whole);
        }
        let note: Note = serde_json::from_str(stored.annotation(STARTER_NOTE)).ok()?;
        is_from(&note.part, &note.blocked).then_some(note.part)
    }

    fn spec(&self, part: &Part, blocked: &[IpNet]) -> Value {
        let mut spec = network::starter(&self.tenant, blocked);
        spec["podSelector"] = part.pod_selector.clone();
        spec["policyTypes"] = json!(part.policy_types);
        // Some network plugins apply rules whose direction the policy does not name.
        for (direction, rules) in [(INGRESS, "ingress"), (EGRESS, "egress")] {
            if !part.policy_types.iter().any(|named| named == direction) {
                spec.remove(rules);
            }
        }
        spec
    }
}
