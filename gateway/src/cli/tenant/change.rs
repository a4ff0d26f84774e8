//! The commands that set one field of a tenant's spec.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::create::expiry_in;
use super::{await_ready, get};
use crate::cli::{output, values};
use crate::host::Client;
use crate::model::tenant::TenantName;

/// A tenant that expires sooner than this is not resumed, since it would be deleted at once.
const LAST_MOMENT: Duration = Duration::from_secs(60);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
pub(in crate::cli) struct Extend {
    /// The tenant
    name: TenantName,
    /// How long it is to live from now. An expiry that is later already stays
    #[arg(
        long,
        env = "KUBEVEIL_TENANT_TTL",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    ttl: Duration,
}

#[derive(Args)]
pub(in crate::cli) struct Suspension {
    /// The tenant
    name: TenantName,
    /// How long to wait
    #[arg(
        long,
        env = "KUBEVEIL_TIMEOUT",
        default_value = "2m",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    timeout: Duration,
}

impl Extend {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let name = &self.name;
        let tenant = get(client, &self.name).await?;
        ensure!(
            tenant.metadata.deletion_timestamp.is_none(),
            "the tenant {name} is being deleted"
        );
        let present = tenant
            .spec
            .expires_at
            .with_context(|| format!("the tenant {name} does not expire"))?;

        let asked = present.max(expiry_in(self.ttl)?);
        set(client, name, json!({"expiresAt": asked})).await?;

        // The gateway may shorten the expiry to what the tenant's template allows.
        await_ready(client, name, SETTLE_TIMEOUT).await?;
        let granted = get(client, name).await?.spec.expires_at;
        let end = granted.as_ref().unwrap_or(&asked);
        if end.0.as_second() < asked.0.as_second() {
            eprintln!("Its template allows no later expiry.");
        }
        output::print(format!("tenant {name} expires at {:.0}\n", end.0))
    }
}

impl Suspension {
    pub(super) async fn run(self, client: &Client, is_on: bool) -> Result<()> {
        let name = &self.name;
        let end = get(client, &self.name).await?.spec.expires_at;
        if !is_on && end.is_some_and(|end| end.0 < Timestamp::now() + LAST_MOMENT) {
            bail!(
                "the tenant {name} would expire at once; first run `kubeveil tenant extend {name} \
                 --ttl 48h`"
            );
        }

        set(client, name, json!({"suspended": is_on.then_some(true)})).await?;
        await_ready(client, name, self.timeout).await?;

        if is_on {
            eprintln!(
                "Its pods go on running, and so does any watch or terminal that they opened \
                 straight at the host."
            );
        }
        let state = if is_on { "suspended" } else { "resumed" };
        output::print(format!("tenant {name} {state}\n"))
    }
}

pub(super) async fn protect(client: &Client, name: &TenantName, is_on: bool) -> Result<()> {
    let ends_expiry = is_on && get(client, name).await?.spec.expires_at.is_some();
    let spec = if is_on {
        json!({"protected": true, "expiresAt": null})
    } else {
        json!({"protected": null})
    };
    set(client, name, spec).await?;

    if ends_expiry {
        eprintln!("It no longer expires.");
    }
    output::print(format!(
        "tenant {name} is {}protected\n",
        if is_on { "" } else { "no longer " }
    ))
}

async fn set(client: &Client, name: &TenantName, spec: Value) -> Result<()> {
    // For a tenant that is missing, `get` has a better message than the patch would.
    get(client, name).await?;
    client
        .tenants()
        .merge(name.as_str(), &json!({"spec": spec}))
        .await?;
    Ok(())
}
