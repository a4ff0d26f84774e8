//! Gives a tenant the objects of a backup that it lacks, stage by stage.
//!
//! A run keeps no state of its own. It reads each object before it writes it, so any run can be
//! followed by another.

mod fresh;
mod namespaces;
mod objects;
mod volumes;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};
use kube::ResourceExt;
use kubeveil_controller::{Json, Resource};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::contents::{Contents, Spool, kind_of};
use super::format::Header;
use super::kind::{Kind, Stage};
use crate::cli::output;
use crate::cli::session::{Refused, Session, Verb};
use crate::host::Client;
use crate::host::resources::DEFINITIONS;

/// On an object until its last write, with its UID in the backup. It tells a later run the objects
/// to go on with from those to leave alone.
const UNFINISHED: &str = "kubeveil.dev/restoring";
const PARALLEL_WRITES: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Tally {
    created: Cell<usize>,
    present: Cell<usize>,
    refused: Cell<usize>,
    kept_volumes: Cell<usize>,
    new_volumes: Cell<usize>,
}

struct Run<'a> {
    session: &'a Session,
    /// With the caller's own rights, for volumes alone.
    host: &'a Client,
    header: Header,
    with_starter: BTreeSet<String>,
    deleted: BTreeSet<String>,
    patience: Duration,
    tally: Tally,
}

/// What is left to do for an object.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Done,
    AwaitsOwners,
}

/// `patience` holds for each namespace, CRD and volume.
pub(super) async fn restore(
    session: &Session,
    host: &Client,
    contents: Contents,
    patience: Duration,
) -> Result<Tally> {
    let Contents {
        header,
        stages,
        with_starter,
        deleted,
    } = contents;
    let run = Run {
        session,
        host,
        header,
        with_starter,
        deleted,
        patience,
        tally: Tally::default(),
    };

    let mut waiting = Spool::new()?;
    for (stage, mut objects) in stages {
        // What runs would make anew whatever it misses, such as a password or a claim.
        if matches!(
            stage,
            Stage::OwnedWorkloads | Stage::Workloads | Stage::Webhooks
        ) {
            run.require_no_refusal()?;
            waiting = run.link(waiting, false).await?;
        }
        let put = async |kind: &Resource, object: &Value| match stage {
            Stage::Namespaces => run.put_namespace(object).await,
            Stage::StarterPolicies => run.put_starter(object).await,
            _ => run.put(kind, object).await,
        };
        run.for_each(&mut objects, &mut waiting, put).await?;

        // Each object in a namespace or of a kind that was refused would be refused too.
        if matches!(stage, Stage::Namespaces | Stage::Definitions) {
            run.require_no_refusal()?;
        }
    }
    run.require_no_refusal()?;
    run.link(waiting, true).await?;
    run.require_no_refusal()?;
    Ok(run.tally)
}

impl Run<'_> {
    /// A clone must not take what only one tenant can have: volumes, ports and addresses.
    fn is_clone(&self) -> bool {
        self.session.tenant.name_any() != self.header.tenant
    }

    /// A refusal is reported and counted. Any other failure ends the run.
    async fn for_each(
        &self,
        objects: &mut Spool,
        waiting: &mut Spool,
        work: impl AsyncFn(&Resource, &Value) -> Result<Progress>,
    ) -> Result<()> {
        let attempts = objects.objects()?.map(async |object| {
            let object = object?;
            if self.deleted.contains(object.uid()) {
                return Ok(None);
            }
            let kind = kind_of(&self.header, &object)?;
            match work(kind, &object).await {
                Ok(progress) => Ok((progress == Progress::AwaitsOwners).then_some(object)),
                Err(error) if error.is::<Refused>() => {
                    eprintln!("{} was refused: {error}", kind.describe(&object));
                    count(&self.tally.refused);
                    Ok(None)
                }
                Err(error) => {
                    Err(error).context(format!("cannot restore {}", kind.describe(&object)))
                }
            }
        });

        let mut outcomes = stream::iter(attempts).buffer_unordered(PARALLEL_WRITES);
        while let Some(outcome) = outcomes.next().await {
            if let Some(object) = outcome? {
                waiting.push(&object)?;
            }
        }
        Ok(())
    }

    /// Gives objects the owners that have come since. Returns those that still wait.
    async fn link(&self, mut objects: Spool, is_last: bool) -> Result<Spool> {
        let mut waiting = Spool::new()?;
        let finish =
            async |kind: &Resource, object: &Value| self.go_on(kind, object, is_last).await;
        self.for_each(&mut objects, &mut waiting, finish).await?;
        Ok(waiting)
    }

    fn require_no_refusal(&self) -> Result<()> {
        let refused = self.tally.refused.get();
        ensure!(
            refused == 0,
            "stopped, since the gateway has refused {refused} of the objects; allow them in the Tenant or leave them \
             out with --skip, and run this again"
        );
        Ok(())
    }

    /// Waits until the objects of a CRD can be written.
    async fn await_kind(&self, kind: &Resource, crd: &Value) -> Result<()> {
        let mut resources = self.header.resources.iter();
        let defined = resources.find(|defined| defined.qualified() == crd.name());
        let Some(defined) = defined.filter(|_| *kind == DEFINITIONS) else {
            return Ok(());
        };
        self.await_path(&format!("{}?limit=1", defined.collection("default")))
            .await
    }

    async fn await_path(&self, path: &str) -> Result<()> {
        self.wait_for(&format!("{path} to be served"), async || {
            Ok(self.session.call(Verb::Get, path).await?.code.is_success())
        })
        .await
    }

    async fn wait_for(&self, what: &str, is_done: impl AsyncFn() -> Result<bool>) -> Result<()> {
        let deadline = Instant::now() + self.patience;
        while !is_done().await? {
            if Instant::now() > deadline {
                bail!("waited {} for {what}", output::roughly(self.patience));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [created, present, kept, new] = [
            &self.created,
            &self.present,
            &self.kept_volumes,
            &self.new_volumes,
        ]
        .map(Cell::get);
        write!(f, "{created} objects created, {present} there already")?;
        if kept + new > 0 {
            write!(
                f,
                "; {kept} claims have their volumes back, and {new} start without their data"
            )?;
        }
        Ok(())
    }
}

fn count(counter: &Cell<usize>) {
    counter.set(counter.get() + 1);
}
