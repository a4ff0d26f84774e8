//! The same loads directly, through kubeveil, through nginx and through HAProxy, in interleaved
//! rounds.

mod chart;
mod loads;
mod report;
mod rivals;
mod rounds;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use http::Method;
use kube::config::Kubeconfig;
use kubeveil_benches::workload::{self, HOST_NAMESPACE, NAMESPACE, PODS, TENANT};
use kubeveil_benches::{Client, Endpoint, LocalCluster, RequestBody};
use kubeveil_control_plane::Program;
pub(crate) use loads::{Caller, Load};
use report::Report;
use rivals::RIVALS;
use rounds::{Contest, Target};

use crate::gateway::{self, Gateway, NO_RATE_LIMIT};
use crate::process::Meter;
use crate::stand_in::StandIn;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Run only these loads
    #[arg(long, value_delimiter = ',', value_name = "LOAD")]
    loads: Vec<Load>,
    /// How often each server gets each load
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long a round saturates a server, and then how long it keeps a fixed rate
    #[arg(long, default_value = "500ms", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Also write COMMAND.json and COMMAND.svg into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct RealOptions {
    #[command(flatten)]
    options: Options,
    /// Use this test cluster and not a local one. It gets `kubeveil init`, which stays, and for the
    /// run a tenant with 500 pods that are never scheduled
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub(crate) async fn replay(launch: &gateway::Options, options: &Options) -> Result<()> {
    let loads = options.prepare(|load| Some(load.plan().rates.0))?;
    let stand_in = StandIn::start().await?;
    let gateway = Gateway::start(launch, &stand_in.admin, &[NO_RATE_LIMIT]).await?;
    let tenant = gateway.create_workload_tenant().await?;
    let setting = Setting {
        name: "replay",
        host: &stand_in.admin,
        api_server: None,
        gateway: &gateway,
        tenant,
    };
    setting.compare(launch, options, &loads).await
}

pub(crate) async fn real(
    launch: &gateway::Options,
    RealOptions {
        options,
        kubeconfig,
    }: &RealOptions,
) -> Result<()> {
    let loads = options.prepare(|load| load.plan().rates.1)?;
    let (host, local) = match kubeconfig {
        Some(path) => {
            let read = || Endpoint::from_kubeconfig(&Kubeconfig::read_from(path)?);
            (read().with_context(|| path.display().to_string())?, None)
        }
        None => LocalCluster::start()
            .await
            .map(|local| (local.admin.clone(), Some(local)))?,
    };
    let api_server = local
        .as_ref()
        .and_then(|local| local.control_plane.process_id(Program::ApiServer));
    let admin = Client::connect(&host).await?;
    require_no_tenants(&admin).await?;
    let gateway = Gateway::start(launch, &host, &[NO_RATE_LIMIT]).await?;
    let outcome = async {
        let tenant = gateway.create_workload_tenant().await?;
        workload::create_pods(&admin, HOST_NAMESPACE, PODS).await?;
        let api_server = api_server.map(Meter::of).transpose()?;
        Setting {
            name: "real",
            host: &host,
            api_server,
            gateway: &gateway,
            tenant,
        }
        .compare(launch, options, &loads)
        .await
    };
    let outcome = outcome.await;
    let removed = if local.is_none() {
        gateway
            .run(&["tenant", "delete", TENANT, "--yes"])
            .await
            .map(drop)
    } else {
        Ok(())
    };
    outcome.and(removed)
}

/// A second gateway with other settings would disturb the one that serves them.
async fn require_no_tenants(admin: &Client) -> Result<()> {
    let request = admin.request(Method::GET, "/apis/kubeveil.dev/v1alpha1/tenants?limit=1");
    let body = admin
        .send(request.body(RequestBody::default())?)
        .await?
        .into_body();
    let answer = http_body_util::BodyExt::collect(body).await?.to_bytes();
    // Before `init`, the answer is a plain 404.
    let tenants: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
    let name = &tenants["items"][0]["metadata"]["name"];
    ensure!(
        name.is_null(),
        "this cluster has the tenant {name}; use one on which kubeveil serves nobody"
    );
    Ok(())
}

impl Options {
    /// Finds what would fail late, and returns the loads with their fixed rates.
    fn prepare(&self, rate: impl Fn(Load) -> Option<f64>) -> Result<Vec<(Load, f64)>> {
        RIVALS
            .iter()
            .try_for_each(|rival| rival.program().map(drop))?;
        ensure!(
            !self.duration.is_zero(),
            "--duration must be more than zero"
        );
        if let Some(out) = &self.out {
            std::fs::create_dir_all(out)
                .with_context(|| format!("cannot make {}", out.display()))?;
        }
        let with_rate = |load: &Load| {
            Ok((
                *load,
                rate(*load).with_context(|| format!("{load:?} needs the stand-in"))?,
            ))
        };
        match &self.loads[..] {
            [] => Ok(Load::value_variants().iter().flat_map(with_rate).collect()),
            chosen => chosen.iter().map(with_rate).collect(),
        }
    }
}

struct Setting<'a> {
    name: &'static str,
    host: &'a Endpoint,
    api_server: Option<Meter>,
    gateway: &'a Gateway,
    tenant: Endpoint,
}

impl Setting<'_> {
    async fn compare(
        self,
        launch: &gateway::Options,
        options: &Options,
        loads: &[(Load, f64)],
    ) -> Result<()> {
        let mut targets = vec![
            Target {
                name: "direct",
                endpoint: self.host.clone(),
                namespace: HOST_NAMESPACE,
                meter: None,
            },
            Target {
                name: report::KUBEVEIL,
                endpoint: self.tenant,
                namespace: NAMESPACE,
                meter: Some(self.gateway.meter()?),
            },
        ];
        let mut running = Vec::new();
        for rival in &RIVALS {
            let started = rival.start(self.host, launch.workers()).await?;
            let endpoint = started.endpoint.clone();
            let meter = Some(started.child.meter()?);
            targets.push(Target {
                name: rival.name,
                endpoint,
                namespace: HOST_NAMESPACE,
                meter,
            });
            running.push(started);
        }
        let contest = Contest {
            targets,
            api_server: self.api_server,
            rounds: options.rounds,
            duration: options.duration,
        };
        let mut report = Report::new(
            self.name,
            launch.workers(),
            contest.rounds,
            contest.duration,
        );
        print!("{}", report.heading());
        for &(load, rate) in loads {
            let results = contest.run(load, rate).await?;
            print!("\n{results}");
            report.loads.push(results);
        }
        if let Some(out) = &options.out {
            std::fs::write(
                out.join(format!("{}.json", self.name)),
                serde_json::to_string_pretty(&report)? + "\n",
            )?;
            std::fs::write(
                out.join(format!("{}.svg", self.name)),
                chart::Chart(&report).to_string(),
            )?;
        }
        Ok(())
    }
}
