//! Keeps the listener's TLS, the control plane and the admin's kubeconfig in step with the host and
//! the operator's files.

use std::{path::Path, sync::Arc};

use kubeveil_certs::{Authorities, CertificateInfo, Credential, ServerTls, TrustBundle};
use kubeveil_control_plane::ControlPlane;
use kubeveil_controller::{Cache, Json, Resource, Scope};
use kubeveil_program::keys;
use kubeveil_proxy::Ops;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{
    Keys, KeysSecret,
    admin::AdminKubeconfig,
    endpoint::{Endpoint, Served},
    serving::{client_cas, serving},
};
use crate::{
    Error,
    context::Context,
    resources::{SECRETS, SERVICES},
    store::{Note, Store},
};

pub(crate) struct CredentialsKeeper {
    context: Arc<Context>,
    secret: KeysSecret,
    secrets: Arc<Cache>,
    services: Arc<Cache>,
    changed: Arc<Notify>,
    /// The version of the Secret that `keys` comes from.
    version: String,
    keys: watch::Sender<Arc<Keys>>,
    tls: ServerTls,
    /// The certificate in `--tls-dir`, with its CA if the folder has one.
    provided: Option<(Credential, Option<TrustBundle>)>,
    admin: AdminKubeconfig,
}

/// The keeper, with the control plane to which it hands the keys.
struct WithControlPlane<'a> {
    keeper: &'a mut CredentialsKeeper,
    control_plane: &'a ControlPlane,
}

impl keys::Keeper for WithControlPlane<'_> {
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

impl CredentialsKeeper {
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
            services: follow(&SERVICES, &context.owner.name),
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

    /// The file with the admin's kubeconfig.
    pub(crate) fn kubeconfig(&self) -> &Path {
        &self.admin.file
    }

    /// Has the metrics show when the certificates end. Of two of a sort, the earlier counts.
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
        keys::start(&mut WithControlPlane {
            keeper: self,
            control_plane,
        })
        .await
    }

    /// Ends when the host Service does. The host is then collecting all our objects, and to go on
    /// would fight it.
    pub(crate) async fn run(&mut self, control_plane: &ControlPlane) -> Error {
        let changed = self.changed.clone();
        let mut running = WithControlPlane {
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
                .on_host(&self.context.owner.name)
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

    /// The owner Service, unless it has been deleted or replaced.
    fn service(&self) -> Option<Value> {
        let Context { names, owner, .. } = &*self.context;
        let found = self.services.get(&names.on_host(&owner.name))?;
        (found.uid() == owner.uid).then_some(found)
    }

    fn read_secret(&mut self) -> Result<(), Error> {
        let gone = || {
            Error::failed(
                format!("follow the host Secret {}", self.secret.key),
                "it is gone; restart",
            )
        };
        let secret = self.secrets.get(&self.secret.key).ok_or_else(gone)?;
        if secret.resource_version() != self.version {
            self.keys
                .send_replace(Arc::new(self.secret.decode(&secret)?));
            self.version = secret.resource_version().into();
        }
        Ok(())
    }

    fn read_provided(&mut self) -> Result<(), Error> {
        let folder = self.context.options.certificates.tls_dir.as_deref();
        self.provided = folder.map(Credential::from_folder).transpose()?;

        let credential = self
            .provided
            .as_ref()
            .map(|(credential, _)| credential.clone());
        Ok(self.tls.set_named(credential)?)
    }

    fn serve(&self) -> Result<(), Error> {
        let keys = self.keys.borrow().clone();
        self.tls.set_client_cas(client_cas(&keys))?;
        let service = self.service().unwrap_or_default();
        Ok(self
            .tls
            .set_serving(serving(&self.context, &keys, &service))?)
    }

    /// Keeps the revocations beside the keys in the data folder, from which a lost Secret is made
    /// anew.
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
