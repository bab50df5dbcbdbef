//! Adds whose operands start on the host, and whose sums end there.

use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use rayon::prelude::*;
use sparsedag::cudarc::driver::CudaContext;
use sparsedag::{Backend, Binary, Coo, Executor};

use crate::common::reference;
use crate::common::workloads::{Operands, mixed_sizes};
use crate::merges::{Merger, bound, sorted};
use crate::session::{Session, Stopwatch, Timing, check, count, time};

const TASKS: usize = 64;

pub async fn run(session: &mut Session) {
    let executor = session.executor.clone();
    if session.wants("host-add-1e3") {
        let work = Operands::uniform(1000);
        session.save("uniform-1e3", &work);
        session.record("host-add-1e3", host_add(&executor, &work).await);
    }
    if session.wants("one-call-from-host-1e3") {
        let work = Operands::uniform(1000);
        session.save("uniform-1e3", &work);
        let [a, b] = sorted(&work);
        let add = || async { executor.add(&a, &b).await?.to_host().await };
        check(&add().await.unwrap(), &reference::add(&work));
        session.record("one-call-from-host-1e3", time(add).await);
    }
    for size in ["1e5", "1e7"] {
        let id = format!("host-add-{size}");
        if session.wants(&id) && executor.backend() == Backend::Cuda {
            let work = Operands::uniform(count(size));
            session.save(&format!("uniform-{size}"), &work);
            let timing = host_add(&executor, &work).await;
            let copies = pinned_round_trip(24 * count(size), 18 * count(size));
            session.record_ratio(&id, [("time", timing), ("copies", copies)]);
        }
    }
    if session.wants("host-mixed-sizes") {
        let mixed: Vec<_> = mixed_sizes(TASKS, 20_000, 580_000).into_par_iter().map(Operands::uniform).collect();
        let merger =
            Merger::new(&executor, Binary::Add, bound(mixed.iter().max_by_key(|work| work.order).unwrap())).await;
        let mixed = from_many_tasks(&merger, mixed).await;
        let equal = from_many_tasks(&merger, vec![Operands::uniform(300_000); TASKS]).await;
        session.record_ratio("host-mixed-sizes", [("mixed", mixed), ("equal", equal)]);
    }
}

/// The time for each run when all the tasks add at once, each taking the next of `works` for every run.
async fn from_many_tasks(merger: &Merger<Coo<f32>>, works: Vec<Operands>) -> Timing {
    const RUNS: usize = 4;
    const BATCHES: usize = 5;
    let cases: Arc<Vec<_>> =
        Arc::new(works.into_par_iter().map(|work| (sorted(&work), reference::add(&work))).collect());
    let mut samples = Vec::new();
    for batch in 0..=BATCHES {
        let task = |task| {
            let (merger, cases) = (merger.clone(), cases.clone());
            tokio::spawn(async move {
                for (operands, expected) in cases.iter().cycle().skip(task + batch * RUNS).take(RUNS) {
                    let sum = merger.run(operands).to_host().await.unwrap().host(merger.output).unwrap();
                    assert_eq!(sum.len(), expected.values.len());
                    // The first batch warms up, and is not timed.
                    if batch == 0 {
                        check(&sum, expected);
                    }
                }
            })
        };
        let started = Instant::now();
        join_all((0..TASKS).map(task)).await.into_iter().for_each(Result::unwrap);
        samples.push(started.elapsed().as_secs_f64() * 1e6);
    }
    Timing::of(samples.split_off(1)).over((TASKS * RUNS) as f64)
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
