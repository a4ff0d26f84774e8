//! An embeddable TLS reverse proxy for the Kubernetes API.
//!
//! An embedder says who is calling ([`Authenticator`]) and what becomes of each call ([`Router`]).
//! A router mostly hands the [`Call`] to a [`Route`]: an [`Upstream`], an [`Identity`] to act as,
//! and a [`Translator`](translate::Translator). What it does before and after that is its hooks. It
//! may as well answer by itself, or make several calls of one.
//!
//! ```no_run
//! use std::sync::Arc;
//! use kubeveil_proxy::certs::{CertificateAuthority, ServerTls};
//! use kubeveil_proxy::translate::{PrefixMap, Rules, Translator};
//! use kubeveil_proxy::{Call, ClientCertificates, Identity, Proxy, Response, Route, Router};
//! use kubeveil_proxy::{Status, Upstream, User};
//!
//! struct Acme {
//!     host: Upstream,
//!     translator: Translator,
//! }
//!
//! impl Router<User> for Acme {
//!     async fn route(&self, user: User, call: Call) -> Result<Response, Status> {
//!         let host_user = User::new(self.translator.user_to_host(&user.name)?, ["acme"]);
//!         let identity = Identity::impersonate(&host_user)?;
//!         Route::new(&self.host, &identity).translated(&self.translator).forward(&call).await
//!     }
//! }
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let host = Upstream::new(kube::Config::infer().await?).await?;
//! let names = Arc::new(PrefixMap::new("acme")?);
//! let translator = Translator::new(Arc::new(Rules::kubernetes()), names);
//! let proxy = Proxy::new(ClientCertificates, Acme { host, translator });
//!
//! let tls = ServerTls::new(&CertificateAuthority::generate("acme")?, &[])?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8443").await?;
//! proxy.serve(listener, tls, std::future::pending()).await;
//! # Ok(()) }
//! ```
//!
//! Cryptography comes from the feature `aws-lc-rs` (the default) or `ring`. The process-wide
//! default provider of rustls is neither read nor set. The feature `oidc` adds the module of that
//! name.
#![forbid(unsafe_code)]

mod accept;
mod audit;
mod auth;
mod body;
mod budget;
mod call;
mod deliver;
mod error;
mod headers;
mod identity;
mod intake;
mod limits;
mod listener;
mod lock;
mod metrics;
mod ops;
mod pipeline;
mod response;
mod rewrite;
mod route;
mod router;
mod server;
mod settings;
mod status;
mod stream_budget;
mod throttle;
mod token;
mod upstream;
mod user;
mod wake;

pub use audit::Audited;
#[cfg(feature = "oidc")]
pub use auth::oidc;
pub use auth::{
    Authenticator, ClientCertificates, Credentials, FrontProxy, Peer, Proof, TokenReviews,
};
pub use body::Body;
pub use budget::{Budget, Charge, MemoryPool};
pub use call::Call;
pub use error::Error;
pub use identity::Identity;
pub use limits::Limits;
pub use ops::Ops;
pub use pipeline::Proxy;
pub use response::Response;
pub use route::Route;
pub use router::Router;
pub use status::Status;
pub use throttle::{Permit, Rates, Throttle};
pub use token::Token;
pub use upstream::Upstream;
pub use user::User;
pub use {
    bytes, http, kubeveil_certs as certs, kubeveil_translate as translate, prometheus_client,
};
