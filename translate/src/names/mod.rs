//! How virtual names relate to host names.

mod prefix;

use std::borrow::Cow;

pub use prefix::PrefixMap;

/// The label that the API server keeps equal to a Namespace's name.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A cluster-scoped kind to which other objects refer by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClassKind {
    /// An IngressClass, which Ingresses name.
    Ingress,
    /// A PriorityClass, which pods name.
    Priority,
}

/// A two-way map between the names that a client sees and those that the host stores.
///
/// Only the two namespace methods are required. Each pair of methods must be inverses, or reading
/// an object and writing it back would change it.
pub trait NameMap: Send + Sync + 'static {
    /// The host's name for a virtual namespace. `None` refuses the request.
    fn namespace_to_host(&self, namespace: &str) -> Option<String>;

    /// The virtual name of a host namespace, or `None` if it is outside this virtual cluster.
    fn namespace_to_virtual<'a>(&'a self, namespace: &'a str) -> Option<&'a str>;

    /// The host's name for a user or group. Service accounts follow their namespace instead.
    fn subject_to_host(&self, subject: &str) -> String {
        subject.to_owned()
    }

    /// The virtual name of a host user or group, or `None` if it is outside this virtual cluster.
    fn subject_to_virtual<'a>(&'a self, subject: &'a str) -> Option<&'a str> {
        Some(subject)
    }

    /// The host's name for the ClusterRole that a RoleBinding refers to.
    fn cluster_role_to_host(&self, role: &str) -> String {
        role.to_owned()
    }

    /// The virtual name of such a ClusterRole.
    fn cluster_role_to_virtual<'a>(&'a self, role: &'a str) -> &'a str {
        role
    }

    /// The host's name for an API group. Override it to give custom resources groups of their own.
    /// A group without a dot, and any other of Kubernetes' own, must keep its name.
    ///
    /// It applies to URLs, to the `apiVersion` of such a resource, and wherever a built-in kind
    /// names a group: in owner references, Events, roles, access reviews, autoscalers, claims and
    /// quotas.
    fn api_group_to_host<'a>(&self, group: &'a str) -> Cow<'a, str> {
        group.into()
    }

    /// The virtual name of an API group.
    fn api_group_to_virtual<'a>(&self, group: &'a str) -> Cow<'a, str> {
        group.into()
    }

    /// The host's name for a class that an object refers to.
    fn class_to_host<'a>(&self, _kind: ClassKind, class: &'a str) -> Cow<'a, str> {
        class.into()
    }

    /// The virtual name of such a class.
    fn class_to_virtual<'a>(&self, _kind: ClassKind, class: &'a str) -> Cow<'a, str> {
        class.into()
    }

    /// What the host stores for a DNS name that an Ingress claims.
    fn domain_to_host<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        domain.into()
    }

    /// The DNS name as the client wrote it.
    fn domain_to_virtual<'a>(&self, domain: &'a str) -> Cow<'a, str> {
        domain.into()
    }

    /// The host's namespace and name for the object in a URL, and with
    /// [`Rules::renamed_objects`](crate::Rules::renamed_objects) for that in a body. Override it to
    /// rename objects.
    fn object_to_host(&self, namespace: &str, name: &str) -> Option<(String, String)> {
        Some((self.namespace_to_host(namespace)?, name.to_owned()))
    }

    /// The inverse of [`object_to_host`](Self::object_to_host), for [`Rules::renamed_objects`].
    ///
    /// [`Rules::renamed_objects`]: crate::Rules::renamed_objects
    fn object_to_virtual(&self, namespace: &str, name: &str) -> Option<(String, String)> {
        Some((
            self.namespace_to_virtual(namespace)?.to_owned(),
            name.to_owned(),
        ))
    }

    /// The key and value of a label that all this cluster's host namespaces carry, and no others.
    ///
    /// Namespace selectors are confined with it. Without one, `{}` selects the whole host.
    fn confining_label(&self) -> Option<(&str, &str)> {
        None
    }

    /// Maps the host names in a message. By default, each whole word that is a host namespace.
    fn text_to_virtual<'a>(&self, text: &'a str) -> Cow<'a, str> {
        namespaces_in_text(self, text)
    }

    /// Whether [`text_to_virtual`](Self::text_to_virtual) could change any part of these bytes.
    ///
    /// A quick `false` lets the patcher skip an object's status instead of walking it.
    fn may_mention_host(&self, _bytes: &[u8]) -> bool {
        true
    }
}

/// Replaces each word of `text` that is a host namespace. It allocates only if there is one.
fn namespaces_in_text<'a>(names: &(impl NameMap + ?Sized), text: &'a str) -> Cow<'a, str> {
    let mut mapped = String::new();
    let mut copied = 0;
    let mut start = 0;
    let is_boundary = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    for piece in text.split_inclusive(is_boundary) {
        let word = piece.trim_end_matches(is_boundary);
        if let Some(name) = names
            .namespace_to_virtual(word)
            .filter(|name| !word.is_empty() && *name != word)
        {
            mapped.push_str(&text[copied..start]);
            mapped.push_str(name);
            copied = start + word.len();
        }
        start += piece.len();
    }

    if copied == 0 {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(mapped + &text[copied..])
    }
}
