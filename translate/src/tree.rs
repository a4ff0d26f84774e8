//! A JSON tree for the few small subtrees that are transformed whole.
//!
//! `serde_json::Value` sorts keys and accepts duplicates, and the feature that keeps the order
//! would change it for every other crate in an embedder's build.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde::ser::{Serialize, Serializer};

use crate::Error;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Tree {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(String),
    Array(Vec<Tree>),
    Object(Vec<(String, Tree)>),
}

impl Tree {
    pub(crate) fn from_json(json: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(json).map_err(Error::json)
    }

    pub(crate) fn to_json(&self) -> Result<Vec<u8>, Error> {
        serde_json::to_vec(self).map_err(Error::json)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Tree> {
        let Tree::Object(members) = self else {
            return None;
        };
        members
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Tree> {
        let Tree::Object(members) = self else {
            return None;
        };
        members
            .iter_mut()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    /// A member's text. Absent and empty are the same to Kubernetes.
    pub(crate) fn text(&self, key: &str) -> &str {
        match self.get(key) {
            Some(Tree::String(text)) => text,
            _ => "",
        }
    }

    pub(crate) fn elements_mut(&mut self, key: &str) -> &mut [Tree] {
        match self.get_mut(key) {
            Some(Tree::Array(elements)) => elements,
            _ => &mut [],
        }
    }

    pub(crate) fn set(&mut self, key: &str, value: Tree) {
        if let Some(existing) = self.get_mut(key) {
            *existing = value;
        } else if let Tree::Object(members) = self {
            members.push((key.to_owned(), value));
        }
    }

    /// Appends to the array under `key`, making it if need be.
    pub(crate) fn push(&mut self, key: &str, element: Tree) {
        match self.get_mut(key) {
            Some(Tree::Array(elements)) => elements.push(element),
            _ => self.set(key, Tree::Array(vec![element])),
        }
    }

    pub(crate) fn remove(&mut self, key: &str) {
        if let Tree::Object(members) = self {
            members.retain(|(name, _)| name != key);
        }
    }
}

impl From<&str> for Tree {
    fn from(text: &str) -> Self {
        Tree::String(text.to_owned())
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Tree::Null => serializer.serialize_unit(),
            Tree::Bool(value) => value.serialize(serializer),
            Tree::Number(value) => value.serialize(serializer),
            Tree::String(value) => value.serialize(serializer),
            Tree::Array(elements) => elements.serialize(serializer),
            Tree::Object(members) => {
                serializer.collect_map(members.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> de::Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(Tree::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(Tree::Number(value.into()))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Tree, E> {
        // Go writes a whole float as an integer, which is how `1.0` fits an integer field.
        if value.fract() == 0.0 && value.abs() < 1e15 {
            return self.visit_i64(value as i64);
        }
        serde_json::Number::from_f64(value)
            .map(Tree::Number)
            .ok_or_else(|| E::custom("not a finite number"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = access.next_element()? {
            elements.push(element);
        }
        Ok(Tree::Array(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let mut members: Vec<(String, Tree)> = Vec::new();
        while let Some(member) = access.next_entry()? {
            members.push(member);
        }
        let mut seen = HashSet::with_capacity(members.len());
        if let Some((key, _)) = members.iter().find(|(key, _)| !seen.insert(key)) {
            return Err(de::Error::custom(format_args!("duplicate field {key:?}")));
        }
        Ok(Tree::Object(members))
    }
}
