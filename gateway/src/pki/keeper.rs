//! Keeps a running gateway's TLS configuration in step with the Secret and the operator's files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kube::Client;
use kube::runtime::watcher;
use kubeveil_certs::{CertificateAuthority, Credential, ExpiryWarnings, San, Serving};
use kubeveil_proxy::Ops;
use tokio::sync::watch;

use super::{FrontService, Issuer, Keys, ListenerTls, Published, SealKey, secret};
use crate::host::Mirror;
use crate::host::record::{self, Endpoint, ServerTrust};

/// Files are polled, because a mounted Secret changes by a swap of links that file watchers miss.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What the command line says of the serving certificate.
pub(crate) struct ServingOptions {
    /// Where clients reach the gateway.
    pub(crate) url: String,
    pub(crate) sans: Vec<San>,
    /// The names by which pods and the host's API server reach the gateway.
    pub(crate) inside_names: Vec<San>,
    pub(crate) lifetime: Duration,
    /// A certificate to serve in place of our own.
    pub(crate) certificate_dir: Option<PathBuf>,
    /// A CA to rotate to whenever it is new.
    pub(crate) ca_dir: Option<PathBuf>,
}

pub(crate) struct Keeper {
    client: Client,
    options: ServingOptions,
    /// The first that has a URL gives it.
    services: Vec<FrontService>,
    tls: ListenerTls,
    /// How clients come to trust the certificate that is being served.
    trust: ServerTrust,
    keys: Keys,
    recorded: Option<Endpoint>,
    warnings: ExpiryWarnings,
    ca_expiry: watch::Sender<SystemTime>,
    issuer: watch::Sender<Arc<Issuer>>,
}

impl Keeper {
    /// Fails if anything is unusable now. Later, what is unusable is logged, and the last good
    /// state stays.
    pub(crate) async fn new(
        client: &Client,
        options: ServingOptions,
        services: Vec<FrontService>,
    ) -> Result<Self> {
        let keys = secret::load(client).await?;
        let (serving, trust) = options.serving(&keys, &services)?;
        let tls = ListenerTls::new(serving, keys.cas.trusted().clone())?;
        let endpoint = endpoint(options.url.clone(), &tls, trust.clone(), &keys)?;
        let mut keeper = Self {
            client: client.clone(),
            options,
            services,
            tls,
            trust,
            ca_expiry: watch::Sender::new(first_expiry(&keys)),
            issuer: watch::Sender::new(Arc::new(Issuer {
                keys: keys.clone(),
                endpoint,
            })),
            keys,
            recorded: None,
            warnings: ExpiryWarnings::default(),
        };
        match keeper.refresh().await {
            // A retired CA left in the folder must not keep replicas from restarting. `run` logs
            // it.
            Err(error)
                if !matches!(
                    error.downcast_ref(),
                    Some(kubeveil_certs::Error::Retired(_))
                ) =>
            {
                Err(error)
            }
            _ => Ok(keeper),
        }
    }

    pub(crate) fn tls(&self) -> ListenerTls {
        self.tls.clone()
    }

    pub(crate) fn published(&self) -> Published {
        self.issuer.subscribe()
    }

    pub(crate) fn seal_key(&self) -> SealKey {
        self.keys.seal_key
    }

    /// Where clients reach the gateway.
    pub(crate) fn url(&self) -> String {
        self.services
            .iter()
            .find_map(FrontService::url)
            .unwrap_or_else(|| self.options.url.clone())
    }

    pub(crate) fn report_expiry(&self, ops: &Ops) {
        let (tls, ca_expiry) = (self.tls.server.clone(), self.ca_expiry.subscribe());
        ops.certificate("serving", move || Some(tls.certificate().info().not_after));
        ops.certificate("ca", move || Some(*ca_expiry.borrow()));
    }

    /// Runs for ever.
    pub(crate) async fn run(mut self) {
        let (stored, changed) = (Mirror::new("the CA's Secret"), tokio::sync::Notify::new());
        let watch = stored.clone().follow(
            secret::api(&self.client),
            watcher::Config::default().fields(&format!("metadata.name={}", secret::NAME)),
            |secret| {
                secret::decode(&secret)
                    .inspect_err(|error| tracing::error!("keeping the old CA: {error:#}"))
                    .ok()
            },
            |_| changed.notify_one(),
        );
        let checks = async {
            let mut last_problem = None;
            loop {
                if tokio::time::timeout(CHECK_INTERVAL, changed.notified())
                    .await
                    .is_ok()
                    && let Some((_, keys)) = stored.with_prefix("").pop()
                {
                    self.keys = keys;
                }
                let problem = self.refresh().await.err().map(|error| format!("{error:#}"));
                if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                    tracing::error!("cannot bring the certificates up to date: {problem}");
                }
                last_problem = problem;
                self.warn_of_expiry();
            }
        };
        tokio::join!(watch, checks);
    }

    /// Trust comes first: a broken file must not keep a retired CA trusted.
    async fn refresh(&mut self) -> Result<()> {
        let adopted = self.adopt_ca().await;
        self.ca_expiry.send_replace(first_expiry(&self.keys));
        let trusted = self.tls.set_user_cas(self.keys.cas.trusted().clone());
        let served = self.renew_serving();
        let covered = if self.trust == ServerTrust::Gateway {
            Ok(())
        } else {
            self.cover_inside_names()
        };
        let published = self.publish().await;
        // Each step has gone on by itself, so that a broken folder does not keep a retired CA in
        // use.
        trusted?;
        served.and(covered).and(published).and(adopted)
    }

    fn renew_serving(&mut self) -> Result<()> {
        let (serving, trust) = self.options.serving(&self.keys, &self.services)?;
        self.tls.server.set_serving(serving)?;
        self.trust = trust;
        Ok(())
    }

    async fn publish(&mut self) -> Result<()> {
        let endpoint = endpoint(self.url(), &self.tls, self.trust.clone(), &self.keys)?;
        let issuer = Issuer {
            keys: self.keys.clone(),
            endpoint: endpoint.clone(),
        };
        if **self.issuer.borrow() != issuer {
            self.issuer.send_replace(issuer.into());
        }
        if self.recorded.as_ref() != Some(&endpoint) {
            record::set_endpoint(&self.client, &endpoint, self.recorded.as_ref()).await?;
            tracing::info!(url = endpoint.url, names = endpoint.sans.join(","), expires = %endpoint.expires, "serving a new certificate");
            self.recorded = Some(endpoint);
        }
        Ok(())
    }

    /// The operator's certificate need not cover the names within the cluster. Those get one of
    /// ours.
    fn cover_inside_names(&self) -> Result<()> {
        let (server, ca) = (&self.tls.server, self.keys.cas.serving());
        let provided = server.certificate();
        let inside = self
            .options
            .inside_names
            .iter()
            .cloned()
            .chain(self.services.iter().flat_map(FrontService::sans));
        let lacking: Vec<_> = inside
            .filter(|name| !provided.info().sans.iter().any(|san| san.covers(name)))
            .collect();
        let is_current = server.named().is_some_and(|named| {
            let (info, now) = (named.info(), SystemTime::now());
            let lasts = info.not_after > now + self.options.lifetime / 3
                || info.not_after == ca.info().not_after;
            lasts
                && lacking.iter().all(|name| info.sans.contains(name))
                && self.issuer.borrow().keys == self.keys
        });
        if !is_current && !lacking.is_empty() {
            server.set_named(Some(ca.issue_serving(&lacking, self.options.lifetime)?))?;
        }
        Ok(())
    }

    /// Looks at what is in use, which is not what the folders hold while that is broken.
    fn warn_of_expiry(&mut self) {
        let provided = self
            .options
            .certificate_dir
            .as_ref()
            .map(|_| self.tls.server.certificate());
        self.warnings
            .check(&self.keys.cas, provided.as_ref().map(Credential::info));
    }

    async fn adopt_ca(&mut self) -> Result<()> {
        let Some(folder) = &self.options.ca_dir else {
            return Ok(());
        };
        let ca = CertificateAuthority::from_folder(folder)?;
        // On a copy first, which spares the host a call each second.
        let is_new = self.keys.cas.clone().adopt(ca.clone());
        if !is_new.with_context(|| format!("the CA in {}", folder.display()))? {
            return Ok(());
        }
        self.keys = secret::update(&self.client, |cas| cas.adopt(ca.clone())).await?;
        tracing::info!(
            "rotating to the CA in {}; end that with `kubeveil certs rotate-ca finish`",
            folder.display()
        );
        Ok(())
    }
}

impl ServingOptions {
    fn serving(&self, keys: &Keys, services: &[FrontService]) -> Result<(Serving, ServerTrust)> {
        if let Some(folder) = &self.certificate_dir {
            let (credential, root) = Credential::from_folder(folder)?;
            let trust = root.map_or(ServerTrust::System, |root| {
                ServerTrust::Provided(root.to_pem())
            });
            return Ok((Serving::Provided(credential), trust));
        }
        let sans = (self.sans.iter().chain(&self.inside_names).cloned())
            .chain(services.iter().flat_map(FrontService::sans));
        let issued = Serving::issued(keys.cas.serving().clone(), sans.collect(), self.lifetime);
        Ok((issued, ServerTrust::Gateway))
    }
}

fn endpoint(url: String, tls: &ListenerTls, trust: ServerTrust, keys: &Keys) -> Result<Endpoint> {
    let certificate = tls.server.certificate();
    let sans = certificate.info().sans.iter().map(San::to_string).collect();
    Ok(Endpoint {
        url,
        sans,
        expires: certificate.info().not_after.try_into()?,
        trust,
        ca: keys.cas.server_trust_pem(),
    })
}

/// During a rotation, the old CA still signs what is served.
fn first_expiry(keys: &Keys) -> SystemTime {
    keys.cas
        .serving()
        .info()
        .not_after
        .min(keys.cas.signing().info().not_after)
}
