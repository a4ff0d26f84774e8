//! What the first start does after a pause, a clone or a takeover, before anything is synced.
//!
//! The objects then say that they have what the host does not: a node, a volume, an address. Each
//! step can be repeated, and the mark that asks for it goes last.

mod clone;
mod rewriter;
mod vcluster;

use std::sync::Arc;

use kubeveil_controller::{Json, Key};
use serde_json::{Value, json};

use self::rewriter::Rewriter;
use crate::{
    Error, Names,
    context::Context,
    error::Doing,
    kinds::imports::Import,
    preflight::pairing::Absent,
    resources::{PODS, SECRETS, paths},
    store::{Note, Store},
    switches::Switches,
};

/// The values of [`Note::Arrival`].
pub(crate) const CLONE: &str = "clone";
pub(crate) const VCLUSTER: &str = "vcluster";

/// An empty host Secret, which says that the host's pods were removed on purpose.
pub(crate) fn pause_mark(names: &Names) -> Key {
    names.on_host(format!("{}-paused", names.cluster))
}

/// What the host lacks for a known reason.
pub(crate) async fn absent(
    context: &Context,
    store: &Store,
    on: &Switches,
) -> Result<Absent, Error> {
    if store.read(Note::Arrival).await?.as_deref() == Some(CLONE) {
        return Ok(Absent::PodsAndClaims);
    }
    Ok(match read_pause_mark(context, on).await? {
        Some(_) => Absent::Pods,
        None => Absent::Nothing,
    })
}

/// `context` must be one for the module of Services.
pub(crate) async fn settle(
    context: &Arc<Context>,
    store: &Store,
    on: &Switches,
    imports: &[Import],
) -> Result<(), Error> {
    if let Some(arrival) = store.read(Note::Arrival).await? {
        let rewriter = Rewriter::new(context, store)?;
        match &*arrival {
            CLONE => clone::settle(context, &rewriter, on).await?,
            VCLUSTER => vcluster::settle(context, &rewriter, imports).await?,
            other => {
                let action = format!("read {}", store.place(Note::Arrival).display());
                return Err(Error::failed(
                    action,
                    format!("{other:?} means nothing here"),
                ));
            }
        }
        store.write(Note::Arrival, None).await?;
    }

    if let Some(mark) = read_pause_mark(context, on).await? {
        Rewriter::new(context, store)?
            .uncopied(&PODS, on, unplace)
            .await?;
        let removed = context.host.api(&SECRETS).delete(&mark, None).await;
        removed.doing(format!("delete the host Secret {}", mark.name()))?;
    }
    Ok(())
}

async fn read_pause_mark(context: &Context, on: &Switches) -> Result<Option<Value>, Error> {
    if !on.syncs(&PODS) {
        return Ok(None);
    }
    let key = pause_mark(&context.names);
    let found = context.host.api(&SECRETS).get(&key).await;
    found.doing(format!("read the host Secret {key}"))
}

/// Makes a pod as it was before it ran, so that it gets a new copy. It keeps its UID, so no Job
/// counts it as failed, and a pod with no controller comes back too.
fn unplace(pod: &mut Value) {
    if pod.is_terminating() || matches!(pod.text(paths::PHASE), "Succeeded" | "Failed") {
        return;
    }
    // A Binding is not recorded among the managed fields.
    let mut managers = pod.items("metadata.managedFields").iter();
    if !managers.any(|manager| manager.has("fieldsV1.f:spec.f:nodeName")) {
        pod.remove(paths::NODE_NAME);
    }
    pod["status"] = json!({"phase": "Pending", "qosClass": pod.at("status.qosClass")});
}
