//! What a service sees: many tasks at once, and the cost to the rest of the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use sparsedag::{Binary, Coo, Executor};

use crate::common::reference;
use crate::common::workloads::Operands;
use crate::merges::{Merger, bound, sorted, upload};
use crate::session::{Session, Timing, check, count, time};

/// A plan and its operands.
pub type ResidentAdd = Arc<(Merger<Coo<f32>>, [Coo<f32>; 2])>;

pub async fn run(session: &mut Session) {
    let executor = session.executor.clone();
    if session.wants("requests-1e3") {
        session.record("requests-1e3", requests(&[resident_add(&executor, 1000).await], 64, 100).await);
    }
    if session.wants("requests-1000-plans") {
        let times = [("many", queued_requests(1000).await), ("one", queued_requests(1).await)];
        session.record_ratio("requests-1000-plans", times);
    }
    if session.wants("timer-lateness") {
        session.record("timer-lateness-idle", timer_lateness().await);
        session.record("timer-lateness-busy", timer_lateness_under_load(&executor).await);
    }
    if session.wants("idle-cores") {
        let (before, started) = (cpu_time(), Instant::now());
        tokio::time::sleep(Duration::from_secs(1)).await;
        session.record(
            "idle-cores",
            Timing::exactly((cpu_time().saturating_sub(before)).div_duration_f64(started.elapsed())),
        );
    }
}

pub async fn resident_add(executor: &Executor, len: usize) -> ResidentAdd {
    let work = Operands::uniform(len);
    let (merger, operands) =
        (Merger::new(executor, Binary::Add, bound(&work)).await, upload(executor, sorted(&work)).await);
    check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), &reference::add(&work));
    Arc::new((merger, operands))
}

/// The time for each run when `tasks`, dealt out over `adds`, make `runs` each.
async fn requests(adds: &[ResidentAdd], tasks: usize, runs: usize) -> Timing {
    let task = |add: ResidentAdd| {
        tokio::spawn(async move {
            for _ in 0..runs {
                assert_eq!(add.0.merge(&add.1).await.unwrap().len(), 1500);
            }
        })
    };
    let batch = || async {
        join_all(adds.iter().cycle().take(tasks).cloned().map(task)).await.into_iter().for_each(Result::unwrap);
        Ok(())
    };
    time(batch).await.over((tasks * runs) as f64)
}

/// The time for each run when 1,000 tasks, dealt out over `plans` warm plans, wait for four places in flight.
async fn queued_requests(plans: usize) -> Timing {
    let executor = Executor::builder().max_in_flight(4).max_instance_bytes(1 << 30).build().unwrap();
    let work = Operands::uniform(1000);
    let (operands, expected) = (upload(&executor, sorted(&work)).await, reference::add(&work));
    let mut adds = Vec::new();
    for _ in 0..plans {
        let merger = Merger::new(&executor, Binary::Add, bound(&work)).await;
        check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), &expected);
        adds.push(Arc::new((merger, operands.clone())));
    }
    requests(&adds, 1000, 8).await
}

/// How long after its deadline a 1 ms timer fires.
async fn timer_lateness() -> Timing {
    let mut samples = Vec::new();
    for _ in 0..400 {
        let deadline = tokio::time::Instant::now() + Duration::from_millis(1);
        tokio::time::sleep_until(deadline).await;
        samples.push(deadline.elapsed().as_secs_f64() * 1e6);
    }
    Timing::of(samples)
}

async fn timer_lateness_under_load(executor: &Executor) -> Timing {
    let (shared, stop) = (resident_add(executor, count("1e6")).await, Arc::new(AtomicBool::new(false)));
    let task = |_| {
        let (shared, stop) = (shared.clone(), stop.clone());
        tokio::spawn(async move {
            while !stop.load(Relaxed) {
                shared.0.merge(&shared.1).await.unwrap();
            }
        })
    };
    let load = Vec::from_iter((0..64).map(task));
    let lateness = timer_lateness().await;
    stop.store(true, Relaxed);
    join_all(load).await.into_iter().for_each(Result::unwrap);
    lateness
}

/// The time that this process has spent on a core, from Linux's counters in hundredths of a second.
fn cpu_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    Duration::from_millis(10 * fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}
