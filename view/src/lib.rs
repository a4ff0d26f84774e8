//! Shows a set of Kubernetes namespaces as a cluster of their own.
//!
//! `kubeveil-proxy` maps the names in a call within one namespace. This crate answers the rest:
//! `kubectl get namespaces`, lists and watches across all namespaces, and calls into a namespace
//! that does not exist. Describe each client as a [`Viewer`], and hand its calls to a [`View`].
//!
//! ```no_run
//! use std::sync::Arc;
//! use kubeveil_proxy::{Call, Identity, Response, Status, translate::Translator};
//! use kubeveil_view::{ReadingViewer, View};
//!
//! async fn route(view: &View, names: Translator, user: Identity, call: Call) -> Result<Response, Status> {
//!     let viewer = ReadingViewer::new(names, user, Identity::own()).reading("", "pods");
//!     view.serve(Arc::new(viewer), &call).await
//! }
//! ```
//!
//! A list reads each namespace that has objects as the client, all at one resourceVersion, so its
//! cost follows the size of the set. A watch filters a watch of the whole host, since merging one
//! watch for each namespace would lose events on a reconnect. The host cannot back that filter up.
//!
//! Cryptography comes from the feature `aws-lc-rs` (the default) or `ring`.

#![forbid(unsafe_code)]

mod discovery;
mod encoding;
mod error;
mod filter;
mod host_sizes;
mod list;
mod missing;
mod protobuf;
mod reading_viewer;
pub mod refusals;
mod session;
mod share;
mod view;
mod viewer;
mod watch;

pub use crate::discovery::discover;
pub use crate::error::Error;
pub use crate::reading_viewer::ReadingViewer;
pub use crate::session::copy_warnings;
pub use crate::share::{Change, Form, Share};
pub use crate::view::View;
pub use crate::viewer::Viewer;
pub use crate::watch::end_watch;
