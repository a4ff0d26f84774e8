//! Other ways through the same documents. The rewriters edit `metadata.namespace` and nothing else.

use kubeveil_benches::workload::TENANT;
use sonic_rs::{JsonValueMutTrait, JsonValueTrait};

/// The keys from a document's root to each namespace, where `*` is each element of an array.
pub(crate) type Shape = &'static [&'static str];

pub(crate) const POD: Shape = &["metadata", "namespace"];
pub(crate) const LIST: Shape = &["items", "*", "metadata", "namespace"];
pub(crate) const TABLE: Shape = &["rows", "*", "object", "metadata", "namespace"];
pub(crate) const EVENT: Shape = &["object", "metadata", "namespace"];

type Rewriter = fn(&[u8], Shape) -> Vec<u8>;

pub(crate) const REWRITERS: [(&str, Rewriter); 2] = [
    ("sonic-rs-rewrite", sonic_rewrite),
    ("serde_json-rewrite", serde_rewrite),
];

/// sonic-rs validates the value that it returns, and is unchecked only on the way there.
pub(crate) fn before_a_zero(document: &[u8]) -> Vec<u8> {
    [b"[", document, b",0]"].concat()
}

/// Finds the document's end with no validation and no edit, which is the least that a patcher must
/// do.
#[allow(unsafe_code)]
pub(crate) fn sonic_skip(document_before_a_zero: &[u8]) {
    // SAFETY: the document is valid JSON in UTF-8, as the API server wrote it.
    let zero = unsafe { sonic_rs::get_unchecked(document_before_a_zero, [1]) };
    assert_eq!(zero.unwrap().as_raw_str(), "0");
}

fn sonic_rewrite(document: &[u8], shape: Shape) -> Vec<u8> {
    fn edit(value: &mut sonic_rs::Value, shape: Shape) {
        match shape {
            [] => *value = virtual_name(value.as_str().unwrap()).into(),
            ["*", rest @ ..] => value
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|item| edit(item, rest)),
            [key, rest @ ..] => edit(value.get_mut(key).unwrap(), rest),
        }
    }
    let mut tree = sonic_rs::from_slice(document).unwrap();
    edit(&mut tree, shape);
    let mut output = Vec::with_capacity(document.len());
    sonic_rs::to_writer(&mut output, &tree).unwrap();
    output
}

fn serde_rewrite(document: &[u8], shape: Shape) -> Vec<u8> {
    fn edit(value: &mut serde_json::Value, shape: Shape) {
        match shape {
            [] => *value = virtual_name(value.as_str().unwrap()).into(),
            ["*", rest @ ..] => value
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|item| edit(item, rest)),
            [key, rest @ ..] => edit(&mut value[key], rest),
        }
    }
    let mut tree = serde_json::from_slice(document).unwrap();
    edit(&mut tree, shape);
    let mut output = Vec::with_capacity(document.len());
    serde_json::to_writer(&mut output, &tree).unwrap();
    output
}

fn virtual_name(host: &str) -> &str {
    host.strip_prefix(TENANT)
        .and_then(|rest| rest.strip_prefix("--"))
        .unwrap()
}
