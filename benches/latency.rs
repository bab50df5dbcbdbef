//! The latency of one awaited add of resident, sorted operands, from binding until the result knows its length.

#[allow(dead_code, reason = "each benchmark uses a part")]
mod common;

use std::time::{Duration, Instant};

use common::reference;
use common::workloads::Operands;
use criterion::{Criterion, criterion_group, criterion_main};
use sparsedag::{Coo, Executor, Graph};
use tokio::runtime::Runtime;

fn add(criterion: &mut Criterion) {
    let (runtime, executor) = (Runtime::new().unwrap(), Executor::new().unwrap());
    println!("{}", executor.device_name());
    for (id, len) in [("add-1e3", 1000), ("add-1e5", 100_000), ("add-1e6", 1_000_000), ("add-1e7", 10_000_000)] {
        let work = Operands::uniform(len);
        let expected = reference::add(&work);
        let [a, b] = [work.a, work.b].map(|side| {
            let matrix = Coo::new((work.order, work.order), side.rows, side.cols, side.values).unwrap();
            runtime.block_on(executor.upload(&matrix)).unwrap()
        });
        let mut graph = Graph::new();
        let (a_input, b_input) = (graph.input("a", a.bound()), graph.input("b", b.bound()));
        let sum = graph.add(a_input, b_input).unwrap();
        let sum = graph.output("sum", sum).unwrap();
        let plan = runtime.block_on(executor.compile(&graph)).unwrap();
        let run = move || plan.run().bind(a_input, &a).bind(b_input, &b);

        let result = runtime.block_on(run().to_host()).unwrap().host(sum).unwrap();
        assert!(result.into_vecs() == (expected.rows, expected.cols, expected.values));
        criterion.bench_function(id, |bencher| {
            bencher.to_async(&runtime).iter_custom(|iterations| {
                let run = run.clone();
                // In a task, as a service's runs are.
                let timed = async move {
                    let started = Instant::now();
                    for _ in 0..iterations {
                        std::hint::black_box(run().await.unwrap().get(sum).unwrap().len());
                    }
                    started.elapsed()
                };
                async { tokio::spawn(timed).await.unwrap() }
            });
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1)).nresamples(10_000);
    targets = add
}
criterion_main!(benches);
