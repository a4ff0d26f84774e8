//! Reads objects from a file, in the forms that `kubectl apply -f` takes.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use kubeveil_controller::Json;
use serde_json::Value;

const MOST_BYTES: u64 = 16 << 20;

pub(super) fn read(path: &Path) -> Result<Vec<Value>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is larger than {} MiB",
        MOST_BYTES >> 20
    );
    parse(&bytes)
}

fn parse(bytes: &[u8]) -> Result<Vec<Value>> {
    let text = kubeveil_certs::decode_text(bytes)?;
    let mut objects = Vec::new();
    for document in documents(&text)? {
        if !document.is_null() {
            objects.extend(objects_in(document));
        }
    }

    ensure!(!objects.is_empty(), "it holds no object");
    for (number, object) in (1..).zip(&objects) {
        for key in ["apiVersion", "kind"] {
            ensure!(!object.text(key).is_empty(), "object {number} has no {key}");
        }
        ensure!(
            object["metadata"].is_object(),
            "object {number} has no metadata"
        );
    }
    Ok(objects)
}

/// The items of a list, or else the document itself.
fn objects_in(document: Value) -> Vec<Value> {
    let item_kind = document.text("kind").strip_suffix("List");
    let Some(item_kind) = item_kind.filter(|_| document["items"].is_array()) else {
        return vec![document];
    };

    let mut items = document.items("items").to_vec();
    for item in &mut items {
        // The items of a typed list, as the API server sends it, have no kind of their own.
        if item.is_object() && !item.has("kind") {
            item.set("kind", item_kind);
            item.set("apiVersion", document.text("apiVersion"));
        }
    }
    items
}

fn documents(text: &str) -> Result<Vec<Value>> {
    if let Ok(documents) = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect()
    {
        return Ok(documents);
    }
    // Kubernetes reads YAML 1.1, in which a file mode such as 0644 is octal. A snippet could show a
    // Secret.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";

    #[test]
    fn every_form_of_a_file_gives_the_same_objects() {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
        let untyped = json!({"metadata": {"name": "a"}});
        for text in [
            format!("---\n{POD}---\n# nothing\n---\n{POD}---\n"),
            format!("\u{feff}{POD}\n---\n{POD}").replace('\n', "\r\n"),
            format!("\u{feff}{pod:#}\n{pod}").replace("  ", "\t"),
            json!({"apiVersion": "v1", "kind": "List", "items": [pod, pod]}).to_string(),
            json!({"apiVersion": "v1", "kind": "PodList", "items": [pod, untyped]}).to_string(),
        ] {
            assert_eq!(
                parse(text.as_bytes()).unwrap(),
                [pod.clone(), pod.clone()],
                "{text}"
            );
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_the_cause() {
        for (text, cause) in [
            (String::new(), "no object"),
            ("hello".into(), "object 1 has no apiVersion"),
            (
                format!("{POD}---\napiVersion: v1\n"),
                "object 2 has no kind",
            ),
            (
                POD.replace("  ", "\u{a0}\u{a0}"),
                "object 1 has no metadata",
            ),
            (format!("{POD}  name: b\n"), "line 5"),
        ] {
            let message = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
        let utf16: Vec<_> = format!("\u{feff}{POD}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert!(parse(&utf16).unwrap_err().to_string().contains("UTF-8"));
    }
}
