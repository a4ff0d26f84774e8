//! The changes that concern tenants, and of which no watch of the host tells.

use crate::directory::{Directory, Queue};
use crate::model::api_groups::owner_of_definition;
use crate::model::config::InForce;
use crate::pki::Published;

/// Runs for ever. The host verifies the gateway by the CAs in each CRD with a conversion webhook.
pub(crate) async fn follow_issuer(mut published: Published, directory: Directory, queue: Queue) {
    while published.changed().await.is_ok() {
        let relayed = directory
            .all_definitions()
            .into_iter()
            .filter(|one| one.is_relayed());
        for tenant in relayed.filter_map(|one| owner_of_definition(&one.host_name)) {
            queue.push(tenant);
        }
    }
    std::future::pending().await
}

/// Runs for ever. What is shared with some tenants alone changes their roles, and no other.
pub(crate) async fn follow_config(mut config: InForce, directory: Directory, queue: Queue) {
    let mut sharing = config.borrow_and_update().sharing();
    while config.changed().await.is_ok() {
        let now = config.borrow_and_update().sharing();
        if std::mem::replace(&mut sharing, now) != sharing {
            for tenant in directory.tenant_names() {
                queue.push(tenant);
            }
        }
    }
    std::future::pending().await
}
