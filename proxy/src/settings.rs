//! Values that are checked while they are read, so that a YAML parser can add their line to an
//! error.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};

/// Reads a string and converts it.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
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

pub(crate) fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    const LONGEST: Duration = Duration::from_secs(24 * 3600);
    parsed(input, |text| match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(duration),
        _ => Err(format!(
            "{text:?} is not a duration above zero and up to 24h, like 30s"
        )),
    })
}

pub(crate) fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    std::num::NonZeroU32::deserialize(input).map(Into::into)
}

pub(crate) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    std::num::NonZeroUsize::deserialize(input).map(Into::into)
}
