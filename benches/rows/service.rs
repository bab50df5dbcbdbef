//! What a service sees: many tasks at once, data on the host, and the cost to the rest of the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use sparsedag::cudarc::driver::CudaContext;
use sparsedag::{Backend, Binary, Coo, Executor};

use crate::common::reference;
use crate::common::workloads::Operands;
use crate::merges::{Merger, bound, sorted, upload};
use crate::session::{Session, Stopwatch, Timing, check, count, time};

pub async fn run(session: &mut Session) {
    let executor = session.executor.clone();
    if session.wants("requests-1e3") {
        session.record("requests-1e3", requests(&executor).await);
    }
    if session.wants("host-add-1e3") {
        let work = Operands::uniform(1000);
        session.save("uniform-1e3", &work);
        session.record("host-add-1e3", host_add(&executor, &work).await);
    }
    if session.wants("host-add-1e7") && executor.backend() == Backend::Cuda {
        let timing = host_add(&executor, &Operands::uniform(count("1e7"))).await;
        session.record("host-add-1e7", timing.over(pinned_round_trip(24 * count("1e7"), 18 * count("1e7")).median));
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

async fn resident_add(executor: &Executor, len: usize) -> Arc<(Merger<Coo<f32>>, [Coo<f32>; 2])> {
    let work = Operands::uniform(len);
    let (merger, operands) =
        (Merger::new(executor, Binary::Add, bound(&work)).await, upload(executor, sorted(&work)).await);
    check(&merger.merge(&operands).await.unwrap().to_host().await.unwrap(), &reference::add(&work));
    Arc::new((merger, operands))
}

/// The time for each run when 64 tasks share one plan.
async fn requests(executor: &Executor) -> Timing {
    const TASKS: usize = 64;
    const RUNS: usize = 100;
    let shared = resident_add(executor, 1000).await;
    let task = |_| {
        let shared = shared.clone();
        tokio::spawn(async move {
            for _ in 0..RUNS {
                assert_eq!(shared.0.merge(&shared.1).await.unwrap().len(), 1500);
            }
        })
    };
    let batch = || async {
        join_all((0..TASKS).map(task)).await.into_iter().for_each(Result::unwrap);
        Ok(())
    };
    time(batch).await.over((TASKS * RUNS) as f64)
}

/// Host vectors in and out, with each result's vectors reused for the next.
pub async fn host_add(executor: &Executor, work: &Operands) -> Timing {
    let (merger, operands) = (Merger::new(executor, Binary::Add, bound(work)).await, sorted(work));
    let mut sum = merger.run(&operands).to_host().await.unwrap().host(merger.output).unwrap();
    check(&sum, &reference::add(work));
    let mut stopwatch = Stopwatch::new();
    while stopwatch.lap() {
        let run = merger.run(&operands).to_host_reusing(merger.output, sum);
        sum = run.await.unwrap().host(merger.output).unwrap();
    }
    check(&sum, &reference::add(work));
    stopwatch.timing()
}

#[allow(unsafe_code, reason = "cudarc's pinned memory starts uninitialised")]
fn pinned_round_trip(up: usize, down: usize) -> Timing {
    let context = CudaContext::new(0).unwrap();
    let stream = context.default_stream();
    // SAFETY: the host never reads these bytes.
    let [from, mut to] = [up, down].map(|bytes| unsafe { context.alloc_pinned_with_flags::<u8>(bytes, 0) }.unwrap());
    let [mut arrived, leaving] = [up, down].map(|bytes| stream.alloc_zeros::<u8>(bytes).unwrap());
    let mut stopwatch = Stopwatch::new();
    while stopwatch.lap() {
        stream.memcpy_htod(&from, &mut arrived).unwrap();
        stream.memcpy_dtoh(&leaving, &mut to).unwrap();
        stream.synchronize().unwrap();
    }
    stopwatch.timing()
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
