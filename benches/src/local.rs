//! A real control plane that lasts for one run.

use std::time::Duration;

use anyhow::Result;
use kubeveil_control_plane::{ControlPlane, Finder};
use tempfile::TempDir;

use crate::{Endpoint, Login};

/// A control plane on loopback. Dropping it ends it and removes its data.
pub struct LocalCluster {
    /// Its processes.
    pub control_plane: ControlPlane,
    /// Its API server, as an administrator.
    pub admin: Endpoint,
    _data: TempDir,
}

impl LocalCluster {
    /// Starts one, and waits until it is ready.
    pub async fn start() -> Result<Self> {
        let data = tempfile::Builder::new()
            .prefix("kubeveil-benches-")
            .tempdir()?;
        let control_plane = ControlPlane::builder(Finder::new().find().await?, data.path())
            .start()
            .await?;
        let pki = control_plane.pki();
        let login = Login::Certificate(pki.issue_admin(Duration::from_secs(24 * 3600))?);
        let admin = Endpoint::new(control_plane.url(), pki.ca().certificate_pem(), login)?;
        Ok(Self {
            control_plane,
            admin,
            _data: data,
        })
    }
}
