//! What the kinds have in common that name a webhook of the tenant's.

use super::contract::{Context, StoredRefusal};

/// A webhook that the host could not even hand to the gateway would hold up the host's controllers.
pub(super) async fn require_relay(context: &Context) -> Result<(), StoredRefusal> {
    let tenant = &context.tenant.name;
    context.provisioner.registrar().probe(tenant).await.map_err(|error| {
        tracing::warn!(tenant = tenant.as_str(), "refusing a tenant's webhook: {error}");
        let why = "the host cannot reach the gateway, which must relay a tenant's webhooks; its operator can \
                   mend that with --webhook-url";
        StoredRefusal::Forbidden(why.into())
    })
}
