//! YAML, which is converted to and from JSON at the edge and never rewritten itself.

mod stream;
mod write;

use bytes::Bytes;
pub use stream::YamlStream;
pub use write::json_to_yaml;

use crate::Error;
use crate::tree::Tree;

/// What aliases may expand a body to: the API server's own limit on a body.
const MAX_EXPANDED: usize = 3 << 20;

pub(crate) fn to_json(yaml: &[u8]) -> Result<Bytes, Error> {
    // The API server reads YAML 1.1, in which a file mode such as 0644 is octal.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: MAX_EXPANDED },
    };

    let documents: Vec<Tree> = serde_saphyr::from_bytes_multiple_with_options(yaml, options)
        .map_err(|cause| {
            Error::Yaml(cause.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?;

    // A final `---` is common, and starts no document.
    match &documents[..] {
        [object] => object.to_json().map(Bytes::from),
        _ => Err(Error::Yaml(format!(
            "expected one document, found {}",
            documents.len()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(yaml: &str) -> String {
        String::from_utf8(to_json(yaml.as_bytes()).unwrap().into()).unwrap()
    }

    #[test]
    fn scalars_are_read_as_yaml_1_1() {
        assert_eq!(
            converted(
                "mode: 0644\nflag: yes\nquoted: 'yes'\nnone: ~\nwhole: 1.0\n80: http\nsize: 1Gi"
            ),
            concat!(
                r#"{"mode":420,"flag":true,"quoted":"yes","none":null,"whole":1,"#,
                r#""80":"http","size":"1Gi"}"#
            )
        );
    }

    #[test]
    fn a_byte_order_mark_crlf_and_a_final_separator_change_nothing() {
        assert_eq!(
            converted("\u{feff}a: 1\r\n\r\nb: [x]\r\n---\r\n"),
            r#"{"a":1,"b":["x"]}"#
        );
    }

    #[test]
    fn anchors_and_merge_keys_are_expanded() {
        assert_eq!(
            converted("a: &x {n: shop}\nb: {<<: *x}"),
            r#"{"a":{"n":"shop"},"b":{"n":"shop"}}"#
        );
    }

    #[test]
    fn aliases_cannot_multiply_a_body() {
        let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            laughs += &format!(
                "a{level}: &a{level} [{}]\n",
                vec![format!("*a{}", level - 1); 8].join(", ")
            );
        }
        let long_string = format!(
            "a: &a {}\nb: [{}]",
            "x".repeat(1 << 20),
            ["*a"; 8].join(", ")
        );
        for yaml in [laughs, long_string] {
            assert!(matches!(to_json(yaml.as_bytes()), Err(Error::Yaml(_))));
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let json = concat!(
            r##"{"a":["","yes","1","1e3","0x1f","a: b","#x"," x","x\ny\n","x\n y","##,
            r##""\t","é","2026-01-02T03:04:05Z","- x","~","1:30","it's"],"b":{},"##,
            r##""c":[[],[1,{"d":null,"e":[true]}]],"on":1.5}"##
        );
        let yaml = json_to_yaml(json.as_bytes()).unwrap();
        assert_eq!(converted(&yaml), json, "{yaml}");
    }

    #[test]
    fn the_layout_is_the_api_servers() {
        let json = concat!(
            r#"{"kind":"Pod","metadata":{"resourceVersion":"7","#,
            r#""x":[{"f:a":{".":{}},"b":"x\ny\n"}]}}"#
        )
        .as_bytes();
        let expected = "kind: Pod\nmetadata:\n  resourceVersion: \"7\"\n  \
                        x:\n  - b: |\n      x\n      y\n    f:a:\n      .: {}\n";
        assert_eq!(json_to_yaml(json).unwrap(), expected);
    }
}
