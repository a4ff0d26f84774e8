//! Gives each server its turns at one load.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kubeveil_benches::Endpoint;

use super::report::{Figures, LoadResults, Round};
use super::{Caller, Load};
use crate::drive;
use crate::process::Meter;
use crate::stats::quantile;

pub(super) struct Target {
    pub(super) name: &'static str,
    pub(super) endpoint: Endpoint,
    pub(super) namespace: &'static str,
    /// `None` where there is no proxy.
    pub(super) meter: Option<Meter>,
}

pub(super) struct Contest {
    pub(super) targets: Vec<Target>,
    pub(super) api_server: Option<Meter>,
    pub(super) rounds: u16,
    pub(super) duration: Duration,
}

impl Contest {
    pub(super) async fn run(&self, load: Load, rate: f64) -> Result<LoadResults> {
        let mut entrants = Vec::new();
        for target in &self.targets {
            let warm_up = async {
                let caller = Caller::connect(load, &target.endpoint, target.namespace).await?;
                drive::saturate(&caller, load.plan().in_flight, self.duration / 4)
                    .await
                    .map(|_| caller)
            };
            entrants.push((target, warm_up.await.context(target.name)?, Vec::new()));
        }
        for round in 0..usize::from(self.rounds) {
            // Each round starts with another server.
            for turn in round..round + self.targets.len() {
                let (target, caller, rounds) = &mut entrants[turn % self.targets.len()];
                rounds.push(
                    self.turn(load, rate, target, caller)
                        .await
                        .context(target.name)?,
                );
            }
        }
        let servers = entrants
            .iter()
            .map(|(target, _, rounds)| Figures::of(target.name, rounds))
            .collect();
        Ok(LoadResults::new(load, rate, servers))
    }

    async fn turn(&self, load: Load, rate: f64, target: &Target, caller: &Caller) -> Result<Round> {
        let plan = load.plan();
        let proxy = target.meter.as_ref();
        proxy.map(Meter::forget_peak).transpose()?;

        let (start, proxy_cpu, api_server_cpu) = (
            Instant::now(),
            Cpu::start(proxy)?,
            Cpu::start(self.api_server.as_ref())?,
        );
        let units = plan.unit.1 * drive::saturate(caller, plan.in_flight, self.duration).await?;
        let per_second = units as f64 / start.elapsed().as_secs_f64();
        let saturated_cpu_us = proxy_cpu.us_for_each(units)?;
        let api_server_cpu_us = api_server_cpu.us_for_each(units)?;

        let proxy_cpu = Cpu::start(proxy)?;
        let latencies = drive::pace(caller, rate, self.duration).await?;
        Ok(Round {
            per_second,
            saturated_cpu_us,
            paced_cpu_us: proxy_cpu.us_for_each(plan.unit.1 * latencies.len())?,
            api_server_cpu_us,
            p50_ms: quantile(&latencies, 0.5),
            p99_ms: quantile(&latencies, 0.99),
            peak_mib: proxy.map(Meter::peak_mib).transpose()?,
        })
    }
}

/// The CPU time that a process, if there is one, takes from now on.
struct Cpu<'a>(Option<(&'a Meter, Duration)>);

impl<'a> Cpu<'a> {
    fn start(meter: Option<&'a Meter>) -> Result<Self> {
        Ok(Self(meter.zip(meter.map(Meter::cpu).transpose()?)))
    }

    fn us_for_each(self, units: usize) -> Result<Option<f64>> {
        let spent = self
            .0
            .map(|(meter, before)| meter.cpu().map(|now| now.saturating_sub(before)));
        Ok(spent
            .transpose()?
            .map(|spent| spent.as_secs_f64() * 1e6 / units as f64))
    }
}
