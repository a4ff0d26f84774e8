//! An untyped object, in the form that kube's watcher and admission types take.

use std::{borrow::Cow, fmt};

use kube::{api::ObjectMeta, core::DynamicResourceScope};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::{Json, Resource, depth::Levels};

/// An object as plain JSON, without its `managedFields`.
#[derive(Clone, Debug)]
pub struct Untyped {
    /// Only the `resourceVersion`, which is all that the watcher reads.
    meta: ObjectMeta,
    /// The object.
    pub object: Value,
}

impl<'de> Deserialize<'de> for Untyped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Half of a typical object, and as deep as a client likes. An update that leaves it out
        // keeps what the server has.
        let object = Without(&["metadata", "managedFields"]).deserialize(deserializer)?;
        let resource_version = Some(object.text("metadata.resourceVersion").to_owned());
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
                [last] if key == *last => members.next_value::<IgnoredAny>().map(|_| None)?,
                [first, rest @ ..] if key == *first => {
                    Some(members.next_value_seed(Without(rest))?)
                }
                _ => Some(members.next_value_seed(Levels::SAFE)?),
            };
            kept.extend(value.map(|value| (key, value)));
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
        let object = json!({"metadata": {"name": "a", "managedFields": "DEEP"}, "spec": {"managedFields": [1]}});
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
