//! The `Accept` header, narrowed to what can be rewritten.

use http::StatusCode;
use http::header::{ACCEPT, HeaderMap, HeaderValue};

use crate::Status;

pub(crate) const JSON: &str = "application/json";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub(crate) const YAML: &str = "application/yaml";

/// The media ranges that we can serve, best first, each with its parameters.
pub(crate) struct Accept<'a>(Vec<Range<'a>>);

struct Range<'a> {
    encoding: &'static str,
    /// Such as `as=Table;g=meta.k8s.io;v=v1`, which must survive a change of encoding.
    parameters: &'a str,
    quality: f32,
    is_wildcard: bool,
}

impl<'a> Accept<'a> {
    pub(crate) fn of(headers: &'a HeaderMap) -> Self {
        let header = headers
            .get(ACCEPT)
            .and_then(|value| value.to_str().ok())
            .filter(|value| !value.is_empty());
        let mut ranges: Vec<_> = header
            .unwrap_or(JSON)
            .split(',')
            .filter_map(Range::parse)
            .collect();

        // The sort is stable, so the client's order decides among ranges that are equally good.
        ranges.sort_by(|a, b| {
            b.quality
                .total_cmp(&a.quality)
                .then(a.is_wildcard.cmp(&b.is_wildcard))
        });
        Self(ranges)
    }

    pub(crate) fn prefers(&self, encoding: &str) -> bool {
        self.0
            .first()
            .is_some_and(|range| range.encoding == encoding)
    }

    pub(crate) fn allows(&self, encoding: &str) -> bool {
        self.0.iter().any(|range| range.encoding == encoding)
    }

    pub(crate) fn has_table(&self) -> bool {
        self.0.iter().any(|range| {
            range
                .parameters
                .split(';')
                .any(|parameter| parameter.trim() == "as=Table")
        })
    }

    /// What to ask the upstream for. YAML is made from JSON once that has been rewritten.
    pub(crate) fn for_upstream(&self, keep_protobuf: bool) -> Result<HeaderValue, Status> {
        let mut header = String::new();
        for range in &self.0 {
            if !header.is_empty() {
                header.push(',');
            }
            let is_protobuf = keep_protobuf && range.encoding == PROTOBUF;
            header.push_str(if is_protobuf { PROTOBUF } else { JSON });
            if !range.parameters.is_empty() {
                header.extend([";", range.parameters]);
            }
        }

        match HeaderValue::try_from(header) {
            Ok(header) if !header.is_empty() => Ok(header),
            _ => Err(not_acceptable()),
        }
    }
}

impl<'a> Range<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (media_type, parameters) = text.split_once(';').unwrap_or((text, ""));
        let is_wildcard = matches!(media_type.trim(), "*/*" | "application/*" | "*");
        let encoding = [JSON, PROTOBUF, YAML]
            .into_iter()
            .find(|known| is_wildcard || *known == media_type.trim())?;
        let quality = parameters
            .split(';')
            .find_map(|parameter| parameter.trim().strip_prefix("q=")?.parse().ok());
        Some(Self {
            encoding,
            parameters: parameters.trim(),
            quality: quality.unwrap_or(1.0),
            is_wildcard,
        })
    }
}

fn not_acceptable() -> Status {
    let message =
        format!("only the following media types are accepted: {JSON}, {YAML}, {PROTOBUF}");
    Status::new(StatusCode::NOT_ACCEPTABLE, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(header: &'static str, keep_protobuf: bool) -> Result<HeaderValue, Status> {
        Accept::of(&HeaderMap::from_iter([(
            ACCEPT,
            HeaderValue::from_static(header),
        )]))
        .for_upstream(keep_protobuf)
    }

    #[test]
    fn order_and_parameters_survive() {
        let header = "application/cbor, */*, \
                      application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;v=v1";
        assert_eq!(
            narrowed(header, true).unwrap(),
            format!("{PROTOBUF};as=PartialObjectMetadata;v=v1,{JSON}")
        );
        assert_eq!(
            narrowed(header, false).unwrap(),
            format!("{JSON};as=PartialObjectMetadata;v=v1,{JSON}")
        );
        assert_eq!(
            narrowed("application/json;q=0.5,application/yaml", true).unwrap(),
            format!("{JSON},{JSON};q=0.5")
        );
    }

    #[test]
    fn what_cannot_be_rewritten_is_not_acceptable() {
        assert_eq!(
            narrowed("application/cbor,text/html", true)
                .unwrap_err()
                .code(),
            406
        );
    }
}
