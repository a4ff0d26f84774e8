//! A kind that a program which embeds the syncer brings along.

use std::{fmt, sync::Arc};

use kubeveil_controller::{Json, Key, Resource};

use serde_json::Value;

use super::{definition::Definition, status};
use crate::{
    BoxError, Error, Names,
    context::Context,
    engine::{Copier, SyncError, SyncedKind, body_of},
    kinds::{ManagedObjects, ModuleParts},
};

type Translate = dyn Fn(&Names, Value) -> Result<Value, BoxError> + Send + Sync;

/// A namespaced custom resource that goes to the host through a function of yours, for
/// [`Builder::kind`](crate::Builder::kind).
///
/// The syncer copies the host's CRD in, names and marks each copy, keeps it in step, and brings its
/// status back.
#[derive(Clone)]
pub struct CustomKind {
    crd: String,
    version: String,
    translate: Arc<Translate>,
}

impl CustomKind {
    /// For one version of the host's CRD of this name, such as `backups.example.com`.
    ///
    /// `translate` gets a virtual object, and returns it as the host should have it. Its metadata
    /// and status are ignored. It must map each name of another object with [`Names`]: nothing else
    /// keeps a tenant from naming the host's. An error holds the object back, and shows on it as an
    /// Event.
    pub fn new(
        crd: impl Into<String>,
        version: impl Into<String>,
        translate: impl Fn(&Names, Value) -> Result<Value, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            crd: crd.into(),
            version: version.into(),
            translate: Arc::new(translate),
        }
    }

    pub(crate) fn module(&self) -> String {
        self.crd.clone()
    }
}

impl fmt::Debug for CustomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomKind")
            .field("crd", &self.crd)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

pub(crate) async fn embedded(
    context: &Arc<Context>,
    kind: &CustomKind,
) -> Result<ModuleParts, Error> {
    let definition = Definition::read(context, &kind.crd, Some(&kind.version)).await?;
    let resource = definition.resource.clone();
    if !resource.namespaced {
        return Err(Error::failed(
            format!("sync {}", kind.crd),
            "it is cluster-scoped",
        ));
    }

    let keeper = definition.install(context).await?;
    let manages = vec![ManagedObjects::Copies(resource.clone())];
    let embedded = Embedded {
        names: context.names.clone(),
        resource,
        translate: kind.translate.clone(),
    };
    let tasks = vec![keeper, Copier::task(context, |_| embedded)];
    Ok(ModuleParts { tasks, manages })
}

struct Embedded {
    names: Names,
    resource: Resource,
    translate: Arc<Translate>,
}

impl SyncedKind for Embedded {
    fn resource(&self) -> Resource {
        self.resource.clone()
    }

    fn translate(&self, original: &Value) -> Result<Value, SyncError> {
        let translated = (self.translate)(&self.names, original.clone());
        translated
            .map(|object| body_of(&object))
            .map_err(SyncError::Translation)
    }

    fn decorate(&self, original: &Value, copy: &mut Value) -> Result<(), SyncError> {
        status::note_generation(original, copy);
        Ok(())
    }

    fn copy_back(&self, copy: &Value, original: &mut Value) {
        original.set(
            "status",
            status::translate(&self.names, copy, &[Key::of(original)]),
        );
    }
}
