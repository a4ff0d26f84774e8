//! Faults and timing, against a stand-in and a paused clock. The gateway's tests elect through a
//! real server.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use http::{Method, Request, Response};
use kube::client::Body;
use tokio::task::JoinHandle;

use super::*;

type Store = Arc<Mutex<Option<Value>>>;

struct Candidate {
    leadership: watch::Receiver<bool>,
    is_cut_off: Arc<AtomicBool>,
    task: JoinHandle<Infallible>,
}

fn answer(store: &Store, method: &Method, mut sent: Value) -> (u16, Value) {
    const VERSION: &str = "metadata.resourceVersion";
    let mut stored = store.lock().unwrap();
    let refusal = |code| {
        (
            code,
            json!({"kind": "Status", "status": "Failure", "code": code}),
        )
    };
    match (method, &*stored) {
        (&Method::GET, Some(lease)) => (200, lease.clone()),
        (&Method::GET | &Method::PUT, None) => refusal(404),
        (_, Some(lease)) if lease.at(VERSION) != sent.at(VERSION) => refusal(409),
        _ => {
            sent.set(VERSION, sent.at(VERSION).as_u64().unwrap_or_default() + 1);
            // The wall clock hardly moves while tokio's is paused.
            sent.set("spec.renewTime", sent.at(VERSION).to_string());
            (200, stored.insert(sent).clone())
        }
    }
}

fn election(store: &Store, seat: &str, is_cut_off: Arc<AtomicBool>) -> Election {
    let store = store.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let store = store.clone();
        let is_cut_off = is_cut_off.load(Relaxed);
        async move {
            if is_cut_off {
                std::future::pending::<()>().await;
            }
            let (head, body) = request.into_parts();
            let sent =
                serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let (code, body) = answer(&store, &head.method, sent);
            Response::builder()
                .status(code)
                .body(Body::from(body.to_string().into_bytes()))
        }
    });
    Election::new(kube::Client::new(server, "default"), Key::new("n", "lease")).with_seat(seat)
}

impl Candidate {
    fn start(store: &Store, seat: &str) -> Self {
        let is_cut_off = Arc::<AtomicBool>::default();
        let mut election = election(store, seat, is_cut_off.clone());
        let leadership = election.leadership();
        Self {
            leadership,
            is_cut_off,
            task: tokio::spawn(async move { election.run().await }),
        }
    }

    /// How many seconds pass until this is so.
    async fn until_leading(&mut self, wanted: bool) -> u64 {
        let start = Instant::now();
        let change = self.leadership.wait_for(|is_leader| *is_leader == wanted);
        timeout(Duration::from_secs(60), change)
            .await
            .unwrap()
            .unwrap();
        start.elapsed().as_secs()
    }
}

async fn leader_and_follower(store: &Store) -> (Candidate, Candidate) {
    let mut leader = Candidate::start(store, "a");
    assert_eq!(leader.until_leading(true).await, 0);
    sleep(Duration::from_secs(1)).await;
    let follower = Candidate::start(store, "b");
    sleep(Duration::from_millis(99_500)).await;
    assert!(!leader.leadership.has_changed().unwrap() && !*follower.leadership.borrow());
    (leader, follower)
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_before_another_starts() {
    let (mut leader, mut follower) = leader_and_follower(&Store::default()).await;
    leader.is_cut_off.store(true, Relaxed);
    assert_eq!(leader.until_leading(false).await, 9);
    assert_eq!(follower.until_leading(true).await, 7);

    leader.is_cut_off.store(false, Relaxed);
    follower.task.abort();
    assert!(leader.until_leading(true).await >= 15);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_makes_no_second_leader() {
    let store = Store::default();
    let (leader, follower) = leader_and_follower(&store).await;
    store.lock().unwrap().take();
    sleep(Duration::from_secs(60)).await;
    assert!(
        !leader.leadership.has_changed().unwrap() && !follower.leadership.has_changed().unwrap()
    );
}

#[tokio::test(start_paused = true)]
async fn a_restart_in_the_same_seat_does_not_wait() {
    let store = Store::default();
    let (mut leader, _follower) = leader_and_follower(&store).await;
    leader.task.abort();
    assert_eq!(leader.until_leading(false).await, 0);
    assert_eq!(Candidate::start(&store, "a").until_leading(true).await, 0);
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_frees_the_lease_by_resigning() {
    let store = Store::default();
    let (leader, mut follower) = leader_and_follower(&store).await;
    election(&store, "c", Arc::default()).resign().await;
    assert!(store.lock().unwrap().as_ref().unwrap().has(HOLDER));
    leader.task.abort();
    election(&store, "a", Arc::default()).resign().await;
    assert_eq!(follower.until_leading(true).await, 0);
}
