//! `list`: the virtual clusters that the chart has installed.

use kubeveil_controller::{Json, Key, Scope};
use kubeveil_program::{print_result, roughly, table};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Error,
    cli::{
        chart::{REPLICAS, chart_selector, version_of},
        target::HostFlags,
    },
    engine::age,
    error::Doing,
    options,
    resources::{SERVICES, STATEFUL_SETS, paths},
};

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only those in this host namespace
    #[arg(long, short, env = "KUBEVEIL_TARGET_NAMESPACE", value_parser = options::dns_label)]
    namespace: Option<String>,
    /// The form of the list
    #[arg(long, short, default_value = "table", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    host: HostFlags,
}

#[derive(Clone, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    namespace: String,
    status: &'static str,
    kubernetes_version: String,
    created: String,
    #[serde(skip)]
    age: String,
}

impl List {
    pub(super) async fn run(self) -> Result<(), Error> {
        const ACTION: &str = "list the virtual clusters";
        let host = self.host.connect().await?;
        let scope = Scope::namespace(self.namespace.as_deref().unwrap_or_default())
            .with_labels(chart_selector());
        let services = host.api(&SERVICES).list_in(&scope).await.doing(ACTION)?;
        let sets = host
            .api(&STATEFUL_SETS)
            .list_in(&scope)
            .await
            .doing(ACTION)?;
        let rows = Vec::from_iter(services.iter().map(|service| {
            row(
                service,
                sets.iter().find(|set| Key::of(set) == Key::of(service)),
            )
        }));

        let text = match self.output {
            Output::Json => serde_json::to_string_pretty(&rows).doing(ACTION)? + "\n",
            Output::Table => table(
                ["NAME", "NAMESPACE", "STATUS", "VERSION", "AGE"],
                rows.into_iter().map(|row| {
                    [
                        row.name,
                        row.namespace,
                        row.status.into(),
                        row.kubernetes_version,
                        row.age,
                    ]
                }),
            ),
        };
        print_result(&text).doing("write to stdout")
    }
}

fn row(service: &Value, set: Option<&Value>) -> Row {
    let status = match set {
        // `helm uninstall` keeps the Service, with the pods that it owns.
        None => "Uninstalled",
        Some(set) if *set.at(REPLICAS) == 0 => "Paused",
        Some(set) if set.at("status.readyReplicas").as_u64() > Some(0) => "Running",
        Some(_) => "Starting",
    };

    Row {
        name: service.name().into(),
        namespace: service.namespace().into(),
        status,
        kubernetes_version: set.map_or("", version_of).into(),
        created: service.text(paths::CREATION_TIMESTAMP).into(),
        age: roughly(age(service).unsigned_abs()),
    }
}
