//! What several kinds use.

mod links;
mod mount_check;
mod pod_references;
mod reference_fields;
mod selectors;
mod storage_names;

use std::sync::Arc;

use kubeveil_controller::{Key, Resource};

pub(super) use self::{
    links::{follow_links, link_to, links},
    mount_check::MountCheck,
    pod_references::{POD_REFERENCES, pod_links},
    reference_fields::{Fields, ReferenceTable, References, TYPED},
    selectors::matches,
    storage_names::StorageNames,
};
use crate::{
    context::Context,
    engine::{self, MirrorController, Task},
};

/// Shows the host's classes in the virtual cluster, and undoes any change to them there.
pub(super) fn mirror_classes(context: &Arc<Context>, resource: &Resource) -> Task {
    let classes = context.host.cache(resource, context.host_scope(resource));
    MirrorController::start(context, resource, |queue| {
        engine::queue_changes(&classes, queue);
        move |key: &Key| classes.get(key)
    })
}

/// Reports each change to the host's claims or volumes, since it outdates all copies of the data
/// folder.
pub(super) fn report_storage_changes(context: &Context, resource: &Resource) {
    let changed = context.storage_changed.clone();
    context
        .copies(resource)
        .on_change(move |_| changed.notify_one());
}
