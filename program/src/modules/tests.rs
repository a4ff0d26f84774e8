//! The order in which a module starts and stops, on a paused clock.

use std::sync::Mutex;
use std::time::Duration;

use kubeveil_controller::Key;
use tokio::time::sleep;

use super::*;

type Log = Arc<Mutex<Vec<String>>>;

/// Says when it is dropped.
struct Witness(Log, String);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.lock().unwrap().push(self.1.clone());
    }
}

/// Its one worker hangs on the first of three keys.
struct Stuck {
    mode: &'static str,
    log: Log,
}

impl PartialEq for Stuck {
    fn eq(&self, other: &Self) -> bool {
        self.mode == other.mode
    }
}

impl Module for Stuck {
    fn is_on(&self) -> bool {
        self.mode != "off"
    }

    async fn prepare(&self, _: &Monitor) -> Result<Run, String> {
        if self.mode == "forbidden" {
            return Err("no\nrights".into());
        }
        let (queue, workers) = Queue::new();
        let log = self.log.clone();
        let mode = self.mode;
        for name in ["a", "b", "c", "c"] {
            queue.add(Key::cluster(name));
        }
        let work = workers.run(1, move |_| {
            let witness = Witness(log.clone(), "work dropped".into());
            async move {
                let _witness = witness;
                assert_ne!(mode, "panicking");
                std::future::pending().await
            }
        });
        let watches = Witness(self.log.clone(), "watches stopped".into());
        Ok(Run::new(watches, vec![Task::new(work).with_queue(queue)]))
    }

    async fn clean(&self) -> Result<(), String> {
        self.log.lock().unwrap().push("cleaned".into());
        Ok(())
    }
}

struct Bench(Modules<Stuck>, Log);

impl Bench {
    fn new() -> Self {
        Self(Modules::new(Board::default()), Log::default())
    }

    /// The module's row, and what has happened to it.
    async fn set(&mut self, mode: &'static str) -> (String, Vec<String>) {
        self.0.set(
            "one",
            Stuck {
                mode,
                log: self.1.clone(),
            },
        );
        sleep(Duration::from_millis(100)).await;
        let page = self.0.board.page();
        let row: Vec<_> = page.lines().nth(1).unwrap().split_whitespace().collect();
        (
            row[1..].join(" "),
            std::mem::take(&mut self.1.lock().unwrap()),
        )
    }
}

#[tokio::test(start_paused = true)]
async fn switching_off_stops_watches_then_work_and_then_cleans() {
    let mut bench = Bench::new();
    for _ in 0..2 {
        assert_eq!(bench.set("on").await, ("running 2 0".into(), vec![]));
        assert_eq!(bench.set("on").await.1, [""; 0]);
        let (row, log) = bench.set("off").await;
        assert_eq!(row, "off 0 0");
        assert_eq!(log, ["watches stopped", "work dropped", "cleaned"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_goes_on_until_its_successor_is_ready() {
    let mut bench = Bench::new();
    let (row, _) = bench.set("forbidden").await;
    assert!(
        row.starts_with("failing 0 1") && row.ends_with("no rights"),
        "{row}"
    );
    bench.0.started().await;
    bench.set("on").await;
    let (row, log) = bench.set("forbidden").await;
    assert!(
        row.starts_with("running 2 2") && log.is_empty(),
        "{row} {log:?}"
    );
    assert_eq!(
        bench.set("changed").await.1,
        ["watches stopped", "work dropped"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_module_alone() {
    let mut bench = Bench::new();
    let (row, _) = bench.set("panicking").await;
    assert!(
        row.starts_with("failing 0 1") && row.contains("panicked"),
        "{row}"
    );
    assert!(bench.set("on").await.0.starts_with("running"));
}
