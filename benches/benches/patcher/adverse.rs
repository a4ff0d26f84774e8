//! Pod lists that are shaped to defeat the patcher's fast paths.

use bytes::Bytes;

use crate::CHUNK;

const ITEM: &str = r#"{"metadata":{"namespace":"acme--shop"}}"#;

pub(crate) struct Input {
    pub(crate) name: &'static str,
    pub(crate) chunk: usize,
    /// The list's items, about as long as asked.
    items: fn(usize) -> String,
}

pub(crate) const INPUTS: [Input; 7] = [
    Input {
        name: "all-escapes",
        chunk: CHUNK,
        items: |size| in_spec(["\"", &fill(r#"\\\""#, size), "\""]),
    },
    Input {
        name: "deep-nesting",
        chunk: CHUNK,
        items: |size| in_spec([&fill("[", size / 2), "0", &fill("]", size / 2)]),
    },
    // Nearly every closing bracket could be the one that ends the skip.
    Input {
        name: "all-brackets",
        chunk: CHUNK,
        items: |size| in_spec(["[", &fill("{},", size), "{}]"]),
    },
    Input {
        name: "tiny-items",
        chunk: CHUNK,
        items: tiny_items,
    },
    Input {
        name: "escaped-keys",
        chunk: CHUNK,
        items: |size| format!("{{{}\"a\":0}}", fill(r#""\u0061":0,"#, size)),
    },
    // Each level of a status is searched for host names before it is walked.
    Input {
        name: "host-names-in-prose",
        chunk: CHUNK,
        items: |size| {
            let status = r#"{"state":{"waiting":{"message":"no secret in acme--shop"}}},"#;
            format!(
                r#"{{"status":{{"containerStatuses":[{}{{}}]}}}}"#,
                fill(status, size)
            )
        },
    },
    Input {
        name: "one-byte-chunks",
        chunk: 1,
        items: tiny_items,
    },
];

impl Input {
    pub(crate) fn list_of(&self, size: usize) -> Bytes {
        format!(r#"{{"items":[{}]}}"#, (self.items)(size)).into()
    }
}

fn fill(unit: &str, size: usize) -> String {
    unit.repeat(size / unit.len())
}

fn in_spec(value: [&str; 3]) -> String {
    format!(r#"{{"spec":{{"skipped":{}}}}}"#, value.concat())
}

fn tiny_items(size: usize) -> String {
    fill(&format!("{ITEM},"), size) + ITEM
}
