//! Tiny jobs on the CPU backend, which run on the thread that submits them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::FutureExt;
use sparsedag::{Backend, Executor, Graph};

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
