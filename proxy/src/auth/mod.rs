//! Who is calling.

mod credentials;
mod front_proxy;
#[cfg(feature = "oidc")]
pub mod oidc;
mod peer;
mod proof;
mod token_reviews;

pub use credentials::Credentials;
pub use front_proxy::FrontProxy;
pub use peer::Peer;
pub use proof::Proof;
pub use token_reviews::TokenReviews;

use crate::{Status, User};

/// Turns a request's credentials into a caller.
pub trait Authenticator: Send + Sync + 'static {
    /// Whatever the [`Router`](crate::Router) needs to know of a caller.
    type Caller: Send + Sync;

    /// Identifies the caller, or refuses the request. Its body has not been read yet.
    fn authenticate(
        &self,
        credentials: &Credentials<'_>,
    ) -> impl Future<Output = Result<Self::Caller, Status>> + Send;

    /// Lets `caller` act as `target`, as `kubectl --as` asks. By default nobody may.
    fn impersonate(
        &self,
        caller: Self::Caller,
        target: User,
    ) -> impl Future<Output = Result<Self::Caller, Status>> + Send {
        let _ = (caller, target);
        async { Err(Status::forbidden("impersonation is not supported here")) }
    }
}

/// Knows callers by their client certificates, as the API server does, and refuses all others.
#[derive(Debug, Clone, Copy)]
pub struct ClientCertificates;

impl Authenticator for ClientCertificates {
    type Caller = User;

    async fn authenticate(&self, credentials: &Credentials<'_>) -> Result<User, Status> {
        let certificate = credentials
            .certificate()
            .ok_or_else(|| Status::unauthorized("a client certificate is needed"))?;
        Ok(User::new(
            &certificate.identity.user,
            &certificate.identity.groups,
        ))
    }
}
