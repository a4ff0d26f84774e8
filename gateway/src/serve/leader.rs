//! The election, and the work that only its winner does.

use std::net::SocketAddr;

use kubeveil_controller::{Election, Key, while_leading};
use kubeveil_proxy::Ops;
use tokio::task::JoinSet;

use super::start::Parts;
use crate::directory::{Backlog, Queue};
use crate::host::{self, Client};
use crate::model::host_names::SYSTEM_NAMESPACE;
use crate::reconcile::{self, ObjectCounter, Reconciler, Sleeper, UsageMetrics};

const LEASE: &str = "kubeveil-gateway";
/// Short, because new tenants wait this long after a leader's crash, and two leaders at once would
/// do no harm.
const LEASE_SECONDS: u32 = 8;

/// `address` is the listener's, which no other process on this machine can have.
pub(super) fn election(client: &Client, address: SocketAddr) -> Election {
    Election::new(client.kube(), Key::new(SYSTEM_NAMESPACE, LEASE))
        .with_seat(address)
        .with_lease_seconds(LEASE_SECONDS)
}

/// Each duty starts whenever the lead is won, and is dropped when it is lost.
pub(super) fn spawn_duties(
    parts: &Parts,
    backlog: Backlog,
    election: &Election,
    ops: &Ops,
    tasks: &mut JoinSet<()>,
) {
    let sleep_queue = spawn_sleep_and_usage(parts, election, ops, tasks);
    let reconciler = Reconciler {
        client: parts.client.clone(),
        directory: parts.directory.clone(),
        provisioner: parts.provisioner.clone(),
        config: parts.config.clone(),
        registrar: parts.registrar.clone(),
        quotas: parts.quotas.clone(),
        quota_checks: Default::default(),
        register: Default::default(),
        hosts_image: parts.pod_view.as_ref().map(|view| view.hosts_image.clone()),
        sleep_queue,
    };
    tasks.spawn(reconciler.run(parts.queue.clone(), backlog, election.leadership(), ops));

    let client = parts.client.clone();
    tasks.spawn(while_leading(election.leadership(), move || {
        host::keep_rules(client.clone())
    }));

    let registrar = parts.registrar.clone();
    tasks.spawn(while_leading(election.leadership(), move || {
        registrar.clone().keep_egress()
    }));

    let registrar = parts.registrar.clone();
    tasks.spawn(while_leading(election.leadership(), move || {
        registrar.clone().keep_rule_hooks()
    }));

    let client = parts.client.clone();
    let config = parts.config.clone();
    let directory = parts.directory.clone();
    let queue = parts.queue.clone();
    tasks.spawn(while_leading(election.leadership(), move || {
        reconcile::keep_templates(
            client.clone(),
            config.clone(),
            directory.clone(),
            queue.clone(),
        )
    }));

    tasks.spawn(reconcile::follow_issuer(
        parts.registrar.published.clone(),
        parts.directory.clone(),
        parts.queue.clone(),
    ));
    tasks.spawn(reconcile::follow_config(
        parts.config.clone(),
        parts.directory.clone(),
        parts.queue.clone(),
    ));

    let counter = ObjectCounter {
        client: parts.client.clone(),
        directory: parts.directory.clone(),
        config: parts.config.clone(),
    };
    tasks.spawn(while_leading(election.leadership(), move || {
        counter.clone().run()
    }));

    let client = parts.client.clone();
    let directory = parts.directory.clone();
    tasks.spawn(while_leading(election.leadership(), move || {
        reconcile::keep_flows(client.clone(), directory.clone())
    }));

    if parts.decides_on_pods {
        let registrar = parts.registrar.clone();
        let is_on = parts.pod_view.is_some();
        tasks.spawn(while_leading(election.leadership(), move || {
            registrar.clone().keep_pod_view(is_on)
        }));
    }
}

/// Returns the queue of the tenants whose sleep needs a look.
fn spawn_sleep_and_usage(
    parts: &Parts,
    election: &Election,
    ops: &Ops,
    tasks: &mut JoinSet<()>,
) -> Queue {
    let (queue, backlog) = Queue::new();
    let sleeper = Sleeper {
        client: parts.client.clone(),
        directory: parts.directory.clone(),
        relay: parts.relay.clone(),
    };
    tasks.spawn(sleeper.run(backlog, election.leadership()));

    let usage = UsageMetrics::register(&parts.client, &parts.directory, ops);
    tasks.spawn(while_leading(election.leadership(), move || {
        usage.clone().follow()
    }));
    queue
}
