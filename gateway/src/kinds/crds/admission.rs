//! Whether there is room for a CRD, its group is free, and the host could reach its conversion.

use kubeveil_controller::Json;
use serde_json::Value;

use crate::kinds::contract::{Admission, Context, StoredRefusal};
use crate::kinds::relayed::require_relay;
use crate::model::api_groups::owner_of_group;
use crate::model::schema::definition::{STRATEGY, Summary, VERSIONS};
use crate::model::stored::stored_field;

pub(super) async fn admit(context: &Context, crd: &Value) -> Result<Admission, StoredRefusal> {
    let Context {
        tenant,
        provisioner,
        ..
    } = context;
    let mut admission = Admission::default();
    if let Some(Summary { bytes, .. }) = stored_field(crd, VERSIONS) {
        let reservation = provisioner.reserve_definition(tenant, crd.name(), bytes);
        admission._reservation = Some(Box::new(reservation.map_err(StoredRefusal::Forbidden)?));
    }

    let group = owner_of_group(crd.text("spec.group")).map(|(_, group)| group);
    if let Some(group) = group.filter(|group| !context.schema.is_own_group(group)) {
        if let Some(user) = provisioner.user_of_shared_group(tenant, group).await? {
            return Err(StoredRefusal::Forbidden(format!(
                "the host shares the API group {group}, and {user}; a CRD of your own would hide the host's"
            )));
        }
        admission.warnings.push(format!(
            "the API group {group} is now this tenant's own: the host's kinds of that group are no \
             longer shown, and its controllers will not see your objects"
        ));
    }

    let was_relayed = context
        .directory
        .definition(crd.name())
        .is_some_and(|old| old.is_relayed());
    let wants_relay =
        stored_field::<String>(crd, STRATEGY).is_some_and(|strategy| strategy == "Webhook");
    if wants_relay && !was_relayed {
        require_relay(context).await?;
    }
    Ok(admission)
}
