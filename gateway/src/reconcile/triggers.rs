//! The changes that concern tenants, and of which no watch of the host tells.

use crate::directory::{Directory, Queue};

use crate::model::config::InForce;
use crate::pki::Published;

/// Runs for ever. The host verifies the gateway by the CAs that stand beside each relayed webhook.
pub(crate) async fn follow_issuer(mut published: Published, directory: Directory, queue: Queue) {
    while published.changed().await.is_ok() {
        for tenant in directory.tenant_names() {
            if directory.has_webhooks(&tenant)
                || directory
                    .definitions_of(&tenant)
                    .iter()
                    .any(|one| one.is_relayed())
            {
                queue.push(tenant);
            }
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
