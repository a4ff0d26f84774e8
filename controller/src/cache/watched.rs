//! An untyped object, in the form that kube-runtime's watcher takes.

use std::borrow::Cow;

use kube::{api::ObjectMeta, core::DynamicResourceScope};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Json, Resource};

#[derive(Clone, Debug)]
pub(super) struct Watched {
    /// Only the `resourceVersion`, which is all that the watcher reads.
    meta: ObjectMeta,
    pub(super) object: Value,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        // Half of a typical object. An update that leaves it out keeps what the server has.
        object.remove("metadata.managedFields");
        let resource_version = Some(object.text("metadata.resourceVersion").to_owned());
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl kube::Resource for Watched {
    type DynamicType = Resource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &Resource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.kind)
    }

    fn group(resource: &Resource) -> Cow<'_, str> {
        resource.group_version().0.into()
    }

    fn version(resource: &Resource) -> Cow<'_, str> {
        resource.group_version().1.into()
    }

    fn plural(resource: &Resource) -> Cow<'_, str> {
        Cow::Borrowed(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
