//! A viewer for the common case, in which a client may read a fixed list of resources.

use kubeveil_proxy::Identity;
use kubeveil_translate::{ApiRequest, Translator, Verb};

use crate::viewer::Viewer;

/// A client that sees its namespaces, and may read some resources in all of them.
#[derive(Clone, Debug)]
pub struct ReadingViewer {
    translator: Translator,
    identity: Identity,
    overseer: Identity,
    /// Pairs of API group and plural.
    readable: Vec<(String, String)>,
}

impl ReadingViewer {
    /// See [`Viewer`] for the three parts. At first it may read only its Namespace objects.
    pub fn new(translator: Translator, identity: Identity, overseer: Identity) -> Self {
        let viewer = Self {
            translator,
            identity,
            overseer,
            readable: Vec::new(),
        };
        viewer.reading("", "namespaces")
    }

    /// Lets it read a resource across its namespaces. Name only what the host's RBAC lets it read
    /// in each of them, since the host does not authorize such a watch.
    #[must_use]
    pub fn reading(mut self, group: &str, plural: &str) -> Self {
        self.readable.push((group.into(), plural.into()));
        self
    }
}

impl Viewer for ReadingViewer {
    fn translator(&self) -> &Translator {
        &self.translator
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn overseer(&self) -> &Identity {
        &self.overseer
    }

    fn allows(&self, request: &ApiRequest) -> bool {
        let Some(resource) = request.resource() else {
            return false;
        };
        // A get of a subresource can be a terminal.
        matches!(request.verb, Verb::Get | Verb::List | Verb::Watch)
            && resource.subresource.is_none()
            && self
                .readable
                .iter()
                .any(|(group, plural)| resource.is(group, plural))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kubeveil_translate::{PrefixMap, Rules};

    use super::*;

    #[test]
    fn it_is_allowed_only_reads_of_what_is_listed() {
        let names = Arc::new(PrefixMap::new("acme").unwrap());
        let translator = Translator::new(Arc::new(Rules::kubernetes()), names);
        let viewer = ReadingViewer::new(translator, Identity::anonymous(), Identity::own())
            .reading("", "pods");
        for (method, url, is_allowed) in [
            ("GET", "/api/v1/namespaces", true),
            ("GET", "/api/v1/pods?watch=1", true),
            ("GET", "/api/v1/secrets", false),
            ("GET", "/apis/metrics.k8s.io/v1beta1/pods", false),
            ("GET", "/api/v1/namespaces/a/pods/b/exec", false),
            ("DELETE", "/api/v1/namespaces/a", false),
        ] {
            let request = ApiRequest::parse(method, url).unwrap();
            assert_eq!(viewer.allows(&request), is_allowed, "{method} {url}");
        }
    }
}
