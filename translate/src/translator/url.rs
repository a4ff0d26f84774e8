//! Maps the names in a request's URL: in its path, and in its selectors.

use super::Translator;
use crate::mapper::{CLUSTER_SCOPED, NameType, Part, Record};
use crate::request::selectors::{self, Term};
use crate::rules::{Action, NodeId, Place};
use crate::{ApiRequest, Error, Layout, Resource};

impl Translator {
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
                self.name_to_host(NameType::Namespace, name)
            })?;
            host.query.set("labelSelector", mapped);
        }
        Ok(host)
    }

    fn path_to_host(&self, resource: &mut Resource) -> Result<(), Error> {
        let is_namespace = resource.is("", "namespaces");
        if resource.group.contains('.') {
            resource.group = self.names.api_group_to_host(&resource.group).into_owned();
        }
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
                *namespace = self.name_to_host(NameType::Namespace, namespace)?
            }
            (None, Some(name)) if is_namespace => {
                *name = self.name_to_host(NameType::Namespace, name)?
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// A selectable field is a field of the object, so the same rules say what it holds.
    fn terms_to_host(&self, root: NodeId, terms: &mut Vec<Term>) -> Result<(), Error> {
        let names_of_namespaces = self.names_of_namespaces(root, terms);
        let mut added = Vec::new();
        for term in terms.iter_mut() {
            // An Event's cluster-scoped subject is stored in the namespace `default`, with a mark.
            // So a term about no namespace asks for the mark, and a term about `default` must rule
            // the mark out.
            if let Some(subject) = self.event_subject_of(root, &term.field) {
                if term.value.is_empty() {
                    *term = has_mark(subject, term.is_equal);
                    continue;
                }
                if term.is_equal && term.value == "default" {
                    added.push(has_mark(subject, false));
                }
            }

            if let Some(Action::Name(name_type)) = self.action_at(root, &term.field) {
                term.value = self.name_to_host(name_type, &term.value)?;
            } else if names_of_namespaces.contains(&term.field) {
                term.value = self.name_to_host(NameType::Namespace, &term.value)?;
            }
        }
        terms.append(&mut added);
        Ok(())
    }

    /// The fields `REFERENCE.name` for which a term says that `REFERENCE.kind` is `Namespace`.
    fn names_of_namespaces(&self, root: NodeId, terms: &[Term]) -> Vec<String> {
        let is_reference = |field: &&str| {
            matches!(
                self.action_at(root, field),
                Some(Action::Whole(
                    Record::ObjectReference | Record::RelatedObject | Record::EventSubject
                ))
            )
        };

        terms
            .iter()
            .filter(|term| term.is_equal && term.value == "Namespace")
            .filter_map(|term| term.field.strip_suffix(".kind"))
            .filter(is_reference)
            .map(|field| format!("{field}.name"))
            .collect()
    }

    /// The key of an Event's subject, if `field` is the namespace of that subject.
    fn event_subject_of<'a>(&self, root: NodeId, field: &'a str) -> Option<&'a str> {
        let subject = field.strip_suffix(".namespace")?;
        (self.action_at(root, subject) == Some(Action::Whole(Record::EventSubject)))
            .then_some(subject)
    }

    fn action_at(&self, root: NodeId, field: &str) -> Option<Action> {
        let path: Vec<_> = field.split('.').collect();
        match self.matcher().locate(root, &path) {
            Place::Node(node) => self.matcher()[node].action.map(|(action, _)| action),
            Place::Within(Part::Name(name_type)) => Some(Action::Name(name_type)),
            Place::Within(_) => None,
        }
    }
}

/// A term that selects the Events whose `subject` is marked as cluster-scoped, or all others.
fn has_mark(subject: &str, is_equal: bool) -> Term {
    Term {
        field: format!("{subject}.fieldPath"),
        is_equal,
        value: CLUSTER_SCOPED.to_owned(),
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
