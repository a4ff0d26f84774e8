//! The entry point: rules and a name map, applied to requests and responses.

mod json_patcher;
mod protobuf_list_patcher;
mod url;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub use self::json_patcher::JsonPatcher;
pub use self::protobuf_list_patcher::ProtobufListPatcher;
use crate::mapper::{Direction, Mapper, NameType};
use crate::rules::{Matcher, NodeId};
use crate::{ApiRequest, BodyFormat, Error, Layout, NameMap, Rules, Verb, body, partial, protobuf};

/// Applies [`Rules`] and a [`NameMap`] to requests and their responses. Cheap to clone.
#[derive(Clone)]
pub struct Translator {
    rules: Arc<Rules>,
    names: Arc<dyn NameMap>,
}

impl fmt::Debug for Translator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Translator").finish_non_exhaustive()
    }
}

impl Translator {
    /// A translator for one virtual cluster.
    pub fn new(rules: Arc<Rules>, names: Arc<dyn NameMap>) -> Self {
        Self { rules, names }
    }

    /// The name map.
    pub fn names(&self) -> &dyn NameMap {
        &*self.names
    }

    /// Validates and rewrites a request's body. YAML comes out as JSON, so the format may change.
    pub fn body_to_host(
        &self,
        request: &ApiRequest,
        format: BodyFormat,
        body: Bytes,
    ) -> Result<(BodyFormat, Bytes), Error> {
        let root = match request.verb {
            Verb::Delete | Verb::DeleteCollection => self.rules.delete_options,
            _ => self.root(request, Layout::Object),
        };
        body::rewrite(
            self.matcher(),
            self.mapper(Direction::ToHost),
            root,
            format,
            body,
        )
    }

    /// Gives each reference in a merge patch the `kind` and the `name` that it leaves as they are
    /// in `stored`.
    ///
    /// [`Self::body_to_host`] asks for this with [`Error::PartialReference`]. Both documents are
    /// JSON with virtual names.
    pub fn complete_references(
        &self,
        request: &ApiRequest,
        patch: &[u8],
        stored: &[u8],
    ) -> Result<Bytes, Error> {
        partial::complete(
            self.matcher(),
            self.root(request, Layout::Object),
            patch,
            stored,
        )
    }

    /// The host's name for a user, who may be a service account.
    pub fn user_to_host(&self, user: &str) -> Result<String, Error> {
        self.name_to_host(NameType::User, user)
    }

    /// The host's name for a group, which may be a namespace's service accounts.
    pub fn group_to_host(&self, group: &str) -> Result<String, Error> {
        self.name_to_host(NameType::Group, group)
    }

    /// A patcher for the JSON response to `request`.
    pub fn json_to_virtual(&self, request: &ApiRequest, layout: Layout) -> JsonPatcher {
        JsonPatcher::new(self.clone(), self.root(request, layout))
    }

    /// Rewrites a whole protobuf response to `request`. For a watch, that is one event, without the
    /// four bytes of length that frame it.
    pub fn protobuf_to_virtual(
        &self,
        request: &ApiRequest,
        layout: Layout,
        message: &Bytes,
    ) -> Result<Vec<Bytes>, Error> {
        let patcher =
            protobuf::Patcher::new(self.matcher(), self.mapper(Direction::ToVirtual), message);
        let status = self.root(request, Layout::Status);
        match layout {
            Layout::Watch | Layout::TableWatch => patcher.event(protobuf::Roots {
                expected: self.root(request, Layout::Object),
                status,
            }),
            _ => patcher.body(protobuf::Roots {
                expected: self.root(request, layout),
                status,
            }),
        }
    }

    /// A patcher for the protobuf list that answers `request`. `start` is enough of the body for
    /// [`protobuf_length`](crate::protobuf_length).
    pub fn protobuf_list_to_virtual(
        &self,
        request: &ApiRequest,
        start: &[u8],
    ) -> Result<ProtobufListPatcher, Error> {
        let roots = protobuf::Roots {
            expected: self.root(request, Layout::List),
            status: self.root(request, Layout::Status),
        };
        ProtobufListPatcher::new(self.clone(), roots, start)
    }

    pub(crate) fn matcher(&self) -> &Matcher {
        &self.rules.matcher
    }

    pub(crate) fn mapper(&self, direction: Direction) -> Mapper<'_> {
        Mapper::new(&*self.names, direction)
    }

    fn root(&self, request: &ApiRequest, layout: Layout) -> NodeId {
        let is_regrouped =
            |group: &str| group.contains('.') && self.names.api_group_to_host(group) != group;
        match request.resource() {
            Some(resource) if is_regrouped(&resource.group) => {
                self.rules.regrouped_root(request.verb, layout)
            }
            resource => self.rules.root(resource, layout),
        }
    }

    fn name_to_host(&self, name_type: NameType, name: &str) -> Result<String, Error> {
        self.mapper(Direction::ToHost)
            .string(name_type, name)
            .map(Cow::into_owned)
    }
}
