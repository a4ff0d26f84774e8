//! The admin's kubeconfig, in the data folder and on the host.

use std::{
    collections::BTreeMap,
    path::{self, PathBuf},
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kubeveil_certs::Authorities;
use kubeveil_controller::{Json, Key};
use serde_json::json;

use super::{
    Keys,
    endpoint::{CONFIG, Endpoint},
};
use crate::{
    Error, Options,
    context::Context,
    error::Doing,
    options::{self, ServerUrl},
    resources::{SECRETS, paths},
};

const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);
const RETRY_AFTER: Duration = Duration::from_secs(300);

/// What a kubeconfig is made from. A change to any of this could stop the last one from working.
#[derive(PartialEq)]
struct Inputs {
    endpoint: Endpoint,
    cas: Authorities,
    revoked_until: Option<SystemTime>,
}

pub(super) struct AdminKubeconfig {
    pub(super) server: ServerUrl,
    pub(super) file: PathBuf,
    /// With the time at which it is due again.
    exported: Option<(Inputs, SystemTime)>,
}

impl AdminKubeconfig {
    /// `port` is the listener's.
    pub(super) fn new(options: &Options, port: u16) -> Result<Self, Error> {
        let server = match &options.out_kube_config_server {
            Some(server) => server.clone(),
            None => options::server_url(&options.local_url(port))
                .map_err(|error| Error::Usage(error.to_string()))?,
        };
        Ok(Self {
            server,
            file: path::absolute(options.data_dir.join("kubeconfig"))
                .doing("resolve the data folder")?,
            exported: None,
        })
    }

    /// Issues the kubeconfig anew when it is a month old, or would stop working.
    pub(super) async fn export(
        &mut self,
        context: &Context,
        keys: &Keys,
        endpoint: Endpoint,
    ) -> Result<(), Error> {
        let inputs = Inputs {
            endpoint,
            cas: keys.cas().clone(),
            revoked_until: keys.revoked_until(Keys::ADMIN),
        };

        if let Some((last, due)) = &self.exported
            && *last == inputs
            && SystemTime::now() < *due
        {
            return Ok(());
        }

        let admin = keys.issue_master(Keys::ADMIN, LIFETIME)?;
        let endpoint = &inputs.endpoint;
        let Context { names, options, .. } = context;
        let name = options
            .export
            .kube_config_context_name
            .as_ref()
            .unwrap_or(&names.cluster);
        let mut files = endpoint.files(name, &self.server, keys, &admin);
        let config = files[CONFIG].clone();
        files.insert(Endpoint::FILE, json!(endpoint).to_string());
        store(context, &Endpoint::key(names), files).await?;

        let mut pause = RENEW_AFTER;
        for further in &options.export.out_kube_config_secret {
            let namespace = further.namespace.as_ref().unwrap_or(&names.host_namespace);
            let name = further.context.as_ref().unwrap_or(name);
            let server = further.server.as_ref().unwrap_or(&self.server);
            let files = endpoint.files(name, server, keys, &admin);
            // Others can delete that Secret, which must not keep the cluster from starting.
            if let Err(error) = store(context, &Key::new(namespace, &further.name), files).await {
                tracing::error!("{error}; this will be tried again");
                pause = RETRY_AFTER;
            }
        }
        kubeveil_certs::write_private(&self.file, &config)?;

        self.exported = Some((inputs, SystemTime::now() + pause));
        Ok(())
    }
}

/// Puts `files` into a host Secret, whose other keys stay.
async fn store(context: &Context, key: &Key, files: BTreeMap<&str, String>) -> Result<(), Error> {
    let api = context.host.api(&SECRETS);
    let action = format!("write the host Secret {key}");
    let mut new = context.owner.owned(key);
    if key.namespace != context.names.host_namespace {
        // The host deletes an object whose owner is not in its own namespace.
        new.remove(paths::OWNER_REFERENCES);
    }
    let mut secret = api.get(key).await.doing(&action)?.unwrap_or(new);
    for (name, text) in files {
        secret["data"][name] = STANDARD.encode(text).into();
    }
    match api.save(&secret).await {
        // Another replica has just written the like.
        Err(error) if error.code() == Some(409) => Ok(()),
        saved => saved.map(drop).doing(action),
    }
}
