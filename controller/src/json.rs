//! Paths and accessors for objects that are plain JSON.

use serde_json::Value;

/// Reads and edits JSON as Kubernetes understands it: absent, null and empty are the same.
///
/// A path is a list of keys with dots between them.
pub trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;

    /// The value at `path`, if there is one. Unlike indexing, this adds nothing.
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;

    /// Removes and returns the value at `path`.
    fn remove(&mut self, path: &str) -> Option<Value>;

    /// Puts a value at `path`, with the objects that lead to it. Null and empty collections remove
    /// it.
    fn set(&mut self, path: &str, value: impl Into<Value>);

    /// Appends to the array at `path`, making it if need be.
    fn push(&mut self, path: &str, item: Value) {
        match self.at_mut(path) {
            Some(Value::Array(items)) => items.push(item),
            _ => self.set(path, vec![item]),
        }
    }

    /// Drops the elements of the array at `path` that are not to be kept, and the array if none is.
    fn retain(&mut self, path: &str, keep: impl FnMut(&Value) -> bool) {
        if let Some(Value::Array(mut items)) = self.remove(path) {
            items.retain(keep);
            self.set(path, items);
        }
    }

    /// Whether there is a value at `path`.
    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The string at `path`, or an empty one.
    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// The elements of the array at `path`.
    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// The elements of the array at `path`, to change them.
    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        self.at_mut(path)
            .and_then(Value::as_array_mut)
            .map_or(&mut [], Vec::as_mut_slice)
    }

    /// The entries of the map of strings at `path`, such as labels.
    fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &str)> {
        let members = self.at(path).as_object().into_iter().flatten();
        members.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    /// One of the object's labels, or an empty string.
    fn label(&self, key: &str) -> &str {
        self.at("metadata.labels")[key].as_str().unwrap_or_default()
    }

    /// One of the object's annotations, or an empty string.
    fn annotation(&self, key: &str) -> &str {
        self.at("metadata.annotations")[key]
            .as_str()
            .unwrap_or_default()
    }

    /// The object's name, or an empty string.
    fn name(&self) -> &str {
        self.text("metadata.name")
    }

    /// The object's namespace, or an empty string.
    fn namespace(&self) -> &str {
        self.text("metadata.namespace")
    }

    /// The object's UID, or an empty string.
    fn uid(&self) -> &str {
        self.text("metadata.uid")
    }

    /// The object's resourceVersion, or an empty string.
    fn resource_version(&self) -> &str {
        self.text("metadata.resourceVersion")
    }

    /// The resourceVersion as a number, or zero where it is none. Use it to save work, and never to
    /// decide a write.
    fn version(&self) -> u64 {
        self.resource_version().parse().unwrap_or(0)
    }

    /// Whether the object's deletion has begun.
    fn is_terminating(&self) -> bool {
        self.has("metadata.deletionTimestamp")
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.')
            .try_fold(self, |value, key| value.get_mut(key))
            .filter(|value| !value.is_null())
    }

    fn remove(&mut self, path: &str) -> Option<Value> {
        match path.rsplit_once('.') {
            Some((parent, key)) => self.at_mut(parent)?.remove(key),
            None => self.as_object_mut()?.remove(path),
        }
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(path)),
            Value::Array(items) if items.is_empty() => drop(self.remove(path)),
            Value::Object(members) if members.is_empty() => drop(self.remove(path)),
            value => {
                let mut place = self;
                for key in path.split('.') {
                    // Indexing turns null into an object, and panics on any other value.
                    if !place.is_object() {
                        *place = Value::Null;
                    }
                    place = &mut place[key];
                }
                *place = value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn edits_leave_nothing_that_the_api_server_would_drop() {
        let mut object = json!({"spec": {"ports": [1], "other": 3}});
        object.set("status.phase", Value::Null);
        object.retain("spec.ports", |_| false);
        object.retain("spec.absent", |_| true);
        assert!(object.items_mut("spec.missing.list").is_empty());
        assert_eq!(object, json!({"spec": {"other": 3}}));

        object.push("spec.other.list", json!(1));
        object.push("spec.other.list", json!(2));
        assert_eq!(object, json!({"spec": {"other": {"list": [1, 2]}}}));
    }
}
