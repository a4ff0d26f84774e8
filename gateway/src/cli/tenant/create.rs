//! `kubeveil tenant create`.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kubeveil_controller::Json;
use serde_json::json;

use super::{await_ready, find, get, state};
use crate::cli::{output, values};
use crate::host::resources::SELF_SUBJECT_REVIEWS;
use crate::host::{Client, Outcome};
use crate::model::tenant::{TEMPLATE_REASON, Tenant, TenantName, TenantSpec};
use crate::reconcile::check_prefix;

#[derive(Args)]
pub(in crate::cli) struct Create {
    /// Up to 30 lower-case letters, digits and single inner hyphens
    pub(in crate::cli) name: TenantName,
    /// Take the spec from this template in the gateway's configuration
    #[arg(long, env = "KUBEVEIL_TEMPLATE", value_name = "NAME")]
    pub(in crate::cli) template: Option<String>,
    /// Delete the tenant, with all that it has, after this long
    #[arg(
        long,
        env = "KUBEVEIL_TENANT_TTL",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    ttl: Option<Duration>,
    /// How long to wait
    #[arg(
        long,
        env = "KUBEVEIL_TIMEOUT",
        default_value = "2m",
        value_name = "DURATION",
        value_parser = values::duration
    )]
    pub(in crate::cli) timeout: Duration,
}

impl Create {
    pub(super) async fn run(self, client: &Client) -> Result<()> {
        let tenant = Tenant::new(self.name.as_str(), TenantSpec::default());
        let end = self.make(client, tenant).await?;
        output::print(format!("tenant {} created{end}\n", self.name))
    }

    /// Whose the tenant will be.
    pub(in crate::cli) async fn owner(&self, client: &Client) -> Result<Option<String>> {
        match self.template {
            Some(_) => who_am_i(client).await.map(Some),
            None => Ok(None),
        }
    }

    /// Creates `tenant` with what the flags add. Returns the words that tell of its expiry.
    pub(in crate::cli) async fn make(&self, client: &Client, mut tenant: Tenant) -> Result<String> {
        let name = &self.name;
        if self.template.is_some() {
            tenant.spec.owner = self.owner(client).await?;
            tenant.spec.template.clone_from(&self.template);
        }
        tenant.spec.expires_at = self.ttl.map(expiry_in).transpose()?;

        if !create_object(client, name, &tenant).await? {
            bail!("the tenant {name} exists already; get access with `kubeveil kubeconfig {name}`");
        }

        if let Err(error) = await_ready(client, name, self.timeout).await {
            // A tenant whose template was refused holds nothing, and would be in the way of a
            // second try.
            let tenant = find(client, name).await?;
            if tenant.is_some_and(|tenant| state(&tenant) == TEMPLATE_REASON) {
                client.tenants().delete(name.as_str()).await?;
            }
            return Err(error);
        }

        // The template may have shortened the expiry, so it is read back.
        let end = if self.ttl.is_some() {
            get(client, name).await?.spec.expires_at
        } else {
            None
        };
        Ok(end
            .map(|end| format!("; it expires at {:.0}", end.0))
            .unwrap_or_default())
    }
}

/// Returns whether the tenant is new.
pub(in crate::cli) async fn create(
    client: &Client,
    name: &TenantName,
    spec: TenantSpec,
) -> Result<bool> {
    create_object(client, name, &Tenant::new(name.as_str(), spec)).await
}

/// Like [`create`], for a Tenant that has more than a spec.
async fn create_object(client: &Client, name: &TenantName, tenant: &Tenant) -> Result<bool> {
    match check_prefix(client, name).await {
        Ok(Some(taken)) => return Err(taken.into()),
        // A pipeline may not list namespaces. The gateway checks the prefix too.
        Err(error) if !error.is(403) => return Err(error.into()),
        _ => {}
    }

    let created = client.tenants().create(tenant).await.unless(409)?;
    Ok(created.is_some())
}

/// The time `ttl` from now, plus a second, because the host drops the fraction.
pub(super) fn expiry_in(ttl: Duration) -> Result<Time> {
    let expiry = SystemTime::now() + ttl + Duration::from_secs(1);
    Ok(Time(expiry.try_into()?))
}

async fn who_am_i(client: &Client) -> Result<String> {
    let answer = client.api(&SELF_SUBJECT_REVIEWS).create(&json!({})).await;
    let answer = answer.trying_to("ask the host who we are")?;
    answer
        .at("status.userInfo.username")
        .as_str()
        .map(String::from)
        .context("the host does not say who we are")
}
