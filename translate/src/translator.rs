use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::mapper::{CLUSTER_SCOPED, Direction, Mapper, Part, Record, Sort};
use crate::request::selectors::{self, Term};
use crate::rules::{Action, Matcher, NodeId, Place};
use crate::{
    ApiRequest, BodyFormat, Error, JsonPatcher, Layout, NameMap, Resource, Rules, Verb, body,
    partial, protobuf,
};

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

    /// Maps the names in a request's path and selectors.
    pub fn url_to_host(&self, request: &ApiRequest) -> Result<ApiRequest, Error> {
        let mut host = request.clone();
        let Some(resource) = host.resource_mut() else {
            return Ok(host);
        };
        let is_namespace = resource.is("", "namespaces");
        self.path_to_host(resource)?;
        if let Some(selector) = request.query.get("fieldSelector") {
            let mut terms = selectors::parse_fields(selector)?;
            self.terms_to_host(self.root(request, Layout::Object), &mut terms)?;
            host.query
                .set("fieldSelector", selectors::write_fields(&terms));
        }
        if let Some(selector) = request.query.get("labelSelector").filter(|_| is_namespace) {
            let mapped = selectors::map_name_label(selector, |name| {
                self.name_to_host(Sort::Namespace, name)
            })?;
            host.query.set("labelSelector", mapped);
        }
        Ok(host)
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
        self.name_to_host(Sort::User, user)
    }

    /// The host's name for a group, which may be a namespace's service accounts.
    pub fn group_to_host(&self, group: &str) -> Result<String, Error> {
        self.name_to_host(Sort::Group, group)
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

    pub(crate) fn matcher(&self) -> &Matcher {
        &self.rules.matcher
    }

    pub(crate) fn mapper(&self, direction: Direction) -> Mapper<'_> {
        Mapper::new(&*self.names, direction)
    }

    fn root(&self, request: &ApiRequest, layout: Layout) -> NodeId {
        self.rules.root(request.resource(), layout)
    }

    fn name_to_host(&self, sort: Sort, name: &str) -> Result<String, Error> {
        self.mapper(Direction::ToHost)
            .string(sort, name)
            .map(Cow::into_owned)
    }

    fn path_to_host(&self, resource: &mut Resource) -> Result<(), Error> {
        let is_namespace = resource.is("", "namespaces");
        match (&mut resource.namespace, &mut resource.name) {
            (Some(namespace), Some(name)) => {
                let is_proxied = resource.subresource.as_deref() == Some("proxy");
                let object = if is_proxied {
                    name_in_proxy_target(name)
                } else {
                    0..name.len()
                };
                let host = self.names.object_to_host(namespace, &name[object.clone()]);
                let (host_namespace, host_name) =
                    host.ok_or_else(|| Error::Outside(format!("{namespace}/{name}")))?;
                *namespace = host_namespace;
                name.replace_range(object, &host_name);
            }
            (Some(namespace), None) => {
                *namespace = self.name_to_host(Sort::Namespace, namespace)?
            }
            (None, Some(name)) if is_namespace => {
                *name = self.name_to_host(Sort::Namespace, name)?
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// A selectable field is a field of the object, so the same rules say what it holds.
    fn terms_to_host(&self, root: NodeId, terms: &mut Vec<Term>) -> Result<(), Error> {
        let action_at = |path: &[&str]| match self.matcher().locate(root, path) {
            Place::Node(node) => self.matcher()[node].action.map(|(action, _)| action),
            Place::Within(Part::Name(sort)) => Some(Action::Name(sort)),
            Place::Within(_) => None,
        };
        let references_to_namespaces: Vec<_> = (terms.iter())
            .filter(|term| term.is_equal && term.value == "Namespace")
            .filter_map(|term| term.field.strip_suffix(".kind"))
            .filter(|field| {
                matches!(
                    action_at(&field.split('.').collect::<Vec<_>>()),
                    Some(Action::Whole(
                        Record::ObjectReference | Record::EventSubject
                    ))
                )
            })
            .map(|field| format!("{field}.name"))
            .collect();
        let mut added = Vec::new();
        for term in terms.iter_mut() {
            let subject = term.field.strip_suffix(".namespace");
            if let Some(subject) = subject.filter(|subject| {
                action_at(&[subject]) == Some(Action::Whole(Record::EventSubject))
            }) {
                // A cluster-scoped subject is stored in the namespace `default`, with a mark.
                let field = format!("{subject}.fieldPath");
                let value = CLUSTER_SCOPED.to_owned();
                if term.value.is_empty() {
                    *term = Term {
                        field,
                        is_equal: term.is_equal,
                        value,
                    };
                    continue;
                }
                if term.is_equal && term.value == "default" {
                    added.push(Term {
                        field,
                        is_equal: false,
                        value,
                    });
                }
            }
            if let Some(Action::Name(sort)) = action_at(&term.field.split('.').collect::<Vec<_>>())
            {
                term.value = self.name_to_host(sort, &term.value)?;
            } else if references_to_namespaces.contains(&term.field) {
                term.value = self.name_to_host(Sort::Namespace, &term.value)?;
            }
        }
        terms.append(&mut added);
        Ok(())
    }
}

/// Where the name is in `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
fn name_in_proxy_target(target: &str) -> std::ops::Range<usize> {
    match (target.find(':'), target.rfind(':')) {
        (Some(first), Some(last)) if first < last => first + 1..last,
        (Some(only), _) => 0..only,
        (None, _) => 0..target.len(),
    }
}
