//! The objects within a review, between the host's names and the tenant's.

use bytes::Bytes;
use kubeveil_translate::{ApiRequest, BodyFormat, Layout, Translator};
use serde_json::value::RawValue;

use crate::relay::Failure;

/// Maps the objects of one kind.
#[derive(Clone)]
pub(super) struct Names {
    pub(super) translator: Translator,
    /// The tenant's call that would write such an object, which picks the rules.
    pub(super) create: ApiRequest,
}

impl Names {
    pub(super) fn to_virtual(&self, object: &RawValue) -> Result<Box<RawValue>, Failure> {
        let mut patcher = self
            .translator
            .json_to_virtual(&self.create, Layout::Object);
        let mut slices = Vec::new();
        patcher
            .feed(Bytes::copy_from_slice(object.get().as_bytes()), &mut slices)
            .map_err(Failure::of)?;
        serde_json::from_slice(&slices.concat()).map_err(Failure::of)
    }

    pub(super) fn to_host(&self, object: &RawValue) -> Result<Box<RawValue>, Failure> {
        let json = Bytes::copy_from_slice(object.get().as_bytes());
        let (_, mapped) = self
            .translator
            .body_to_host(&self.create, BodyFormat::Json, json)
            .map_err(Failure::of)?;
        serde_json::from_slice(&mapped).map_err(Failure::of)
    }
}
