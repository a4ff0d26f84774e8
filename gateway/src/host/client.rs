//! Reaching the host, with the credentials of whoever runs this process.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::api::{ApiResource, GroupVersionKind};
use kube::discovery::{self, ApiGroup};
use kube::{Config, Discovery};
use kubeveil_certs::{ClientCertificate, TrustBundle};
use kubeveil_controller::{Json, Resource, Scope, reloading_client};
use kubeveil_program::{HostConfigError, host_config};
use serde_json::Value;

use super::api::Api;
use super::error::{HostError, Outcome, root_cause, with_deadline};
use super::resources::{DEFINITIONS, TENANTS};
use crate::model::labels::OWNER_LABEL;
use crate::model::schema::Definition;
use crate::model::tenant::{Tenant, TenantName};

/// The host cluster.
#[derive(Clone)]
pub(crate) struct Host {
    /// For the proxy, which has connections of its own for tenants' requests.
    pub(crate) config: Config,
    pub(crate) client: Client,
}

/// Makes all of the gateway's own calls to the host. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Client(kube::Client);

impl Host {
    /// Finds the host as kubectl would, or else from inside a pod, and checks that it answers.
    pub(crate) async fn connect(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    ) -> Result<Self> {
        let config = match host_config(kubeconfig.as_deref(), context.as_deref()).await {
            Err(error @ HostConfigError::NotFound) => bail!("{error}, or try `kubeveil dev`"),
            found => found?,
        };
        if let Some(tenant) = bound_tenant(&config) {
            bail!("this kubeconfig is the tenant {tenant}'s; give the host's with --kubeconfig");
        }
        let client = reloading_client(config.clone())
            .map(Client)
            .map_err(|error| {
                anyhow!(
                    "cannot use the kubeconfig's credentials: {}",
                    root_cause(&error)
                )
            })?;

        // Only the proxy's name, since its URL may hold a password.
        let proxy = config.proxy_url.as_ref().and_then(|url| url.host());
        let way = proxy
            .map(|name| format!(" through the proxy {name}"))
            .unwrap_or_default();
        let action = format!("reach the host at {}{way}", config.cluster_url);
        if let Err(error) = client.version().await.trying_to(action) {
            bail!("{error}; check that it runs, or pick another with --kubeconfig or --context");
        }
        Ok(Self { config, client })
    }
}

impl Client {
    pub(crate) fn api(&self, resource: &Resource) -> Api {
        Api::new(kubeveil_controller::Api::new(
            self.0.clone(),
            resource.clone(),
        ))
    }

    pub(crate) fn tenants(&self) -> Api<Tenant> {
        self.api(&TENANTS).typed()
    }

    /// The CRDs of one tenant, or of all.
    pub(crate) async fn definitions(
        &self,
        tenant: Option<&TenantName>,
    ) -> Result<Vec<Definition>, HostError> {
        let selector = tenant.map_or_else(
            || OWNER_LABEL.into(),
            |tenant| format!("{OWNER_LABEL}={tenant}"),
        );
        let mut definitions = Vec::new();
        let keep = |crd: Value| definitions.extend(Definition::of(&crd));
        self.api(&DEFINITIONS)
            .metadata_only()
            .for_each(Scope::labelled(selector), keep)
            .await?;
        Ok(definitions)
    }

    /// The calls on the resource and in the namespace of a built-in object or a Tenant.
    pub(crate) fn api_of(&self, object: &Value) -> Api {
        self.api(&resource_of(object)).within(object.namespace())
    }

    /// The client as other crates take it. Its calls have no deadline.
    pub(crate) fn kube(&self) -> kube::Client {
        self.0.clone()
    }

    /// Such as `v1.34.1`.
    pub(crate) async fn version(&self) -> Result<String, HostError> {
        let version = with_deadline("read the host's version", self.0.apiserver_version()).await?;
        Ok(version.git_version)
    }

    /// All that the host says at `/version`.
    pub(crate) async fn version_document(&self) -> Result<Value, HostError> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static("/version");
        with_deadline("read the host's version", self.0.request::<Value>(request)).await
    }

    /// The resourceVersion that the host has reached for the list at `url`, which has no query. The
    /// selector has it answer from its cache, and so bring that up to date.
    pub(crate) async fn present_version(&self, url: &str) -> Result<u64, HostError> {
        let read = async {
            let request =
                http::Request::get(format!("{url}?limit=1&labelSelector=kubeveil.dev%2Fnone"));
            let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
            self.0.request::<Value>(request).await
        };
        Ok(with_deadline(format!("list {url}"), read).await?.version())
    }

    /// Whether the host has any resource in this group and version.
    pub(crate) async fn serves(&self, api_version: &str) -> Result<bool, HostError> {
        let action = format!("discover {api_version}");
        let served = with_deadline(action, self.0.list_api_group_resources(api_version)).await;
        Ok(served
            .unless(404)?
            .is_some_and(|served| !served.resources.is_empty()))
    }

    /// `None` if the host does not serve this API group.
    pub(crate) async fn discover_group(&self, name: &str) -> Result<Option<ApiGroup>, HostError> {
        let found = async {
            match discovery::group(&self.0, name).await {
                Err(kube::Error::Discovery(_)) => Ok(None),
                other => other.map(Some),
            }
        };
        with_deadline(format!("discover the API group {name:?}"), found).await
    }

    pub(crate) async fn discover_all(&self) -> Result<Discovery, HostError> {
        with_deadline(
            "discover the host's resources",
            Discovery::new(self.0.clone()).run(),
        )
        .await
    }

    /// The calls on a namespaced resource that discovery has found.
    pub(crate) fn discovered(&self, found: ApiResource) -> Api {
        self.api(&Resource::new(
            found.api_version,
            found.kind,
            found.plural,
            true,
        ))
    }
}

/// The resource of an object, with its plural formed as for Kubernetes' own kinds.
pub(crate) fn resource_of(object: &Value) -> Resource {
    let api_version = object.text("apiVersion");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let guess = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, object.text("kind")));
    Resource::new(
        guess.api_version,
        guess.kind,
        guess.plural,
        object.has("metadata.namespace"),
    )
}

/// It is easy to forget that the shell still points at a tenant.
pub(crate) fn bound_tenant(config: &Config) -> Option<String> {
    let pem = STANDARD
        .decode(config.auth_info.client_certificate_data.as_ref()?)
        .ok()?;
    let bundle = TrustBundle::from_pem(pem).ok()?;
    let certificate = ClientCertificate::from_der(bundle.certificates().first()?).ok()?;
    Some(certificate.identity.tenant?.name)
}
