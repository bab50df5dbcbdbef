//! Graphs of many nodes: what graphs, fusion and streams each buy.

#[path = "../../examples/common/long_pipeline.rs"]
mod by_hand;

use sparsedag::{Binary, Entries, Executor, Graph, Mode, PlanOptions};

use crate::common::reference;
use crate::common::workloads::Operands;
use crate::merges::{bound, sorted, unsorted, upload};
use crate::session::{Session, Timing, check, count, time};

pub async fn run(session: &mut Session) {
    for size in ["1e3", "1e7"] {
        let ways = ["pipeline-direct", "pipeline-graph", "pipeline-fused", "add-then-prune"]
            .map(|way| format!("{way}-{size}"));
        if !ways.iter().any(|id| session.wants(id)) {
            continue;
        }
        let work = Operands::uniform(count(size));
        let direct = Executor::builder().mode(Mode::Streams).build().unwrap();
        for (way, id) in ways.iter().enumerate() {
            if session.wants(id) {
                let executor = if way == 0 { &direct } else { &session.executor };
                session.record(id, pipeline(executor, &work, sorted(&work), way < 3, way >= 2).await);
            }
        }
    }
    if session.wants("pipeline-unsorted-1e7") {
        let work = Operands::uniform(count("1e7"));
        let shuffled = work.shuffled();
        session.save("shuffled-1e7", &shuffled);
        let timing = pipeline(&session.executor, &work, unsorted(&shuffled), true, true).await;
        session.record("pipeline-unsorted-1e7", timing);
    }
    if session.wants("branches-8") {
        let (one, eight) = (branches(&session.executor, 1).await, branches(&session.executor, 8).await);
        session.record("branches-8-on-1-stream", one);
        session.record("branches-8-on-8-streams", eight);
        session.record("branches-8", eight.over(one.median));
    }
}

async fn pipeline<M: Entries<Element = f32>>(
    executor: &Executor,
    work: &Operands,
    operands: [M; 2],
    by_hand: bool,
    optimise: bool,
) -> Timing {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<M>(name, bound(work)));
    let sum = if by_hand {
        by_hand::long_pipeline(&mut graph, a, b, Binary::Add, 0.0)
    } else {
        graph.add(a, b).and_then(|sum| graph.prune(sum, 0.0))
    };
    let sum = graph.output("sum", sum.unwrap()).unwrap();
    let plan = executor.compile_with(&graph, PlanOptions::new().optimise(optimise)).await.unwrap();
    let operands = upload(executor, operands).await;
    let run = || plan.run().bind(a, &operands[0]).bind(b, &operands[1]);
    check(&run().to_host().await.unwrap().host(sum).unwrap(), &reference::add(work));
    time(run).await
}

/// Eight independent adds of unsorted operands, each with inputs of its own.
async fn branches(executor: &Executor, streams: usize) -> Timing {
    let work = Operands::uniform(10_000).shuffled();
    let (mut graph, mut bindings, mut sums) = (Graph::new(), Vec::new(), Vec::new());
    for branch in 0..8 {
        let inputs = ["a", "b"].map(|name| graph.input(&format!("{name}{branch}"), bound(&work)));
        let operands = upload(executor, unsorted(&work)).await;
        bindings.extend(inputs.into_iter().zip(operands));
        let sum = graph.add(inputs[0], inputs[1]).unwrap();
        sums.push(graph.output(&format!("sum{branch}"), sum).unwrap());
    }
    let plan = executor.compile_with(&graph, PlanOptions::new().streams(streams)).await.unwrap();
    let run = || bindings.iter().fold(plan.run(), |run, (input, data)| run.bind(*input, data));
    let (outputs, expected) = (run().to_host().await.unwrap(), reference::add(&work));
    sums.into_iter().for_each(|sum| check(&outputs.host(sum).unwrap(), &expected));
    time(run).await
}
