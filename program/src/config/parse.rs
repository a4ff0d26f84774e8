//! From a file's bytes to a typed value, with errors that name the line.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, Error, Visitor};

/// Reads the content of a configuration file. An error is a sentence for the person who wrote it.
pub fn parse_config<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = kubeveil_certs::decode_text(bytes).map_err(|error| error.to_string())?;
    if text.trim().is_empty() {
        return Err("the file is empty; start it with `apiVersion: kubeveil.dev/v1alpha1`".into());
    }
    serde_saphyr::from_str(&text).map_err(|error| {
        error
            .without_snippet()
            .render_with_formatter(&serde_saphyr::UserMessageFormatter)
    })
}

/// Reads a string and converts it, for serde's `deserialize_with`. Unlike a check after the fact,
/// this lets the YAML parser add the string's line to an error.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Parser<T>(fn(&str) -> Result<T, String>);

    impl<T> Visitor<'_> for Parser<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }

    input.deserialize_string(Parser(parse))
}
