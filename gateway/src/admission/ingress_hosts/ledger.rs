//! The hosts that have been admitted, and that some replica's watch may not show yet.
//!
//! They are in one ConfigMap. A write of it fails if another replica was first.

use std::collections::BTreeSet;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::jiff::Timestamp;
use kubeveil_controller::Json;
use kubeveil_proxy::Status;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::host::resources::CONFIG_MAPS;
use crate::host::{Api, Client, Outcome, record};
use crate::model::host_names::SYSTEM_NAMESPACE;

/// The host gives a write one minute. The rest is for the watches, and for clocks that differ.
pub(super) const HOLD: Duration = Duration::from_secs(120);

const NAME: &str = "kubeveil-ingress-hosts";
/// A ConfigMap holds 1 MiB.
const MAX_BYTES: usize = 1000 << 10;
const MAX_BYTES_OF_A_TENANT: usize = 100 << 10;

/// The hosts that one write adds to an Ingress.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) tenant: String,
    pub(super) uid: String,
    /// The resourceVersion that the write builds on, or zero. Once the Ingress has a later one, the
    /// write has been made or can no longer be.
    pub(super) after: u64,
    pub(super) hosts: BTreeSet<String>,
    since: Timestamp,
}

pub(super) struct Ledger {
    claims: Vec<Claim>,
    /// `None` before the first claim.
    resource_version: Option<String>,
}

impl Claim {
    pub(super) fn new(tenant: String, uid: &str, after: u64, hosts: BTreeSet<String>) -> Self {
        Self {
            tenant,
            uid: uid.into(),
            after,
            hosts,
            since: Timestamp::now(),
        }
    }
}

impl Ledger {
    pub(super) async fn read(client: &Client) -> Result<Self, Status> {
        let Some(stored) = api(client).get(NAME).await? else {
            return Ok(Self {
                claims: Vec::new(),
                resource_version: None,
            });
        };
        let mut claims: Vec<Claim> = serde_json::from_str(stored.text("data.claims")).map_err(|_| {
            Status::unavailable(format!("the host's ConfigMap {SYSTEM_NAMESPACE}/{NAME} is damaged; its operator must delete it"))
        })?;
        let oldest = Timestamp::now() - HOLD;
        claims.retain(|claim| claim.since > oldest);
        Ok(Self {
            claims,
            resource_version: Some(stored.resource_version().into()),
        })
    }

    pub(super) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    /// Returns false if the ledger has changed since it was read.
    pub(super) async fn add(mut self, client: &Client, claim: Claim) -> Result<bool, Status> {
        let tenant = claim.tenant.clone();
        self.claims.push(claim);
        let text = json!(self.claims).to_string();
        let own = Vec::from_iter(self.claims.iter().filter(|claim| claim.tenant == tenant));
        if text.len() > MAX_BYTES || json!(own).to_string().len() > MAX_BYTES_OF_A_TENANT {
            let why = "too many Ingress hosts are new; try again in two minutes";
            return Err(Status::new(StatusCode::TOO_MANY_REQUESTS, why));
        }

        let mut object = json!({"metadata": {"name": NAME}, "data": {"claims": text}});
        let written = if let Some(version) = self.resource_version {
            object.set("metadata.resourceVersion", version);
            api(client).merge(NAME, &object).await
        } else {
            let owner = record::owner_reference(client).await?;
            object.set("metadata.ownerReferences", Vec::from_iter(owner));
            api(client).create(&object).await
        };
        Ok(written.unless(409)?.is_some())
    }
}

fn api(client: &Client) -> Api {
    client.api(&CONFIG_MAPS).within(SYSTEM_NAMESPACE)
}
