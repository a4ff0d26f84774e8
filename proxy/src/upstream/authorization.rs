//! The proxy's own `Authorization` header: from a token, a token file, a plugin or a password.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use kube::client::{AuthError, ConfigExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt};

use super::credentials::{FILE_INTERVAL, PLUGIN_TIMEOUT, RETRY_INTERVAL};
use crate::error::{BoxError, with_causes};
use crate::{Error, Status};

/// Gives back the request that it gets, with the header that kube adds. kube offers its credentials
/// only as a middleware, so this is the way to read the header.
type Echo = BoxCloneSyncService<Request<String>, Response<Request<String>>, BoxError>;

pub(super) struct Authorization {
    config: kube::Config,
    source: ArcSwap<Source>,
    /// Held by the one request that makes a new source.
    renewing: Mutex<()>,
}

struct Source {
    echo: Echo,
    made_at: Instant,
    is_refused: AtomicBool,
}

impl Authorization {
    pub(super) async fn of(config: &kube::Config) -> Result<Option<Self>, Error> {
        Ok(echo(config.clone()).await?.map(|echo| Self {
            config: config.clone(),
            source: ArcSwap::new(Source::new(echo)),
            renewing: Mutex::new(()),
        }))
    }

    pub(super) async fn header(&self) -> Result<HeaderValue, Status> {
        if self.is_due() {
            Box::pin(self.renew()).await;
        }
        let echo = self.source.load().echo.clone();
        let request = echo.oneshot(Request::new(String::new())).await;
        let header = request
            .inspect_err(|error| tracing::warn!(%error, "cannot refresh the upstream's token"));
        let header = header
            .ok()
            .and_then(|echo| echo.into_body().headers_mut().remove(AUTHORIZATION));
        header.ok_or_else(|| {
            Status::unavailable("the proxy cannot refresh its own token for the API server")
        })
    }

    /// A token can be revoked before the time that its plugin gave.
    pub(super) fn note_refusal(&self) {
        self.source.load().is_refused.store(true, Ordering::Relaxed);
    }

    fn is_due(&self) -> bool {
        let source = self.source.load();
        if source.is_refused.load(Ordering::Relaxed) {
            return source.made_at.elapsed() >= RETRY_INTERVAL;
        }
        self.config.auth_info.token_file.is_some() && source.made_at.elapsed() >= FILE_INTERVAL
    }

    async fn renew(&self) {
        let _alone = self.renewing.lock().await;
        if !self.is_due() {
            return;
        }

        let renewed = echo(self.config.clone()).await.unwrap_or_else(|error| {
            let error = with_causes(&error);
            tracing::warn!(%error, "keeping the upstream's last token");
            None
        });
        // The last token is stored anew too, which puts off the next attempt.
        let echo = renewed.unwrap_or_else(|| self.source.load().echo.clone());
        self.source.store(Source::new(echo));
    }
}

impl Source {
    fn new(echo: Echo) -> Arc<Self> {
        Arc::new(Self {
            echo,
            made_at: Instant::now(),
            is_refused: AtomicBool::new(false),
        })
    }
}

async fn echo(mut config: kube::Config) -> Result<Option<Echo>, Error> {
    // kube would send the file's line ending as a part of the token.
    if let Some(path) = &config.auth_info.token_file {
        let token = read_token(path)
            .await
            .map_err(|cause| Error::kubeconfig(path, cause))?;
        config.auth_info.token = Some(token.into());
    }

    // kube runs an exec plugin here, and blocks while it does.
    let layer =
        tokio::task::spawn_blocking(move || config.auth_layer().map_err(without_credentials));
    let layer = timeout(PLUGIN_TIMEOUT, layer)
        .await
        .map_err(|_| Error::kubeconfig("its exec plugin", "no answer within 60 s"))?
        .map_err(|cause| Error::kubeconfig("its user", cause))?
        .map_err(|cause| Error::kubeconfig("its user", cause))?;
    let echo =
        tower::service_fn(|request| std::future::ready(Ok::<_, BoxError>(Response::new(request))));
    Ok(layer.map(|layer| BoxCloneSyncService::new(layer.layer(echo))))
}

async fn read_token(path: &str) -> std::io::Result<String> {
    let bytes = tokio::fs::read(path).await?;
    Ok(kubeveil_certs::decode_text(&bytes)?.trim().to_owned())
}

/// kube's complaint as text. Its error cannot be a source: each of its messages repeats the next
/// one, and those about a plugin quote its arguments, its environment and the token it printed.
fn without_credentials(error: kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => format!(
            "auth error: auth exec command failed with status {}: {}",
            out.status,
            String::from_utf8_lossy(&out.stderr).trim()
        ),
        kube::Error::Auth(AuthError::AuthExecParse(_)) => {
            "auth error: failed to parse auth exec output".to_owned()
        }
        other => other.to_string(),
    }
}
