//! An untyped object, in the form that kube's watcher and admission types take.

use std::borrow::Cow;
use std::fmt;

use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::depth::Levels;
use crate::{Json, Resource};

/// An object as plain JSON, without its `managedFields`.
#[derive(Clone, Debug)]
pub struct Untyped {
    /// At least the `resourceVersion`, which is all that the watcher reads.
    meta: ObjectMeta,
    /// The object.
    pub object: Value,
}

impl Untyped {
    /// An object that has nothing but its metadata.
    pub(crate) fn of(mut meta: ObjectMeta) -> Self {
        meta.managed_fields = None;
        let object = serde_json::json!({"metadata": meta});
        Self { meta, object }
    }
}

impl<'de> Deserialize<'de> for Untyped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The managedFields are half of a typical object, and as deep as a client likes. An update
        // that leaves them out keeps what the server has.
        let object = Without(&["metadata", "managedFields"]).deserialize(deserializer)?;
        let resource_version = Some(object.resource_version().to_owned());
        Ok(Self {
            meta: ObjectMeta {
                resource_version,
                ..ObjectMeta::default()
            },
            object,
        })
    }
}

/// Reads an object, and skips the member at this path.
struct Without<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Without<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Without<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            let value = match self.0 {
                [last] if key == *last => {
                    members.next_value::<IgnoredAny>()?;
                    continue;
                }
                [first, rest @ ..] if key == *first => members.next_value_seed(Without(rest))?,
                _ => members.next_value_seed(Levels::SAFE)?,
            };
            kept.insert(key, value);
        }
        Ok(kept.into())
    }
}

impl kube::Resource for Untyped {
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

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;
    use serde_json::json;

    use super::*;

    #[test]
    fn managed_fields_of_any_depth_are_left_out() {
        let object = json!({
            "metadata": {"name": "a", "managedFields": "DEEP"},
            "spec": {"managedFields": [1]},
        });
        let deep = "[".repeat(200) + &"]".repeat(200);
        let event = format!(r#"{{"type":"ADDED","object":{object}}}"#).replace(r#""DEEP""#, &deep);
        let WatchEvent::<Untyped>::Added(read) = serde_json::from_str(&event).unwrap() else {
            panic!()
        };
        assert_eq!(
            read.object,
            json!({"metadata": {"name": "a"}, "spec": {"managedFields": [1]}})
        );
    }
}
