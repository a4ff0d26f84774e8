//! How each module is doing, as a page and as metrics.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use kubeveil_controller::Queue;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Metric;
use tokio::sync::watch;

/// An error may quote a user's text, of any length.
const LONGEST_ERROR: usize = 500;

/// What a module is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleState {
    /// It is on, and waits for what it needs.
    Starting,
    /// It works, though single objects may fail.
    Running,
    /// It is on, and cannot work.
    Failing,
    /// It is off, and its cleanup is not done.
    Stopping,
    /// It is off.
    #[default]
    Off,
}

/// Every module's state, queue length and last error. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Board(Arc<Mutex<BTreeMap<String, Monitor>>>);

/// One module's row of a [`Board`]. The default is on no board.
#[derive(Clone, Debug, Default)]
pub struct Monitor(watch::Sender<Row>);

#[derive(Debug, Default)]
struct Row {
    name: String,
    state: ModuleState,
    queues: Vec<Queue>,
    errors: u64,
    last_error: String,
}

impl Board {
    /// The row of this name, which is added if need be. The name becomes a metric's label as it is.
    pub fn monitor(&self, name: &str) -> Monitor {
        let new = || {
            Monitor(watch::Sender::new(Row {
                name: name.to_owned(),
                ..Row::default()
            }))
        };
        self.rows()
            .entry(name.to_owned())
            .or_insert_with(new)
            .clone()
    }

    /// A table for people, with one line for each module.
    pub fn page(&self) -> String {
        let rows = self.rows();
        let width = rows
            .keys()
            .map(String::len)
            .max()
            .unwrap_or_default()
            .max("MODULE".len());

        let mut page = format!("{:width$}  STATE     QUEUE  ERRORS  LAST ERROR\n", "MODULE");
        for row in rows.values().map(|monitor| monitor.0.borrow()) {
            let Row {
                name,
                state,
                errors,
                last_error,
                ..
            } = &*row;
            let state = format!("{state:?}").to_lowercase();
            let queued = row.queue_length();
            let line = format!("{name:width$}  {state:8}  {queued:<5}  {errors:<6}  {last_error}");
            let _ = writeln!(page, "{}", line.trim_end());
        }
        page
    }

    /// The name, help and metric of each column that is a number. Each has the one label `module`.
    pub fn metrics(&self) -> [(&'static str, &'static str, impl Metric + use<>); 3] {
        let column = |metric_type, value| Column {
            board: self.clone(),
            metric_type,
            value,
        };
        let is_up: fn(&Row) -> u64 = |row| (row.state == ModuleState::Running).into();
        [
            (
                "module_up",
                "Whether the module is running",
                column(MetricType::Gauge, is_up),
            ),
            (
                "module_queue_length",
                "Objects that wait for the module, or for another try",
                column(MetricType::Gauge, Row::queue_length),
            ),
            (
                "reconcile_errors",
                "Failures of the module",
                column(MetricType::Counter, |row| row.errors),
            ),
        ]
    }

    /// Takes a row off the page and out of the metrics.
    pub fn remove(&self, name: &str) {
        self.rows().remove(name);
    }

    fn rows(&self) -> MutexGuard<'_, BTreeMap<String, Monitor>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor {
    /// Says what the module is doing now.
    pub fn set_state(&self, state: ModuleState) {
        self.0.send_modify(|row| row.state = state);
    }

    /// Counts a failure, and shows it with its time until the next.
    pub fn fail(&self, cause: impl fmt::Display) {
        let cause = cause.to_string().replace(char::is_control, " ");
        let cause = &cause[..cause.floor_char_boundary(LONGEST_ERROR)];
        self.0.send_modify(|row| {
            row.errors += 1;
            row.last_error = format!("{} {cause}", Timestamp::now().strftime("%FT%TZ"));
        });
    }

    pub(super) fn name(&self) -> String {
        self.0.borrow().name.clone()
    }

    pub(super) fn state(&self) -> ModuleState {
        self.0.borrow().state
    }

    /// Says which queues count towards its queue length.
    pub fn set_queues(&self, queues: Vec<Queue>) {
        self.0.send_modify(|row| row.queues = queues);
    }

    pub(super) async fn until(&self, condition: impl Fn(ModuleState) -> bool) {
        // The wait fails only when the sender is gone, and `self` is the sender.
        let _ = self
            .0
            .subscribe()
            .wait_for(|row| condition(row.state))
            .await;
    }
}

impl Row {
    fn queue_length(&self) -> u64 {
        self.queues.iter().map(|queue| queue.len() as u64).sum()
    }
}

/// Read at each scrape, so a module that has left the board leaves the metrics too.
#[derive(Debug)]
struct Column {
    board: Board,
    metric_type: MetricType,
    value: fn(&Row) -> u64,
}

impl EncodeMetric for Column {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        for (name, monitor) in self.board.rows().iter() {
            let labels = [("module", name.as_str())];
            let value = (self.value)(&monitor.0.borrow());
            let mut encoder = encoder.encode_family(&labels)?;
            match self.metric_type {
                MetricType::Counter => {
                    encoder.encode_counter::<NoLabelSet, _, u64>(&value, None)?
                }
                _ => encoder.encode_gauge(&value)?,
            }
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        self.metric_type
    }
}
