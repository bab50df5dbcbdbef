//! Tiny jobs on the CPU backend, which run on the thread that submits them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use futures::FutureExt;
use futures::executor::block_on;
use rayon::prelude::*;
use sparsedag::{Backend, Bound, Executor, Graph, Pass, Reduce, Scalar};

use super::hooked::Hooked;
use crate::support::{coo, entries};

#[tokio::test]
async fn a_tiny_job_is_done_once_it_is_submitted_and_still_lets_other_tasks_run() {
    let (executor, mut graph) = (Executor::builder().backend(Backend::Cpu).build().unwrap(), Graph::new());
    let matrix = coo((2, 2), &[(0, 1, 1f32)]);
    let input = graph.input("matrix", matrix.bound());
    let sum = graph.add(input, input).unwrap();
    // A guess at its size does not make a filter or a copy take longer.
    let pruned = graph.prune(input, 0.5).and_then(|pruned| graph.reserve(pruned, 4)).unwrap();
    graph.output("pruned", pruned).unwrap();
    let sum = graph.reserve(sum, 4).unwrap();
    let output = graph.output("sum", sum).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    // The reactor would race this thread for each result, so it is held in its delivery of an earlier run.
    let (submit, meeting) = (|| plan.run().bind(input, &matrix).submit(), Arc::new(Barrier::new(2)));
    let reactors_side = meeting.clone();
    let holder = Hooked::new(move |call| {
        if call == "complete" {
            reactors_side.wait();
            reactors_side.wait();
        }
    });
    let held = tracing::subscriber::with_default(holder, submit);
    meeting.wait();
    let at_once = Vec::from_iter((0..100).filter_map(|_| submit().now_or_never()));
    meeting.wait();
    held.await.unwrap();
    assert_eq!(at_once.len(), 100);
    for outputs in at_once {
        assert_eq!(entries(&outputs.unwrap().get(output).unwrap()).await, [(0, 1, 2.)]);
    }

    let has_run = Arc::new(AtomicBool::new(false));
    let flag = has_run.clone();
    tokio::spawn(async move { flag.store(true, Relaxed) });
    plan.run().bind(input, &matrix).await.unwrap();
    assert!(has_run.load(Relaxed));
}

#[tokio::test]
async fn a_long_loop_of_tiny_passes_leaves_the_thread_that_submits_it() {
    let (executor, mut graph) = (Executor::builder().backend(Backend::Cpu).build().unwrap(), Graph::new());
    let most = graph.input::<Scalar<u32>>("most", Bound::SCALAR);
    let count = graph.repeat(0u32, most, |_, count| Ok(Pass::new(count + 1))).unwrap().state;
    let count = graph.output("count", count).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let mut endless = plan.run().bind(most, &Scalar::new(u32::MAX)).submit();
    assert!((&mut endless).now_or_never().is_none());
    drop(endless);
    for passes in [0, 1, 5000] {
        assert_eq!(plan.run().bind(most, &Scalar::new(passes)).to_host().await.unwrap().scalar(count).unwrap(), passes);
    }
}

#[test]
fn a_tiny_job_takes_no_work_from_the_applications_rayon_pool() {
    let executor = Executor::builder().backend(Backend::Cpu).max_in_flight(1).build().unwrap();
    let entries = Vec::from_iter((0..4000).rev().map(|row| (row, 0, 1f32)));
    let matrix = crate::support::triplets((4000, 1), &entries);
    // Another of these jobs, started while one waits for half of its sort, would wait for the only place for ever.
    let coalesce = |_| block_on(executor.coalesce(&matrix, Reduce::Sum)).unwrap().len();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    assert_eq!(pool.install(|| (0..64).into_par_iter().map(coalesce).sum::<usize>()), 64 * 4000);
}
