//! Reads objects from a file, in the forms that `kubectl apply -f` takes.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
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
    for mut document in documents(&text)?
        .into_iter()
        .filter(|document| !document.is_null())
    {
        let item_kind = document.text("kind").strip_suffix("List").map(String::from);
        match item_kind.filter(|_| document["items"].is_array()) {
            // The items of a typed list, as the API server sends it, have no kind of their own.
            Some(kind) => {
                objects.extend(document.items("items").iter().cloned().map(|mut item| {
                    if item.is_object() && !item.has("kind") {
                        item.set("kind", &*kind);
                        item.set("apiVersion", document.text("apiVersion"));
                    }
                    item
                }))
            }
            None => objects.push(document.take()),
        }
    }
    ensure!(!objects.is_empty(), "it holds no object");
    for (index, object) in objects.iter().enumerate() {
        let lacking = ["apiVersion", "kind"]
            .into_iter()
            .find(|key| object.text(key).is_empty());
        if let Some(key) = lacking.or((!object["metadata"].is_object()).then_some("metadata")) {
            bail!("object {} has no {key}", index + 1);
        }
    }
    Ok(objects)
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
        for text in [
            format!("---\n{POD}---\n# nothing\n---\n{POD}---\n"),
            format!("\u{feff}{POD}\n---\n{POD}").replace('\n', "\r\n"),
            format!("\u{feff}{pod:#}\n{pod}").replace("  ", "\t"),
            json!({"apiVersion": "v1", "kind": "List", "items": [pod, pod]}).to_string(),
            json!({"apiVersion": "v1", "kind": "PodList", "items": [pod, {"metadata": {"name": "a"}}]})
                .to_string(),
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), [pod.clone(), pod.clone()], "{text}");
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
