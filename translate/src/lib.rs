//! Zero-copy rewriting of names in Kubernetes API traffic. No I/O and no async.
//!
//! A [`NameMap`] says how virtual names relate to host names, [`Rules`] say which fields hold
//! names, and a [`Translator`] applies both to requests and responses.
//!
//! ```
//! use std::sync::Arc;
//! use kubeveil_translate::{ApiRequest, Layout, PrefixMap, Rules, Translator};
//! let names = Arc::new(PrefixMap::new("acme")?);
//! let translator = Translator::new(Arc::new(Rules::kubernetes()), names);
//! let request = ApiRequest::parse("GET", "/api/v1/namespaces/shop/pods/web")?;
//! assert_eq!(translator.url_to_host(&request)?.url(), "/api/v1/namespaces/acme--shop/pods/web");
//!
//! let mut patcher = translator.json_to_virtual(&request, Layout::Object);
//! let mut output = Vec::new();
//! patcher.feed(r#"{"metadata":{"namespace":"acme-"#.into(), &mut output)?;
//! patcher.feed(r#"-shop"}}"#.into(), &mut output)?;
//! patcher.finish()?;
//! assert_eq!(output.concat(), br#"{"metadata":{"namespace":"shop"}}"#);
//! # Ok::<(), kubeveil_translate::Error>(())
//! ```

mod body;
mod error;
mod json;
mod mapper;
mod names;
mod partial;
mod protobuf;
mod request;
mod rules;
mod translator;
mod tree;
mod written_rules;
mod yaml;

pub use body::BodyFormat;
pub use error::Error;
#[doc(hidden)]
pub use json::Backend;
pub use json::{JsonFrames, JsonItems};
pub use names::{ClassKind, NameMap, PrefixMap};
pub use protobuf::protobuf_length;
pub use request::{ApiRequest, Query, Resource, Target, Verb};
pub use rules::{Holds, Layout, Rule, Rules};
pub use translator::{JsonPatcher, ProtobufListPatcher, Translator};
pub use written_rules::WrittenRules;
pub use yaml::{YamlStream, json_to_yaml};
