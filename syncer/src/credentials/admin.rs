//! The admin's kubeconfig, in the data folder and on the host.

use std::{
    path::{self, PathBuf},
    time::{Duration, SystemTime},
};

use kubeveil_certs::Authorities;

use super::{Keys, endpoint::Endpoint};
use crate::{
    Error, Options,
    context::Context,
    error::Doing,
    options::{self, ServerUrl},
};

const LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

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

        if let Some((last, issued_at)) = &self.exported
            && *last == inputs
            && issued_at.elapsed().unwrap_or_default() < RENEW_AFTER
        {
            return Ok(());
        }

        let admin = keys.issue_master(Keys::ADMIN, LIFETIME)?;
        let endpoint = &inputs.endpoint;
        let config = endpoint.kubeconfig(&context.names.cluster, &self.server, keys, &admin);
        endpoint.store(context, &config).await?;
        kubeveil_certs::write_private(&self.file, &config)?;

        self.exported = Some((inputs, SystemTime::now()));
        Ok(())
    }
}
