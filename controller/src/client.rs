//! A kube client that outlives its client certificate.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::{Client, Config};
use tokio::{sync::Mutex, time::Instant};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A plugin's certificate is replaced this long before it expires.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

struct Current {
    client: Client,
    files: [Option<Vec<u8>>; 2],
    check_at: Instant,
}

/// A client for `config` that is made anew when its certificate files change, or its exec plugin's
/// certificate is about to expire. kube by itself refreshes only tokens.
pub fn reloading_client(config: Config) -> Result<Client, kube::Error> {
    let (files, client) = (certificate_files(&config), Client::try_from(config.clone())?);
    if files == [None, None] && client.valid_until().is_none() {
        return Ok(client);
    }
    let namespace = config.default_namespace.clone();
    let shared =
        Arc::new((config, Mutex::new(Current { client, files, check_at: Instant::now() + CHECK_INTERVAL })));
    let service = tower::service_fn(move |request| {
        let shared = shared.clone();
        async move {
            let client = shared.1.lock().await.refreshed(&shared.0).await;
            client.send(request).await
        }
    });
    Ok(Client::new(service, namespace))
}

impl Current {
    async fn refreshed(&mut self, config: &Config) -> Client {
        if Instant::now() < self.check_at {
            return self.client.clone();
        }
        self.check_at = Instant::now() + CHECK_INTERVAL;
        let expiry = self.client.valid_until().map(SystemTime::from);
        let is_expiring = expiry.is_some_and(|expiry| expiry < SystemTime::now() + RENEWAL_MARGIN);
        let (config, known) = (config.clone(), self.files.clone());
        // Reading files and running a plugin both block.
        let renewal = tokio::task::spawn_blocking(move || {
            let files = certificate_files(&config);
            (is_expiring || files != known)
                .then(|| Client::try_from(config).map(|client| (client, files)).map_err(Box::new))
        });
        match tokio::time::timeout(CHECK_INTERVAL, renewal).await {
            Ok(Ok(None)) => {}
            Ok(Ok(Some(Ok((client, files))))) => (self.client, self.files) = (client, files),
            Ok(Ok(Some(Err(error)))) => tracing::warn!(%error, "keeping the last good client certificate"),
            Ok(Err(_)) | Err(_) => {
                tracing::warn!("gave up waiting for a new client certificate; keeping the last one")
            }
        }
        self.client.clone()
    }
}

fn certificate_files(config: &Config) -> [Option<Vec<u8>>; 2] {
    [&config.auth_info.client_certificate, &config.auth_info.client_key]
        .map(|path| std::fs::read(path.as_ref()?).ok())
}
