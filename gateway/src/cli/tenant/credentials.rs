//! `kubeveil tenant credentials`.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::cli::output;
use crate::host::Client;
use crate::model::tenant::{IssuedCredential, Tenant, TenantName};

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    credential: &'a IssuedCredential,
    status: &'static str,
}

pub(super) async fn list(
    client: &Client,
    name: &TenantName,
    options: output::Options,
) -> Result<()> {
    let tenant = super::get(client, name).await?;
    let mut items = Vec::from_iter(tenant.credentials().map(|(_, credential)| Listed {
        credential,
        status: status(&tenant, credential),
    }));
    items.sort_by_key(|item| (&item.credential.user, &item.credential.groups));
    options.print(&json!({"items": items}), || {
        if items.is_empty() {
            eprintln!("None is recorded. Issue one with `kubeveil kubeconfig {name}`.");
            return String::new();
        }
        output::table(
            ["USER", "GROUPS", "STATUS", "LAST ISSUED", "EXPIRES"],
            items.iter().map(row),
        )
    })
}

fn status(tenant: &Tenant, credential: &IssuedCredential) -> &'static str {
    if tenant.has_revoked(credential) {
        "Revoked"
    } else if credential.expires_at.0 < Timestamp::now() {
        "Expired"
    } else {
        "Valid"
    }
}

fn row(Listed { credential, status }: &Listed<'_>) -> [String; 5] {
    let groups = match &credential.groups[..] {
        [] => "<none>".into(),
        groups => groups.join(","),
    };
    [
        credential.user.clone(),
        groups,
        (*status).into(),
        format!("{:.0}", credential.issued_at.0),
        format!("{:.0}", credential.expires_at.0),
    ]
}
