//! A request's method and URL, parsed once. The upstream URL is always rebuilt from the result, so
//! the API server cannot read it differently.

mod path;
mod query;
pub(crate) mod selectors;
#[cfg(test)]
mod tests;

pub use query::Query;

use crate::Error;

/// What a request asks of the Kubernetes API.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApiRequest {
    /// What it does.
    pub verb: Verb,
    /// What it does that to.
    pub target: Target,
    /// Its parameters, but for `watch`, which the verb says.
    pub query: Query,
}

/// A verb, as RBAC knows them. It is exhaustive, so that a router must decide about each one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

/// What a URL's path addresses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// Objects.
    Resource(Resource),
    /// Anything else, such as `/version` or `/apis/apps/v1`: the path, with no final slash.
    Other(String),
}

/// A collection, an object or a subresource.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// `None` for a cluster-scoped resource, a Namespace included, and for all namespaces.
    pub namespace: Option<String>,
    /// Such as `pods`.
    pub plural: String,
    /// `None` for a collection.
    pub name: Option<String>,
    /// Such as `status`.
    pub subresource: Option<String>,
    /// What follows the `proxy` subresource, query included, as the client encoded it.
    tail: String,
}

impl ApiRequest {
    /// Classifies an HTTP method and a path with its query.
    pub fn parse(method: &str, url: &str) -> Result<Self, Error> {
        let (path, raw_query) = url.split_once('?').unwrap_or((url, ""));
        let (mut target, is_watch_path) = path::parse(path)?;
        let mut query = Query::parse(raw_query);
        let mut is_collection = false;
        let mut is_proxied = false;
        if let Target::Resource(resource) = &mut target {
            if is_watch_path {
                watch_by_selector(method, resource, &mut query)?;
            }
            is_collection = resource.name.is_none();
            is_proxied = resource.subresource.as_deref() == Some("proxy");
            if is_proxied && !raw_query.is_empty() {
                // The query belongs to the pod's own server, and passes as it was written.
                resource.tail.extend(["?", raw_query]);
                query = Query::default();
            }
        }

        let verb = match method {
            "GET" | "HEAD" if is_collection && (is_watch_path || query.flag("watch")) => {
                Verb::Watch
            }
            "GET" | "HEAD" if is_collection => Verb::List,
            "GET" | "HEAD" => Verb::Get,
            "OPTIONS" if is_proxied => Verb::Get,
            "POST" => Verb::Create,
            "PUT" => Verb::Update,
            "PATCH" => Verb::Patch,
            "DELETE" if is_collection => Verb::DeleteCollection,
            "DELETE" => Verb::Delete,
            other => return Err(Error::Method(other.to_owned())),
        };

        query.remove("watch");
        Ok(Self {
            verb,
            target,
            query,
        })
    }

    /// The resource that it addresses, if any.
    pub fn resource(&self) -> Option<&Resource> {
        match &self.target {
            Target::Resource(resource) => Some(resource),
            Target::Other(_) => None,
        }
    }

    /// The resource that it addresses, to change it.
    pub fn resource_mut(&mut self) -> Option<&mut Resource> {
        match &mut self.target {
            Target::Resource(resource) => Some(resource),
            Target::Other(_) => None,
        }
    }

    /// The one value that the field selector allows for `field`, if it says so.
    pub fn selected(&self, field: &str) -> Option<String> {
        let terms = selectors::parse_fields(self.query.get("fieldSelector")?).ok()?;
        terms
            .into_iter()
            .find(|term| term.is_equal && term.field == field)
            .map(|term| term.value)
    }

    /// Checks that each name is one path segment. Parsing checks that too, so this is for names
    /// that were changed afterwards.
    pub fn check_names(&self) -> Result<(), Error> {
        let mut names = self.resource().into_iter().flat_map(|resource| {
            [&resource.namespace, &resource.name, &resource.subresource]
                .into_iter()
                .flatten()
        });
        names.try_for_each(|name| path::check_segment(name))
    }

    /// The path and query.
    pub fn url(&self) -> String {
        let mut url = String::with_capacity(128);
        match &self.target {
            Target::Resource(resource) => path::write(resource, &mut url),
            Target::Other(path) => url.push_str(path),
        }

        let watch = (self.verb == Verb::Watch).then_some(("watch", "true"));
        let mut pairs = watch
            .into_iter()
            .chain(self.query.pairs().filter(|(name, _)| *name != "watch"))
            .peekable();
        if pairs.peek().is_some() {
            url.push(if url.contains('?') { '&' } else { '?' });
            let start = url.len();
            form_urlencoded::Serializer::for_suffix(&mut url, start).extend_pairs(pairs);
        }
        url
    }
}

impl Resource {
    /// Whether this is `plural` in `group`.
    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.plural == plural && self.group == group
    }

    /// Whether the subresource carries bytes that are no API object: logs, a terminal, a pod's own
    /// HTTP.
    pub fn is_opaque(&self) -> bool {
        self.group.is_empty()
            && matches!(
                self.subresource.as_deref(),
                Some("log" | "exec" | "attach" | "portforward" | "proxy")
            )
    }
}

impl Verb {
    /// The verb as RBAC spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }
}

/// Turns the older `watch/RESOURCE[/NAME]` into a watch of the collection.
fn watch_by_selector(
    method: &str,
    resource: &mut Resource,
    query: &mut Query,
) -> Result<(), Error> {
    if method != "GET" {
        return Err(Error::Method(method.to_owned()));
    }

    if resource.subresource.is_some() {
        return Err(Error::Path("a subresource cannot be watched"));
    }
    if let Some(name) = resource.name.take() {
        let mut terms = selectors::parse_fields(query.get("fieldSelector").unwrap_or_default())?;
        terms.push(selectors::Term {
            field: "metadata.name".to_owned(),
            is_equal: true,
            value: name,
        });
        query.set("fieldSelector", selectors::write_fields(&terms));
    }
    Ok(())
}
