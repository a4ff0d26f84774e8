//! `kubeveil tenant describe`.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kubeveil_controller::Json;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output;
use crate::host::{Client, objects};
use crate::model::tenant::{ADMIN_GROUP, ADMIN_ROLE, Tenant, TenantName};

const PARALLEL_READS: usize = 8;

#[derive(Serialize)]
struct Description {
    tenant: Tenant,
    namespaces: Vec<Namespace>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Namespace {
    name: String,
    host_name: String,
    phase: String,
    quota: BTreeMap<String, Use>,
}

#[derive(Serialize)]
struct Use {
    /// `None` until the host has counted.
    used: Option<String>,
    hard: String,
}

pub(super) async fn describe(
    client: &Client,
    name: &TenantName,
    options: output::Options,
) -> Result<()> {
    let tenant = super::get(client, name).await?;
    let found = match super::namespaces(client, &tenant).await {
        Err(error) if error.is(403) => {
            eprintln!("warning: its namespaces are left out, since you may not list the host's");
            Vec::new()
        }
        found => found?,
    };
    let reads = found
        .iter()
        .map(|namespace| Namespace::read(client, name, namespace));
    let namespaces = stream::iter(reads)
        .buffered(PARALLEL_READS)
        .try_collect()
        .await?;
    let description = Description { tenant, namespaces };
    options.print(&description, || description.text())
}

impl Namespace {
    async fn read(client: &Client, tenant: &TenantName, namespace: &Value) -> Result<Self> {
        let host_name = namespace.text("metadata.name");
        let metadata = json!({"namespace": host_name, "name": "kubeveil-quota"});
        let guard = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata});
        let quota = objects::live(client, &guard).await?.unwrap_or_default();
        let quota = quota.entries("spec.hard").map(|(resource, hard)| {
            let used = quota.at("status.used")[resource].as_str().map(String::from);
            (
                resource.into(),
                Use {
                    used,
                    hard: hard.into(),
                },
            )
        });
        Ok(Self {
            name: host_name
                .strip_prefix(&tenant.namespace_prefix())
                .unwrap_or(host_name)
                .into(),
            host_name: host_name.into(),
            phase: namespace.text("status.phase").into(),
            quota: quota.collect(),
        })
    }
}

impl Description {
    fn text(&self) -> String {
        let Self { tenant, namespaces } = self;
        let status = tenant.status.clone().unwrap_or_default();
        let state = match tenant.spec.unreadable() {
            Some(cause) => format!("{}: {cause}", super::state(tenant)),
            None => super::state(tenant).into(),
        };
        // A pipeline may not list the host's namespaces, and has only the gateway's count.
        let used = if namespaces.is_empty() {
            status.namespaces as usize
        } else {
            namespaces.len()
        };
        let facts = [
            ["Status:".into(), state],
            [
                "Age:".into(),
                output::age(tenant.metadata.creation_timestamp.as_ref()),
            ],
            ["Expires in:".into(), super::time_left(tenant)],
            [
                "Template:".into(),
                tenant.spec.template.as_deref().unwrap_or("<none>").into(),
            ],
            [
                "Owner:".into(),
                tenant.spec.owner.as_deref().unwrap_or("<none>").into(),
            ],
            ["Protected:".into(), tenant.spec.protected.to_string()],
            [
                "Pod Security:".into(),
                format!("{:?}", tenant.spec.pod_security).to_lowercase(),
            ],
            [
                "Namespace limit:".into(),
                format!("{used} of {} used", tenant.spec.effective_namespace_limit()),
            ],
            [
                "Object limit:".into(),
                tenant.spec.effective_object_limit().to_string(),
            ],
        ];
        let conditions = status.conditions.into_iter().map(|condition| {
            let age = output::age(Some(&condition.last_transition_time));
            [
                condition.type_,
                condition.status,
                condition.reason,
                age,
                condition.message,
            ]
        });
        let names = namespaces
            .iter()
            .map(|one| [&one.name, &one.host_name, &one.phase].map(String::clone));
        let counted = status
            .quota
            .unwrap_or_default()
            .in_use(&tenant.spec.quota)
            .unwrap_or_default();
        let whole = tenant.spec.quota.iter().map(|(resource, hard)| {
            let used = counted
                .get(resource)
                .and_then(Value::as_str)
                .unwrap_or("<unknown>");
            ["<all>", resource, used, hard.to_string().trim_matches('"')].map(String::from)
        });
        let quotas = namespaces.iter().flat_map(|one| {
            one.quota.iter().map(|(resource, Use { used, hard })| {
                [
                    &one.name,
                    resource,
                    used.as_deref().unwrap_or("<unknown>"),
                    hard,
                ]
                .map(String::from)
            })
        });
        let revocations = status
            .revocations
            .into_iter()
            .map(|(user, until)| [user, format!("{:.0}", until.0)]);
        [
            output::table(["Name:", &tenant.name_any()], facts),
            section(
                "Conditions",
                ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"],
                conditions,
            ),
            section("Access", ["ROLE", "KIND", "NAME"], self.access()),
            section("Allowed", ["WHAT", "VALUES"], self.allowances()),
            section("Namespaces", ["NAME", "ON THE HOST", "STATUS"], names),
            section(
                "Quota",
                ["NAMESPACE", "RESOURCE", "USED", "HARD"],
                whole.chain(quotas),
            ),
            section("Revoked", ["USER", "IF ISSUED BEFORE"], revocations),
        ]
        .concat()
    }

    fn access(&self) -> Vec<[String; 3]> {
        let mut rows = vec![[ADMIN_ROLE, "Group", ADMIN_GROUP].map(String::from)];
        for access in &self.tenant.spec.access {
            let accounts = access
                .service_accounts
                .iter()
                .map(|one| format!("{}/{}", one.namespace, one.name));
            let subjects = (access.groups.iter().map(|name| ("Group", name.clone())))
                .chain(access.users.iter().map(|name| ("User", name.clone())))
                .chain(accounts.map(|name| ("ServiceAccount", name)));
            rows.extend(subjects.map(|(kind, name)| [access.role.clone(), kind.into(), name]));
        }
        rows
    }

    fn allowances(&self) -> Vec<[String; 2]> {
        let allow = json!(self.tenant.spec.allow);
        let lists = allow.as_object().into_iter().flatten().map(|(what, _)| {
            let values: Vec<_> = allow.items(what).iter().filter_map(Value::as_str).collect();
            [what.clone(), values.join(",")]
        });
        lists.filter(|[_, values]| !values.is_empty()).collect()
    }
}

fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter(rows);
    if rows.is_empty() {
        return format!("{title}: <none>\n");
    }
    let table: String = output::table(header, rows)
        .lines()
        .map(|line| format!("  {line}\n"))
        .collect();
    format!("{title}:\n{table}")
}
