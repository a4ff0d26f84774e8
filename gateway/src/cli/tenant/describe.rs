//! `kubeveil tenant describe`.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kubeveil_controller::Json;
use kubeveil_translate::NameMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output;
use crate::host::{Client, Outcome, objects};
use crate::model::crd_budget::CrdAmount;
use crate::model::host_names::TenantNames;
use crate::model::tenant::{ADMIN_GROUP, ADMIN_ROLE, Tenant, TenantName};
use crate::quota::Footprint;

const PARALLEL_READS: usize = 8;
/// What a table shows for a use that has not been counted yet.
const UNKNOWN: &str = "<unknown>";

#[derive(Serialize)]
struct Description {
    tenant: Tenant,
    namespaces: Vec<Namespace>,
    /// `None` for a caller who may not list the host's CRDs.
    crds: Option<CrdAmount>,
    /// `None` for a caller who may not list its namespaces, pods and claims.
    usage: Option<Footprint>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Namespace {
    name: String,
    host_name: String,
    phase: String,
    quota: BTreeMap<String, Usage>,
}

#[derive(Serialize)]
struct Usage {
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

    let names = TenantNames::of(name)?.listing(&tenant);
    let reads = found
        .iter()
        .map(|namespace| Namespace::read(client, &names, namespace));
    let namespaces = stream::iter(reads)
        .buffered(PARALLEL_READS)
        .try_collect()
        .await?;
    let definitions = client.definitions(Some(name)).await.unless(403)?;
    let crds = definitions.map(|all| CrdAmount::of(all.iter().map(|one| one.summary.bytes)));
    let names = Vec::from_iter(found.iter().map(Json::name));
    let usage = Footprint::count(client, &names)
        .await
        .unless(403)?
        .filter(|_| !names.is_empty());
    let description = Description {
        tenant,
        namespaces,
        crds,
        usage,
    };
    options.print(&description, || description.text())
}

impl Namespace {
    async fn read(client: &Client, names: &TenantNames, namespace: &Value) -> Result<Self> {
        let host_name = namespace.name();
        let metadata = json!({"namespace": host_name, "name": "kubeveil-quota"});
        let guard = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata});
        let live = objects::live(client, &guard).await?.unwrap_or_default();

        let mut quota = BTreeMap::new();
        for (resource, hard) in live.entries("spec.hard") {
            let usage = Usage {
                used: live.at("status.used")[resource].as_str().map(String::from),
                hard: hard.into(),
            };
            quota.insert(resource.into(), usage);
        }

        Ok(Self {
            name: names
                .namespace_to_virtual(host_name)
                .unwrap_or(host_name)
                .into(),
            host_name: host_name.into(),
            phase: namespace.text("status.phase").into(),
            quota,
        })
    }
}

impl Description {
    fn text(&self) -> String {
        [
            output::table(["Name:", &self.tenant.name_any()], self.facts()),
            section(
                "Conditions",
                ["TYPE", "STATUS", "REASON", "AGE", "MESSAGE"],
                self.conditions(),
            ),
            section("Access", ["ROLE", "KIND", "NAME"], self.access()),
            section("Allowed", ["WHAT", "VALUES"], self.allowances()),
            section(
                "Namespaces",
                ["NAME", "ON THE HOST", "STATUS"],
                self.names(),
            ),
            section(
                "Quota",
                ["NAMESPACE", "RESOURCE", "USED", "HARD"],
                self.quotas(),
            ),
            section("Revoked", ["USER", "IF ISSUED BEFORE"], self.revocations()),
        ]
        .concat()
    }

    fn facts(&self) -> impl Iterator<Item = [String; 2]> {
        let Self {
            tenant,
            namespaces,
            crds,
            usage,
        } = self;
        let spec = &tenant.spec;
        let state = match tenant.spec.unreadable() {
            Some(cause) => format!("{}: {cause}", super::state(tenant)),
            None => super::usage::state(tenant),
        };
        // A pipeline may not list the host's namespaces, and has only the gateway's count.
        let used = if namespaces.is_empty() {
            tenant.status.as_ref().map_or(0, |status| status.namespaces) as usize
        } else {
            namespaces.len()
        };
        let limit = spec.effective_namespace_limit();
        let or_none = |text: &Option<String>| text.as_deref().unwrap_or("<none>").to_owned();

        let facts = [
            ("Status:", state),
            (
                "Age:",
                output::age(tenant.metadata.creation_timestamp.as_ref()),
            ),
            ("Expires in:", super::time_left(tenant)),
            ("Template:", or_none(&spec.template)),
            ("Owner:", or_none(&spec.owner)),
            ("Protected:", spec.protected.to_string()),
            (
                "Pod Security:",
                format!("{:?}", spec.pod_security).to_lowercase(),
            ),
            ("Namespace limit:", format!("{used} of {limit} used")),
            ("Object limit:", spec.effective_object_limit().to_string()),
            (
                "CRD limit:",
                crds.map_or(UNKNOWN.into(), |used| {
                    format!("{} used", used.out_of(spec.crd_limit.for_tenant()))
                }),
            ),
        ];
        facts
            .into_iter()
            .chain(super::usage::facts(tenant, *usage))
            .map(|(label, value)| [label.into(), value])
    }

    fn conditions(&self) -> impl Iterator<Item = [String; 5]> {
        let status = self.tenant.status.clone().unwrap_or_default();
        status.conditions.into_iter().map(|condition| {
            let age = output::age(Some(&condition.last_transition_time));
            [
                condition.type_,
                condition.status,
                condition.reason,
                age,
                condition.message,
            ]
        })
    }

    fn names(&self) -> impl Iterator<Item = [String; 3]> {
        self.namespaces
            .iter()
            .map(|one| [&one.name, &one.host_name, &one.phase].map(String::clone))
    }

    /// The quota of the whole tenant, and then that of each namespace.
    fn quotas(&self) -> Vec<[String; 4]> {
        let limits = &self.tenant.spec.quota;
        let status = self.tenant.status.clone().unwrap_or_default();
        let counted = status
            .quota
            .unwrap_or_default()
            .in_use(limits)
            .unwrap_or_default();

        let mut rows = Vec::new();
        for (resource, hard) in limits {
            let used = counted
                .get(resource)
                .and_then(Value::as_str)
                .unwrap_or(UNKNOWN);
            let hard = hard.to_string();
            rows.push(["<all>", resource, used, hard.trim_matches('"')].map(String::from));
        }
        for namespace in &self.namespaces {
            for (resource, Usage { used, hard }) in &namespace.quota {
                let used = used.as_deref().unwrap_or(UNKNOWN);
                rows.push([&namespace.name, resource, used, hard].map(String::from));
            }
        }
        rows
    }

    fn revocations(&self) -> impl Iterator<Item = [String; 2]> {
        let status = self.tenant.status.clone().unwrap_or_default();
        status
            .revocations
            .into_iter()
            .map(|(user, until)| [user, format!("{:.0}", until.0)])
    }

    fn access(&self) -> Vec<[String; 3]> {
        let mut rows = vec![[ADMIN_ROLE, "Group", ADMIN_GROUP].map(String::from)];
        for access in &self.tenant.spec.access {
            let mut add = |kind: &str, name: &str| {
                rows.push([&access.role, kind, name].map(String::from));
            };
            for group in &access.groups {
                add("Group", group);
            }
            for user in &access.users {
                add("User", user);
            }
            for account in &access.service_accounts {
                add(
                    "ServiceAccount",
                    &format!("{}/{}", account.namespace, account.name),
                );
            }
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
