//! A person's request counts as use of the tenant, and wakes one that sleeps.

use std::time::Duration;

use kubeveil_proxy::{Proof, Status};
use kubeveil_translate::{ApiRequest, Verb};
use tokio::time::timeout;

use super::caller::Caller;
use super::services::Services;
use crate::directory::Session;
use crate::model::tenant::{Sleep, SleepPhase};

/// Well within the time that kubectl gives to discovery.
const PATIENCE: Duration = Duration::from_secs(20);

/// Notes a person's request, and returns whether it must [`wake`] the tenant first.
///
/// A watch does not count, since a forgotten client renews it for ever.
pub(super) fn note_use(caller: &Caller, request: &ApiRequest) -> bool {
    if request.verb == Verb::Watch || !is_person(caller) {
        return false;
    }
    caller.tenant.presence.note_use();
    caller.tenant.object().sleep().is_some_and(is_shut)
}

/// For a stream that is no watch.
pub(super) fn open_session(caller: &Caller) -> Option<Session> {
    is_person(caller).then(|| caller.tenant.presence.open_session())
}

/// Returns once the tenant takes pods again, and those that had no controller are back.
pub(super) async fn wake(services: &Services, caller: &Caller) -> Result<(), Status> {
    let name = &caller.tenant.name;
    let mut changes = services.directory.changes(name);
    services.client.ask_to_wake(caller.tenant.object()).await?;
    let opened = async {
        while let Some(tenant) = services.directory.tenant(name.as_str())
            && tenant.object().sleep().is_some_and(is_shut)
            && !tenant.is_terminating()
            && changes.changed().await.is_ok()
        {}
    };
    timeout(PATIENCE, opened).await.map_err(|_| {
        Status::unavailable("the tenant was asleep, and is still waking; try again").retry_after(1)
    })
}

/// Goes by the credential, so it makes no difference whom the caller impersonates.
fn is_person(caller: &Caller) -> bool {
    let ignored = &caller.tenant.spec().sleep.ignored_users;
    matches!(&caller.proof, Proof::Issued { user, .. } if !ignored.contains(user))
}

fn is_shut(sleep: &Sleep) -> bool {
    sleep.phase != SleepPhase::Waking
}
