//! Request bodies, which are distrusted: held whole, validated, and only then rewritten.

use bytes::Bytes;

use crate::mapper::{Context, Mapper};
use crate::rules::{Matcher, NodeId};
use crate::{Error, json, protobuf, yaml};

/// The encoding of a request's body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BodyFormat {
    /// An object, as JSON.
    Json,
    /// An object, as YAML.
    Yaml,
    /// An object, as Kubernetes' protobuf.
    Protobuf,
    /// A list of operations.
    JsonPatch,
    /// Part of an object.
    MergePatch,
    /// Part of an object, with directives.
    StrategicMergePatch,
    /// Server-side apply, as JSON or YAML.
    Apply,
}

impl BodyFormat {
    /// The formats of a `PATCH`.
    pub const PATCHES: &[Self] = &[
        Self::JsonPatch,
        Self::MergePatch,
        Self::StrategicMergePatch,
        Self::Apply,
    ];
    /// The formats of any other request.
    pub const OBJECTS: &[Self] = &[Self::Json, Self::Yaml, Self::Protobuf];

    /// The format's `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Yaml => "application/yaml",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
            Self::JsonPatch => "application/json-patch+json",
            Self::MergePatch => "application/merge-patch+json",
            Self::StrategicMergePatch => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }

    /// Converts YAML to JSON, and leaves the other formats as they are.
    ///
    /// It is the converted bytes that must be forwarded, since no two YAML parsers agree on
    /// everything.
    pub fn without_yaml(self, body: Bytes) -> Result<(Self, Bytes), Error> {
        match self {
            Self::Yaml => Ok((Self::Json, yaml::to_json(&body)?)),
            Self::Apply if json::validate(&body).is_err() => Ok((self, yaml::to_json(&body)?)),
            _ => Ok((self, body)),
        }
    }
}

/// Maps a request's body to host names, with the rules at `root`.
pub(crate) fn rewrite(
    matcher: &Matcher,
    mapper: Mapper<'_>,
    root: NodeId,
    format: BodyFormat,
    body: Bytes,
) -> Result<(BodyFormat, Bytes), Error> {
    let (format, body) = format.without_yaml(body)?;
    let rewritten = match format {
        BodyFormat::Protobuf => {
            let roots = protobuf::Roots {
                expected: root,
                status: root,
            };
            let slices = protobuf::Patcher::new(matcher, mapper, &body).body(roots)?;
            slices.concat().into()
        }
        BodyFormat::JsonPatch => json::operations::rewrite(matcher, mapper, root, &body)?,
        BodyFormat::MergePatch | BodyFormat::StrategicMergePatch => {
            json::validate(&body)?;
            json::patch_whole(matcher, mapper.within(Context::MergePatch), root, &body)?
        }
        BodyFormat::Json | BodyFormat::Yaml | BodyFormat::Apply => {
            json::validate(&body)?;
            json::patch_whole(matcher, mapper, root, &body)?
        }
    };
    Ok((format, rewritten))
}
