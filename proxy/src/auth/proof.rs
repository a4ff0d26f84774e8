//! How long a caller's credential holds, which matters for watches and tunnels: they outlive their
//! request's check.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use tokio::time::{sleep, timeout};

use crate::{Token, TokenReviews};

/// Streams with the same token share one review.
const REVIEW_INTERVAL: Duration = Duration::from_secs(15);

/// The credential behind a caller, who may be impersonating someone else.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Proof {
    /// A certificate or an OIDC token.
    #[non_exhaustive]
    Issued {
        /// Its holder.
        user: String,
        /// When it was issued, or a time before that.
        issued_at: SystemTime,
        /// The end of its validity.
        expires_at: SystemTime,
    },
    /// A token that holds for as long as the API server says.
    Reviewed(Token),
}

impl Proof {
    /// A certificate or a token of `user`, which is valid from the time of its issue.
    pub fn issued(user: impl Into<String>, validity: Range<SystemTime>) -> Self {
        Self::Issued {
            user: user.into(),
            issued_at: validity.start,
            expires_at: validity.end,
        }
    }

    /// Whether it was issued no later than `revoked_until` gives for its holder.
    pub fn is_revoked(&self, revoked_until: impl FnOnce(&str) -> Option<SystemTime>) -> bool {
        let Self::Issued {
            user, issued_at, ..
        } = self
        else {
            return false;
        };
        revoked_until(user).is_some_and(|until| *issued_at <= until)
    }

    /// Completes when it has expired, or the API server no longer accepts it. Fit for
    /// [`Permit::until`](crate::Permit::until).
    pub async fn lapsed(&self, reviews: &TokenReviews) {
        match self {
            Self::Issued { expires_at, .. } => {
                let remaining = expires_at.duration_since(SystemTime::now());
                sleep(remaining.unwrap_or_default()).await;
            }
            Self::Reviewed(token) => loop {
                sleep(REVIEW_INTERVAL).await;
                // An API server that is slow or down is no reason to end every stream at once.
                let review = Box::pin(timeout(REVIEW_INTERVAL, reviews.user(token))).await;
                if matches!(review, Ok(Err(status)) if status.code() == StatusCode::UNAUTHORIZED) {
                    return;
                }
            },
        }
    }
}
