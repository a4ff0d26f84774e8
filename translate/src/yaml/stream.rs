//! Converts a list to YAML while it streams past, so that only one item is held at a time.

use bytes::Bytes;

use super::write::{Members, json_to_yaml, write_members, write_value};
use crate::{Error, JsonItems};

/// An item's lines start after its `- `.
const ITEM_INDENT: usize = 2;
/// An item lies within the document and the list.
const ITEM_DEPTH: usize = 2;

/// Converts a JSON document to YAML in parts. A list is written item by item, and anything else at
/// its end.
#[derive(Debug, Default)]
pub struct YamlStream {
    items: JsonItems,
    /// The keys that are written, once the first item has come.
    written: Option<Vec<String>>,
}

impl YamlStream {
    /// Returns the YAML of the items that end in this chunk.
    pub fn feed(&mut self, chunk: Bytes) -> Result<String, Error> {
        let mut items = Vec::new();
        let mut yaml = String::new();
        self.items.feed(chunk, &mut items)?;
        if self.written.is_none()
            && let Some(head) = self.items.head()
        {
            self.written = Some(write_head(&mut yaml, head)?);
        }

        for item in items {
            yaml.push_str("- ");
            let item = serde_json::from_slice(&item).map_err(Error::json)?;
            write_value(&mut yaml, item, ITEM_INDENT, ITEM_DEPTH)?;
        }
        Ok(yaml)
    }

    /// Returns the rest.
    pub fn finish(self) -> Result<String, Error> {
        let envelope = self.items.into_envelope();
        let Some(written) = self.written else {
            return json_to_yaml(&envelope);
        };
        let mut members: Members<'_> = serde_json::from_slice(&envelope).map_err(Error::json)?;
        members.retain(|key, _| !written.contains(key));
        let mut yaml = String::new();
        write_members(&mut yaml, members, 0, 0).map(|()| yaml)
    }
}

/// Writes the members that sort before the items, and then the items' key. Returns all of those
/// keys.
fn write_head(yaml: &mut String, head: &[u8]) -> Result<Vec<String>, Error> {
    // The head stops just after `"items":[`, so two brackets make it a document.
    let closed = [head, b"]}"].concat();
    let mut members: Members<'_> = serde_json::from_slice(&closed).map_err(Error::json)?;
    let last_text = head.rsplit(|&byte| byte == b'"').nth(1);
    let key = if last_text == Some(b"rows") {
        "rows"
    } else {
        "items"
    };

    members.retain(|other, _| other.as_str() < key);
    let written = members.keys().cloned().chain([key.to_owned()]).collect();
    write_members(yaml, members, 0, 0)?;
    yaml.extend([key, ":\n"]);
    Ok(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunks_give_the_yaml_of_the_whole() {
        for json in [
            concat!(
                r#"{"kind":"PodList","apiVersion":"v1","metadata":{"a":"b"},"#,
                r#""items":[{"b":[1,{"c":"x\ny"}],"a":{}},{"z":null}]}"#
            ),
            r#"{"apiVersion":"x/v1","items":[{"a":1}],"kind":"XList","metadata":{}}"#,
            concat!(
                r#"{"kind":"Table","metadata":{},"columnDefinitions":[{"name":"N"}],"#,
                r#""rows":[{"cells":["a"]}]}"#
            ),
            r#"{"kind":"PodList","apiVersion":"v1","items":[]}"#,
            r#"{"kind":"Pod","spec":{"items":[1,2]}}"#,
        ] {
            for size in 1..=json.len() {
                let mut stream = YamlStream::default();
                let parts = json
                    .as_bytes()
                    .chunks(size)
                    .map(|chunk| stream.feed(Bytes::copy_from_slice(chunk)).unwrap());
                let start: String = parts.collect();
                assert_eq!(
                    start + &stream.finish().unwrap(),
                    json_to_yaml(json.as_bytes()).unwrap()
                );
            }
        }
    }
}
