//! Bearer tokens, checked by a TokenReview at the API server.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::{Call, Identity, Route, Status, Token, Upstream, User};

/// As long as the API server itself remembers a token.
const LIFETIME: Duration = Duration::from_secs(10);
const ONCE_VALID_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_CACHED_BYTES: u64 = 8 << 20;
const BYTES_PER_ENTRY: usize = 512;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// Anyone can make up tokens, and must not be able to turn them into unbounded load on the
/// upstream.
const MAX_CONCURRENT_REVIEWS: usize = 64;

/// Asks an API server whose token this is, and remembers the answer for 10 s. Cheap to clone.
///
/// The token must be meant for that API server's own audience.
#[derive(Clone)]
pub struct TokenReviews {
    upstream: Upstream,
    cache: Cache<Token, Option<Arc<User>>>,
    /// Tokens that were valid once skip the limit on reviews, so that made-up tokens cannot lock
    /// out the real ones.
    once_valid: Cache<Token, ()>,
    reviews: Arc<Semaphore>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenReviewStatus {
    authenticated: bool,
    user: User,
}

impl TokenReviews {
    /// Reviews tokens with the upstream's own credentials.
    pub fn new(upstream: Upstream) -> Self {
        let weight = |token: &Token| (token.expose().len() + BYTES_PER_ENTRY) as u32;
        let cache = Cache::builder()
            .time_to_live(LIFETIME)
            .max_capacity(MAX_CACHED_BYTES);
        let once_valid = Cache::builder()
            .time_to_live(ONCE_VALID_LIFETIME)
            .max_capacity(MAX_CACHED_BYTES);
        Self {
            upstream,
            cache: cache.weigher(move |token, _| weight(token)).build(),
            once_valid: once_valid.weigher(move |token, ()| weight(token)).build(),
            reviews: Arc::new(Semaphore::new(MAX_CONCURRENT_REVIEWS)),
        }
    }

    /// The token's owner, or 401. Callers with the same token share one review.
    pub async fn user(&self, token: &Token) -> Result<Arc<User>, Status> {
        if token.expose().len() > MAX_TOKEN_BYTES {
            return Err(Status::unauthorized(
                "the bearer token is longer than 16 KiB",
            ));
        }
        let review = self
            .cache
            .try_get_with_by_ref(token, async { Box::pin(self.review(token)).await });
        review
            .await
            .map_err(Arc::unwrap_or_clone)?
            .ok_or_else(|| Status::unauthorized("Unauthorized"))
    }

    async fn review(&self, token: &Token) -> Result<Option<Arc<User>>, Status> {
        #[derive(Deserialize)]
        struct Review {
            status: TokenReviewStatus,
        }

        let busy = |_| Status::unavailable("too many tokens are being reviewed").retry_after(1);
        let _permit_until_reviewed = if self.once_valid.contains_key(token) {
            None
        } else {
            Some(self.reviews.try_acquire().map_err(busy)?)
        };

        let mut call = Call::new(
            http::Method::POST,
            "/apis/authentication.k8s.io/v1/tokenreviews",
        )?;
        call.set_json(&json!({"spec": {"token": token.expose()}}))?;
        let review = Route::new(&self.upstream, &Identity::own())
            .json(&call)
            .await;
        let Review { status } = review.map_err(|cause| {
            Status::unavailable(format!("cannot review the token: {}", cause.message()))
        })?;

        if status.authenticated {
            self.once_valid.insert(token.clone(), ()).await;
        } else {
            self.once_valid.invalidate(token).await;
        }
        Ok(status.authenticated.then(|| Arc::new(status.user)))
    }
}

impl std::fmt::Debug for TokenReviews {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("TokenReviews")
            .finish_non_exhaustive()
    }
}
