//! Why a request or a response cannot be translated.

/// Why something could not be classified or rewritten. Nothing that gave an error may be forwarded.
///
/// Whoever sent the input is at fault: the client for a request, and the API server for a response.
/// Only [`TenantName`](Self::TenantName) and [`Rule`](Self::Rule) are faults of the embedder.
///
/// A parser's complaint is kept as text, because errors of this type are cloned and compared.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL could mean one thing here and another to the API server.
    #[error("invalid request path: {0}")]
    Path(&'static str),
    /// The HTTP method has no meaning for this URL.
    #[error("the method {0} is not allowed")]
    Method(String),
    /// A field selector does not parse.
    #[error("invalid field selector: {0}")]
    Selector(String),
    /// The document is not JSON, or stops short.
    #[error("invalid JSON: {0}")]
    Json(String),
    /// The document is not YAML, or is past the limits on aliases and nesting.
    #[error("invalid YAML: {0}")]
    Yaml(String),
    /// The document is not a Kubernetes protobuf message.
    #[error("invalid protobuf: {0}")]
    Protobuf(&'static str),
    /// A field that leads to a name occurs twice, and the API server would merge the two.
    #[error("duplicate field {0:?}")]
    DuplicateField(String),
    /// A patch cannot be mapped without the object that it applies to.
    #[error("this patch cannot be translated: {0}")]
    Patch(String),
    /// A merge patch needs [`crate::Translator::complete_references`] first.
    #[error("this patch cannot be translated: give a reference's kind and name together")]
    PartialReference,
    /// A request names something that the name map does not cover.
    #[error("{0:?} is outside this virtual cluster")]
    Outside(String),
    /// A response holds an object of a namespace that the name map does not cover.
    #[error("the response holds an object from outside this virtual cluster")]
    ForeignObject,
    /// A value that must be held whole is larger than any that Kubernetes stores.
    #[error("a single value is larger than {0} bytes")]
    TooLarge(usize),
    /// A tenant's name cannot be a prefix that keeps it apart from all others.
    #[error("{0:?} is not lower-case letters and digits with single hyphens between them")]
    TenantName(String),
    /// A rule's path does not parse, or contradicts another rule.
    #[error("invalid rule {path:?}: {reason}")]
    #[non_exhaustive]
    Rule {
        /// The path as it was written.
        path: String,
        /// What is wrong with it.
        reason: &'static str,
    },
}

impl Error {
    pub(crate) fn json(cause: impl ToString) -> Self {
        Self::Json(cause.to_string())
    }
}
