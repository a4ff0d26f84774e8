//! Objects as compressed JSON text.
//!
//! The objects of one collection are much alike, and the pods of one Deployment nearly the same. So
//! each is compressed against a model, which is the text of an earlier object.

use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use serde::Deserialize;
use serde_json::Value;

use crate::Json;

/// Compressing an object reads all of its model, so a model is cut to this length.
const MODEL_LENGTH: usize = 12 * 1024;
/// A model lives as long as any object that needs it. This bounds what all of them take.
const MOST_MODELS: usize = 64;
/// An object fits its model if it shrinks to this part of its length.
const GOOD_RATIO: usize = 5;
/// Every so many objects that fit poorly, one becomes the model. A small collection never has one.
const POOR_FITS_PER_MODEL: u32 = 16;

/// One state of an object.
#[derive(Clone)]
pub(super) struct Packed {
    compressed: Arc<[u8]>,
    model: Arc<[u8]>,
    length: usize,
    version: u64,
}

/// Packs the objects of one collection.
#[derive(Default)]
pub(super) struct Packer {
    model: Arc<[u8]>,
    earlier_models: Vec<Arc<[u8]>>,
    poor_fits: u32,
}

impl Packer {
    pub(super) fn pack(&mut self, object: &Value) -> Packed {
        let mut text = Vec::with_capacity(MODEL_LENGTH);
        serde_json::to_writer(&mut text, object).expect("a Value can be written to memory");
        let packed = Packed {
            compressed: compress_with_dict(&text, &self.model).into(),
            model: self.model.clone(),
            length: text.len(),
            version: object.version(),
        };
        if packed.compressed.len() > text.len() / GOOD_RATIO {
            self.note_poor_fit(&text);
        }
        packed
    }

    fn note_poor_fit(&mut self, text: &[u8]) {
        self.poor_fits += 1;
        if self.poor_fits < POOR_FITS_PER_MODEL {
            return;
        }
        self.poor_fits = 0;
        self.earlier_models
            .retain(|model| Arc::strong_count(model) > 1);
        if self.earlier_models.len() < MOST_MODELS {
            let model = text[..text.len().min(MODEL_LENGTH)].into();
            self.earlier_models
                .push(std::mem::replace(&mut self.model, model));
        }
    }
}

impl Packed {
    pub(super) fn parse(&self) -> Option<Value> {
        serde_json::from_str(&self.text()?).ok()
    }

    /// The object with nothing but its metadata, for which no other part is built.
    pub(super) fn parse_metadata(&self) -> Option<Value> {
        #[derive(Deserialize)]
        struct Partial {
            metadata: Value,
        }
        let Partial { metadata } = serde_json::from_str(&self.text()?).ok()?;
        Some(Value::from_iter([("metadata", metadata)]))
    }

    fn text(&self) -> Option<String> {
        let text = decompress_with_dict(&self.compressed, self.length, &self.model).ok()?;
        String::from_utf8(text).ok()
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        // Zero stands for a version that is no number, and so proves nothing.
        self.version == other.version && (self.version != 0 || self.text() == other.text())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The objects of one family differ only in their names. Families have nothing in common.
    fn object(family: u64, name: usize) -> Value {
        let next = |word: &u64| Some(word.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29));
        let words = std::iter::successors(Some(family + 1), next).take(100);
        json!({"metadata": {"name": name.to_string()}, "spec": Vec::from_iter(words)})
    }

    #[test]
    fn objects_shrink_against_their_like_and_outlive_their_models_turn() {
        let mut packer = Packer::default();
        let objects = Vec::from_iter((0..120).map(|name| object(name as u64 / 40, name)));
        let packed = Vec::from_iter(objects.iter().map(|object| packer.pack(object)));

        for (packed, object) in packed.iter().zip(&objects) {
            assert_eq!(packed.parse().as_ref(), Some(object));
            assert_eq!(
                packed.parse_metadata(),
                Some(json!({"metadata": object["metadata"]}))
            );
        }
        for last_of_family in [&packed[39], &packed[79], &packed[119]] {
            assert!(last_of_family.compressed.len() < last_of_family.length / 10);
        }
        assert!(packed[0] == packer.pack(&objects[0]) && packed[0] != packed[1]);
    }

    #[test]
    fn models_are_bounded_and_go_with_their_last_object() {
        let mut packer = Packer::default();
        let packed = Vec::from_iter((0..1200).map(|family| packer.pack(&object(family, 0))));
        assert_eq!(packer.earlier_models.len(), MOST_MODELS);

        drop(packed);
        for family in 2000..2016 {
            packer.pack(&object(family, 0));
        }
        assert!(packer.earlier_models.len() <= 2);
    }
}
