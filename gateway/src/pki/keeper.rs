//! Keeps a running gateway's TLS configuration in step with the Secret and the operator's files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kubeveil_certs::{Authorities, CertificateInfo, Credential, San, Serving};
use kubeveil_controller::{Key, Scope};
use kubeveil_program::keys;
use kubeveil_proxy::Ops;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::issuer::{Issuer, Published};
use super::keys::{Keys, SealKey};
use super::listener::ListenerTls;
use super::secret::{self, CaSecret};
use super::service::FrontService;
use crate::host::record::{self, Endpoint, ServerTrust};
use crate::host::resources::SECRETS;
use crate::host::{Cache, Client, decode};
use crate::model::host_names::SYSTEM_NAMESPACE;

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
    /// The first of these that has a URL decides where clients reach the gateway.
    services: Vec<FrontService>,
    tls: ListenerTls,
    /// How clients come to trust the certificate that is being served.
    trust: ServerTrust,
    keys: Keys,
    /// What this replica last wrote to the gateway's record on the host.
    recorded: Option<Endpoint>,
    /// The Secret, once `run` follows it.
    stored: Cache<Keys>,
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
        let issuer = Issuer {
            keys: keys.clone(),
            endpoint,
        };
        let secret = Scope::object(&Key::new(SYSTEM_NAMESPACE, secret::NAME));

        let mut keeper = Self {
            client: client.clone(),
            options,
            services,
            tls,
            trust,
            ca_expiry: watch::Sender::new(first_expiry(&keys)),
            issuer: watch::Sender::new(Arc::new(issuer)),
            keys,
            recorded: None,
            stored: Cache::new(client, &SECRETS, secret),
        };
        keys::start(&mut keeper).await?;
        Ok(keeper)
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
        let tls = self.tls.server.clone();
        let ca_expiry = self.ca_expiry.subscribe();
        ops.certificate("serving", move || Some(tls.certificate().info().not_after));
        ops.certificate("ca", move || Some(*ca_expiry.borrow()));
    }

    /// Runs for ever.
    pub(crate) async fn run(mut self) {
        let changed = Notify::new();
        let read = |stored: &Value| {
            secret::decode(&decode(stored)?)
                .inspect_err(|error| tracing::error!("keeping the old CA: {error:#}"))
                .ok()
        };
        let watch = self.stored.follow(read, |_| changed.notify_one());
        tokio::join!(watch, keys::keep(&mut self, &changed, |_| true));
    }

    fn renew_serving(&mut self) -> Result<()> {
        let (serving, trust) = self.options.serving(&self.keys, &self.services)?;
        self.tls.server.set_serving(serving)?;
        self.trust = trust;
        Ok(())
    }

    /// Tells the rest of the gateway, and the record on the host, what is being served.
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
            tracing::info!(
                url = endpoint.url,
                names = endpoint.sans.join(","),
                expires = %endpoint.expires,
                "serving a new certificate"
            );
            self.recorded = Some(endpoint);
        }
        Ok(())
    }

    /// The operator's certificate need not cover the names within the cluster. Those get one of
    /// ours.
    fn cover_inside_names(&self) -> Result<()> {
        let server = &self.tls.server;
        let ca = self.keys.cas.serving();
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

        if !lacking.is_empty() && !self.has_inside_certificate_for(&lacking) {
            server.set_named(Some(ca.issue_serving(&lacking, self.options.lifetime)?))?;
        }
        Ok(())
    }

    /// Whether our certificate beside the operator's has these names, and needs no renewal yet.
    fn has_inside_certificate_for(&self, names: &[San]) -> bool {
        let Some(certificate) = self.tls.server.named() else {
            return false;
        };
        let info = certificate.info();

        let has_time_left = info.not_after > SystemTime::now() + self.options.lifetime / 3;
        // A new certificate could not outlast its CA either.
        let ends_with_ca = info.not_after == self.keys.cas.serving().info().not_after;
        let has_names = names.iter().all(|name| info.sans.contains(name));
        let keys_are_unchanged = self.issuer.borrow().keys == self.keys;
        (has_time_left || ends_with_ca) && has_names && keys_are_unchanged
    }

    async fn adopt_ca(&mut self) -> Result<()> {
        let Some(folder) = &self.options.ca_dir else {
            return Ok(());
        };
        let adopted = keys::adopt_ca(&CaSecret(&self.client), &self.keys.cas, folder).await;
        if adopted.with_context(|| format!("the CA in {}", folder.display()))? {
            // At the start no watch runs yet, and the first certificate should use the new CA.
            self.keys = secret::load(&self.client).await?;
        }
        Ok(())
    }
}

impl keys::Keeper for Keeper {
    type Error = anyhow::Error;

    async fn refresh(&mut self) -> Vec<anyhow::Error> {
        if let Some(keys) = self.stored.values().pop() {
            self.keys = keys;
        }

        // Every step runs, so that one that fails does not keep the others' results stale.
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

        [trusted, served, covered, published, adopted]
            .into_iter()
            .filter_map(Result::err)
            .collect()
    }

    fn certificate_error(error: &anyhow::Error) -> Option<&kubeveil_certs::Error> {
        error.downcast_ref()
    }

    fn in_use(&self) -> (Authorities, Option<CertificateInfo>) {
        let provided = self
            .options
            .certificate_dir
            .as_ref()
            .map(|_| self.tls.server.certificate().info().clone());
        (self.keys.cas.clone(), provided)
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
