//! Tiny jobs on the CPU backend, which run on the thread that submits them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::FutureExt;
use futures::executor::block_on;
use rayon::prelude::*;
use sparsedag::{Backend, Executor, Graph, Reduce};

use crate::support::{coo, entries};

#[tokio::test]
async fn a_tiny_job_is_done_once_it_is_submitted_and_still_lets_other_tasks_run() {
    let (executor, mut graph) = (Executor::builder().backend(Backend::Cpu).build().unwrap(), Graph::new());
    let matrix = coo((2, 2), &[(0, 1, 1f32)]);
    let input = graph.input("matrix", matrix.bound());
    let sum = graph.add(input, input).unwrap();
    let output = graph.output("sum", sum).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    for _ in 0..100 {
        let outputs = plan.run().bind(input, &matrix).submit().now_or_never().expect("no other thread took part");
        assert_eq!(entries(&outputs.unwrap().get(output).unwrap()).await, [(0, 1, 2.)]);
    }

    let has_run = Arc::new(AtomicBool::new(false));
    let flag = has_run.clone();
    tokio::spawn(async move { flag.store(true, Relaxed) });
    plan.run().bind(input, &matrix).await.unwrap();
    assert!(has_run.load(Relaxed));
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
