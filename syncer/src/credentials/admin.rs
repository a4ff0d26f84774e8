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

/// What it is made from: the server, the CAs, and the admin's last revocation.
type Basis = (Endpoint, Authorities, Option<SystemTime>);

pub(super) struct AdminKubeconfig {
    pub(super) server: ServerUrl,
    pub(super) file: PathBuf,
    exported: Option<(Basis, SystemTime)>,
}

impl AdminKubeconfig {
    /// `port` is the listener's.
    pub(super) fn new(options: &Options, port: u16) -> Result<Self, Error> {
        let local = || options::server_url(&options.local_url(port)).map_err(Error::Usage);
        Ok(Self {
            server: options
                .out_kube_config_server
                .clone()
                .map_or_else(local, Ok)?,
            file: path::absolute(options.data_dir.join("kubeconfig"))
                .doing("resolve the data folder")?,
            exported: None,
        })
    }

    /// Issues it anew when it is a month old, or would stop working.
    pub(super) async fn export(
        &mut self,
        context: &Context,
        keys: &Keys,
        endpoint: Endpoint,
    ) -> Result<(), Error> {
        let basis = (
            endpoint,
            keys.cas().clone(),
            keys.revoked_until(Keys::ADMIN),
        );
        let is_young = |at: &SystemTime| at.elapsed().unwrap_or_default() < RENEW_AFTER;
        if self
            .exported
            .as_ref()
            .is_some_and(|(last, at)| *last == basis && is_young(at))
        {
            return Ok(());
        }
        let admin = keys.issue_master(Keys::ADMIN, LIFETIME)?;
        let config = basis
            .0
            .kubeconfig(&context.names.cluster, &self.server, keys, &admin);
        basis.0.store(context, &config).await?;
        kubeveil_certs::write_private(&self.file, &config)?;
        self.exported = Some((basis, SystemTime::now()));
        Ok(())
    }
}
