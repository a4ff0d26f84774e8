//! Keeps the listener's TLS, the control plane and the admin's kubeconfig in step with the host and
//! the operator's files.

use std::{path::Path, sync::Arc};

use kubeveil_certs::{
    Authorities, CertificateInfo, Credential, San, ServerTls, Serving, TrustBundle,
};
use kubeveil_control_plane::ControlPlane;
use kubeveil_controller::{Cache, Json, Key, Resource, Scope};
use kubeveil_program::keys::{self, service_names};
use kubeveil_proxy::Ops;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{
    Keys, KeysSecret,
    admin::AdminKubeconfig,
    endpoint::{Endpoint, Served},
};
use crate::{
    Error,
    context::Context,
    resources::{SECRETS, SERVICES},
    store::{Note, Store},
};

pub(crate) struct Keeper {
    context: Arc<Context>,
    secret: KeysSecret,
    secrets: Arc<Cache>,
    services: Arc<Cache>,
    changed: Arc<Notify>,
    /// The version of the Secret that `keys` comes from.
    version: String,
    keys: watch::Sender<Arc<Keys>>,
    tls: ServerTls,
    provided: Option<(Credential, Option<TrustBundle>)>,
    admin: AdminKubeconfig,
}

/// The keeper, with the control plane to which it hands the keys.
struct Running<'a> {
    keeper: &'a mut Keeper,
    control_plane: &'a ControlPlane,
}

impl keys::Keeper for Running<'_> {
    type Error = Error;

    async fn refresh(&mut self) -> Vec<Error> {
        self.keeper.refresh(self.control_plane).await
    }

    fn certificate_error(error: &Error) -> Option<&kubeveil_certs::Error> {
        match error {
            Error::Certificate(cause) => Some(cause),
            _ => None,
        }
    }

    fn in_use(&self) -> (Authorities, Option<CertificateInfo>) {
        let provided = self.keeper.provided.as_ref();
        (
            self.keeper.keys.borrow().cas().clone(),
            provided.map(|(credential, _)| credential.info().clone()),
        )
    }
}

impl Keeper {
    /// Call it before the context's caches are filled. `port` is the listener's.
    pub(crate) fn new(context: &Arc<Context>, keys: Keys, port: u16) -> Result<Self, Error> {
        let secret = KeysSecret::of(&context.host, &context.names);
        let changed = Arc::new(Notify::new());
        let follow = |resource: &Resource, name: &str| {
            let scope = Scope {
                fields: Some(format!("metadata.name={name}")),
                ..context.host_scope(resource)
            };
            let cache = context.host.cache(resource, scope);
            let changed = changed.clone();
            cache.on_change(move |_| changed.notify_one());
            cache
        };
        Ok(Self {
            secrets: follow(&SECRETS, &secret.key.name),
            services: follow(&SERVICES, &context.anchor.name),
            tls: ServerTls::from_parts(serving(context, &keys, &Value::Null), client_cas(&keys))?,
            admin: AdminKubeconfig::new(&context.options, port)?,
            keys: watch::Sender::new(Arc::new(keys)),
            context: context.clone(),
            secret,
            changed,
            version: String::new(),
            provided: None,
        })
    }

    pub(crate) fn tls(&self) -> ServerTls {
        self.tls.clone()
    }

    pub(crate) fn keys(&self) -> watch::Receiver<Arc<Keys>> {
        self.keys.subscribe()
    }

    /// The admin's.
    pub(crate) fn kubeconfig(&self) -> &Path {
        &self.admin.file
    }

    /// Where there are two of a sort, the one that ends first.
    pub(crate) fn report_expiry(&self, ops: &Ops) {
        let tls = self.tls();
        let keys = self.keys();
        ops.certificate("serving", move || {
            [tls.certificate()]
                .into_iter()
                .chain(tls.named())
                .map(|served| served.info().not_after)
                .min()
        });
        ops.certificate("ca", move || {
            let keys = keys.borrow();
            [keys.cas().signing()]
                .into_iter()
                .chain(keys.cas().previous())
                .map(|ca| ca.info().not_after)
                .min()
        });
    }

    /// Fails if anything is unusable now. Later, what is unusable is logged, and the last good
    /// state stays.
    pub(crate) async fn start(&mut self, control_plane: &ControlPlane) -> Result<(), Error> {
        keys::start(&mut Running {
            keeper: self,
            control_plane,
        })
        .await
    }

    /// Ends when the host Service does. The host is then collecting all our objects, and to go on
    /// would fight it.
    pub(crate) async fn run(&mut self, control_plane: &ControlPlane) -> Error {
        let changed = self.changed.clone();
        let mut running = Running {
            keeper: self,
            control_plane,
        };
        keys::keep(&mut running, &changed, |running| {
            running.keeper.service().is_some()
        })
        .await;
        Error::ServiceDeleted(
            self.context
                .names
                .on_host(&self.context.anchor.name)
                .to_string(),
        )
    }

    /// No step waits for another's success: a broken file must not keep a retired CA trusted.
    async fn refresh(&mut self, control_plane: &ControlPlane) -> Vec<Error> {
        let steps = [self.read_secret(), self.read_provided(), self.serve()];
        let keys = self.keys.borrow().clone();
        let published = control_plane.set_pki(&keys.pki).map_err(Error::from);
        let calls = [
            published,
            self.copy_revocations(&keys).await,
            self.adopt_ca(&keys).await,
            self.export(&keys).await,
        ];
        steps
            .into_iter()
            .chain(calls)
            .filter_map(Result::err)
            .collect()
    }

    fn service(&self) -> Option<Value> {
        let Context { names, anchor, .. } = &*self.context;
        self.services
            .get(&names.on_host(&anchor.name))
            .filter(|found| found.text("metadata.uid") == anchor.uid)
    }

    fn read_secret(&mut self) -> Result<(), Error> {
        let gone = || {
            Error::failed(
                format!("follow the host Secret {}", self.secret.key),
                "it is gone; restart",
            )
        };
        let secret = self.secrets.get(&self.secret.key).ok_or_else(gone)?;
        if secret.text("metadata.resourceVersion") != self.version {
            self.keys
                .send_replace(Arc::new(self.secret.decode(&secret)?));
            self.version = secret.text("metadata.resourceVersion").into();
        }
        Ok(())
    }

    fn read_provided(&mut self) -> Result<(), Error> {
        self.provided = self
            .context
            .options
            .certificates
            .tls_dir
            .as_deref()
            .map(Credential::from_folder)
            .transpose()?;
        Ok(self.tls.set_named(
            self.provided
                .as_ref()
                .map(|(credential, _)| credential.clone()),
        )?)
    }

    fn serve(&self) -> Result<(), Error> {
        let keys = self.keys.borrow().clone();
        self.tls.set_client_cas(client_cas(&keys))?;
        Ok(self.tls.set_serving(serving(
            &self.context,
            &keys,
            &self.service().unwrap_or_default(),
        ))?)
    }

    async fn copy_revocations(&self, keys: &Keys) -> Result<(), Error> {
        let folder = Store::Folder(self.context.options.data_dir.clone());
        let current = keys.revocations_json();
        match folder.read(Note::Revocations).await {
            Ok(Some(copied)) if copied == current => Ok(()),
            _ => folder.write(Note::Revocations, Some(&current)).await,
        }
    }

    async fn adopt_ca(&self, keys: &Keys) -> Result<(), Error> {
        let Some(folder) = &self.context.options.certificates.ca_dir else {
            return Ok(());
        };
        keys::adopt_ca(&self.secret, keys.cas(), folder)
            .await
            .map(drop)
    }

    async fn export(&mut self, keys: &Keys) -> Result<(), Error> {
        let endpoint = Endpoint {
            url: self.admin.server.url.clone(),
            own: Served::of(self.tls.certificate().info()),
            provided: self
                .provided
                .as_ref()
                .map(|(credential, _)| Served::of(credential.info())),
            provided_ca: self
                .provided
                .as_ref()
                .and_then(|(_, ca)| Some(ca.as_ref()?.to_pem())),
        };
        self.admin.export(&self.context, keys, endpoint).await
    }
}

fn client_cas(keys: &Keys) -> TrustBundle {
    let mut cas = keys.cas().trusted().clone();
    cas.extend(&keys.pki.front_proxy_ca().trust_bundle());
    cas
}

/// A certificate for every name by which users, host pods and virtual pods know this API.
fn serving(context: &Context, keys: &Keys, service: &Value) -> Serving {
    let names = &context.names;
    let options = &context.options;
    let inside = service_names(&Key::new("default", "kubernetes"), &Value::Null);
    let on_host = service_names(&names.on_host(&names.cluster), service);
    let mut sans: Vec<San> = inside
        .iter()
        .chain(&on_host)
        .filter_map(|name| name.parse().ok())
        .collect();
    sans.extend(options.tls_san.iter().flat_map(|list| list.0.clone()));
    sans.extend(
        options
            .out_kube_config_server
            .iter()
            .map(|server| server.host.clone()),
    );
    sans.extend(
        Some(options.listen.ip())
            .filter(|ip| !ip.is_unspecified())
            .map(San::from),
    );
    Serving::issued(
        keys.cas().serving().clone(),
        sans,
        options.certificates.tls_lifetime,
    )
}
