//! `kubeveil explain`: the gateway's own translator, with no host.

mod changes;
mod path;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use kubeveil_controller::Json;
use kubeveil_program::dns_names;
use kubeveil_translate::{ApiRequest, BodyFormat, Layout, Translator};
use serde_json::{Value, json};

use super::{file, output};
use crate::host::resource_of;
use crate::kinds::{self, Serving};
use crate::model::host_names::TenantNames;
use crate::model::schema::Namespaced;
use crate::model::tenant::TenantName;
use crate::serve::ConfigSource;

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).args(["path", "filename"]))]
pub(super) struct Explain {
    /// A request's path and query, such as /api/v1/namespaces/shop/pods
    path: Option<String>,
    /// A YAML or JSON file with objects, or - for standard input
    #[arg(long, short, env = "KUBEVEIL_FILENAME", value_name = "FILE")]
    filename: Option<PathBuf>,
    /// The tenant, which need not exist
    #[arg(long, short, env = "KUBEVEIL_TENANT", value_name = "NAME")]
    tenant: TenantName,
    /// Whose names to rewrite to
    #[arg(
        long,
        env = "KUBEVEIL_TO",
        default_value = "host",
        value_name = "SIDE",
        ignore_case = true
    )]
    to: Side,
    /// The gateway's configuration file, for its shared resources
    #[arg(long, env = "KUBEVEIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The objects' resource, where it is not the regular plural of their kind
    #[arg(
        long,
        env = "KUBEVEIL_RESOURCE",
        value_name = "PLURAL",
        conflicts_with = "path"
    )]
    resource: Option<String>,
    #[command(flatten)]
    options: output::Options,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Host,
    Tenant,
}

impl Explain {
    pub(super) fn run(self) -> Result<()> {
        let config = ConfigSource::open(self.config.as_deref())?.current();
        let mut sharing = config.sharing();
        sharing.retain(|shared| shared.is_with(&self.tenant));
        let groups = sharing.iter().map(|shared| shared.group.clone()).collect();
        let offered = Namespaced::new(sharing)?;
        let names = Arc::new(TenantNames::of(&self.tenant)?.sharing(groups));
        let translator = Translator::new(Arc::new(config.translation_rules()?), names);

        if let Some(path) = &self.path {
            return self.explain_path(&translator, &offered, path);
        }
        let file = self.filename.as_deref().context("give a path or -f")?;
        self.explain_file(&translator, &offered, file)
    }

    fn explain_path(
        &self,
        translator: &Translator,
        offered: &Namespaced,
        path: &str,
    ) -> Result<()> {
        let given = path::parse(path)?;
        let (tenant, host) = match self.to {
            Side::Host => (given.clone(), translator.url_to_host(&given)?),
            Side::Tenant => (path::to_tenant(translator, &given)?, given),
        };

        if let Some(note) = path::note(offered, &tenant)? {
            eprintln!("note: {note}");
        }
        if let Some(resource) = host.resource() {
            let name = resource
                .name
                .as_ref()
                .filter(|_| resource.is("", "namespaces"));
            if let Some(namespace) = name.or(resource.namespace.as_ref()) {
                warn_if_impossible(namespace);
            }
        }

        let result = if self.to == Side::Host {
            &host
        } else {
            &tenant
        };
        let data = json!({"tenant": tenant.url(), "host": host.url()});
        self.options.print(&data, || result.url() + "\n")
    }

    fn explain_file(
        &self,
        translator: &Translator,
        offered: &Namespaced,
        file: &Path,
    ) -> Result<()> {
        let mut rewritten = Vec::new();
        let mut rows = Vec::new();
        let mut resources = BTreeSet::new();
        for object in file::read(file).with_context(|| file.display().to_string())? {
            let name = format!("{}/{}", object.text("kind"), object.name());
            let request = self.request_for(&object).context(name.clone())?;
            let after = self
                .rewrite(translator, &request, &object)
                .context(name.clone())?;
            let (tenant, host) = if self.to == Side::Host {
                (&object, &after)
            } else {
                (&after, &object)
            };
            warn_if_impossible(namespace_of(host));

            for change in changes::between(tenant, host) {
                rows.push([name.clone(), change.field, change.tenant, change.host]);
            }
            if let Some(resource) = request.resource() {
                resources.insert((resource.group.clone(), resource.plural.clone()));
            }
            rewritten.push(after);
        }

        for (group, plural) in resources {
            // The table of changes says all that there is to say of a prefixed kind.
            let is_prefixed = matches!(kinds::serving(&group, &plural), Some(Serving::Prefixed(_)));
            if !is_prefixed && !offered.contains(&group, &plural) {
                eprintln!("note: {}", path::not_forwarded(&group, &plural));
            }
        }

        let data = match <[Value; 1]>::try_from(rewritten) {
            Ok([only]) => only,
            Err(items) => json!({"apiVersion": "v1", "kind": "List", "items": items}),
        };
        self.options.print(&data, || {
            if rows.is_empty() {
                eprintln!("No field changes.");
                return String::new();
            }
            output::table(["OBJECT", "FIELD", "TENANT", "HOST"], rows)
        })
    }

    /// The request that would create `object`. The translator picks its rules by URL, not by kind.
    fn request_for(&self, object: &Value) -> Result<ApiRequest> {
        let guess = resource_of(object);
        let (group, _) = guess.group_version();
        let plural = self
            .resource
            .as_deref()
            .and_then(|given| given.split('.').next())
            .unwrap_or(&guess.plural);
        let root = if group.is_empty() { "api" } else { "apis" };
        let path = format!("/{root}/{}/{plural}", guess.api_version);
        let request = ApiRequest::parse("POST", &path).ok();

        // An apiVersion or a kind with slashes in it would parse as some other request.
        let is_meant = |request: &ApiRequest| {
            request
                .resource()
                .is_some_and(|found| found.is(group, plural) && found.name.is_none())
        };
        request
            .filter(is_meant)
            .context("its apiVersion and kind name no resource")
    }

    fn rewrite(
        &self,
        translator: &Translator,
        request: &ApiRequest,
        object: &Value,
    ) -> Result<Value> {
        let body = serde_json::to_vec(object)?.into();
        if self.to == Side::Host {
            let (_, body) = translator.body_to_host(request, BodyFormat::Json, body)?;
            return Ok(serde_json::from_slice(&body)?);
        }

        let namespace = namespace_of(object);
        ensure!(
            namespace.is_empty() || translator.names().namespace_to_virtual(namespace).is_some(),
            "the namespace {namespace} is not the tenant's, so it is never shown this"
        );

        let mut patcher = translator.json_to_virtual(request, Layout::Object);
        let mut slices = Vec::new();
        patcher.feed(body, &mut slices)?;
        patcher.finish()?;
        Ok(serde_json::from_slice(&slices.concat())?)
    }
}

fn namespace_of(object: &Value) -> &str {
    if object["kind"] == "Namespace" {
        object.name()
    } else {
        object.namespace()
    }
}

fn warn_if_impossible(host_namespace: &str) {
    if !host_namespace.is_empty() && !dns_names::is_label(host_namespace) {
        eprintln!(
            "note: the host can have no namespace {host_namespace:?}; a name is up to 63 \
             lower-case letters, digits and inner hyphens"
        );
    }
}
