//! A kube client that outlives its client certificate.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Mutex;
use tokio::time::Instant;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A plugin's certificate is replaced this long before it expires.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// However many requests are refused, a plugin runs no more often than this.
const SHORTEST_USE: Duration = Duration::from_secs(1);

/// What the files of a kubeconfig's user held at one moment.
#[derive(Clone, Default, PartialEq)]
struct Files {
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
    token: Option<String>,
}

struct Reloading {
    config: Config,
    current: Mutex<Current>,
}

/// The client in use, and what it was made from.
struct Current {
    client: Client,
    files: Files,
    checked_at: Instant,
    /// Whether the server has answered 401 since the last check.
    is_refused: bool,
}

/// A client for `config` that is made anew when its certificate or token files change, when its
/// exec plugin's certificate is about to expire, and when the server refuses what the plugin gave.
pub fn reloading_client(config: Config) -> Result<Client, kube::Error> {
    let files = Files::read(&config);
    let client = files.client(config.clone())?;
    if files == Files::default() && config.auth_info.exec.is_none() {
        return Ok(client);
    }

    let namespace = config.default_namespace.clone();
    let current = Current {
        client,
        files,
        checked_at: Instant::now(),
        is_refused: false,
    };
    let reloading = Arc::new(Reloading {
        config,
        current: Mutex::new(current),
    });
    let service = tower::service_fn(move |request| reloading.clone().send(request));
    Ok(Client::new(service, namespace))
}

impl Reloading {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, kube::Error> {
        // The lock is released before the request is sent, so that calls run side by side.
        let client = self.current.lock().await.refreshed(&self.config).await;
        let response = client.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.current.lock().await.is_refused = true;
        }
        Ok(response)
    }
}

impl Current {
    async fn refreshed(&mut self, config: &Config) -> Client {
        let interval = if self.is_refused {
            SHORTEST_USE
        } else {
            CHECK_INTERVAL
        };
        if self.checked_at.elapsed() >= interval {
            self.check(config).await;
        }
        self.client.clone()
    }

    /// Makes a new client if the credentials have changed, are about to expire, or were refused.
    async fn check(&mut self, config: &Config) {
        let expiry = self.client.valid_until().map(SystemTime::from);
        let is_expiring = expiry.is_some_and(|expiry| expiry < SystemTime::now() + RENEWAL_MARGIN);
        let is_due = std::mem::take(&mut self.is_refused) || is_expiring;
        self.checked_at = Instant::now();

        let config = config.clone();
        let known = self.files.clone();
        // Reading files and running a plugin both block.
        let renewal = tokio::task::spawn_blocking(move || {
            let files = Files::read(&config);
            if !is_due && files == known {
                return None;
            }
            let client = files.client(config).map_err(Box::new);
            Some((client, files))
        });

        let Ok(Ok(renewal)) = tokio::time::timeout(CHECK_INTERVAL, renewal).await else {
            tracing::warn!("gave up waiting for new credentials; keeping the last ones");
            return;
        };
        match renewal {
            None => {}
            Some((Ok(client), files)) => {
                self.client = client;
                self.files = files;
            }
            Some((Err(error), _)) => tracing::warn!(%error, "keeping the last good credentials"),
        }
    }
}

impl Files {
    /// A file that cannot be read is left to kube, whose error names it.
    fn read(config: &Config) -> Self {
        let user = &config.auth_info;
        let bytes = |path: &Option<String>| std::fs::read(path.as_ref()?).ok();
        Self {
            certificate: bytes(&user.client_certificate),
            key: bytes(&user.client_key),
            token: user
                .token_file
                .as_ref()
                .and_then(|path| kubeveil_certs::read_text(path).ok()),
        }
    }

    fn client(&self, mut config: Config) -> Result<Client, kube::Error> {
        // kube would send the file's line ending as a part of the token.
        if let Some(token) = &self.token {
            config.auth_info.token = Some(token.trim().into());
        }
        Client::try_from(config)
    }
}
