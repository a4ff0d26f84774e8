//! Objects that are nested too deep to parse, which Kubernetes stores all the same.
//!
//! They are read without their deepest parts, so that they hold up no list or watch, and are never
//! written.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The most levels of an object that may be written.
pub(crate) const LIMIT: usize = 120;

/// Reads a value down to this many levels, and puts null below.
#[derive(Clone, Copy)]
pub(crate) struct Levels(usize);

impl Levels {
    /// serde_json stops at 128. An item of a list is two levels down, and must still be past
    /// [`LIMIT`] when it is cut.
    pub(crate) const SAFE: Self = Self(LIMIT + 3);
}

pub(crate) fn parse(text: &str) -> serde_json::Result<Value> {
    Levels::SAFE.deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// Whether `value` has more than this many levels of arrays and objects.
pub(crate) fn exceeds(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| exceeds(item, levels - 1)),
        Value::Object(members) => {
            levels == 0 || members.values().any(|member| exceeds(member, levels - 1))
        }
        _ => false,
    }
}

impl<'de> DeserializeSeed<'de> for Levels {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self.0 {
            0 => deserializer
                .deserialize_ignored_any(IgnoredAny)
                .map(|_| Value::Null),
            levels => deserializer.deserialize_any(Self(levels - 1)),
        }
    }
}

impl<'de> Visitor<'de> for Levels {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = members.next_key()? {
            kept.insert(key, members.next_value_seed(self)?);
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_either_whole_or_too_deep_to_write() {
        for levels in (LIMIT - 2..LIMIT + 12).chain([10_000]) {
            let item = "[".repeat(levels) + r#"1,-1,0.5,"a",true,null"# + &"]".repeat(levels);
            let read = parse(&format!(r#"{{"items":[{item}]}}"#)).unwrap()["items"][0].take();
            assert_eq!(exceeds(&read, LIMIT), levels > LIMIT, "{levels}");
            assert!(
                levels > LIMIT || read == serde_json::from_str::<Value>(&item).unwrap(),
                "{levels}"
            );
        }
    }
}
