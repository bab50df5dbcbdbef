//! Many tasks, any runtime, and any order of dropping.

#[path = "../../../benches/soak/load.rs"]
mod load;

use std::any::Any;
use std::thread;

use futures::future::join_all;
use futures::{StreamExt, stream};
use sparsedag::{Backend, Bound, Cause, Coo, Error, Executor, Graph, Input, Output, Plan, PlanOptions, Reduce};

use crate::support::{Rig, assert_cause, coo, entries, triplets};

on_every_backend!(
    hundreds_of_tasks_share_a_bounded_pool,
    workspaces_reach_their_size_at_once,
    runs_end_without_being_watched,
    any_runtime_will_do,
    a_stream_of_inputs_maps_to_results_in_order,
    helpers_share_a_bounded_cache_of_plans,
    handles_drop_in_any_order_on_any_thread,
    two_executors_keep_their_data_apart,
    a_small_pinned_budget_still_carries_large_data,
    a_large_mixed_load_with_cancellations_and_bad_input,
);

#[derive(Clone)]
struct Doubler {
    plan: Plan,
    input: Input<Coo<i64>>,
    output: Output<Coo<i64>>,
}

impl Doubler {
    async fn new(executor: &Executor, instances: usize) -> Self {
        let mut graph = Graph::new();
        let input = graph.input("a", Bound::new((1 << 20, 1), 1 << 20));
        let doubled = graph.add(input, input).unwrap();
        let output = graph.output("doubled", doubled).unwrap();
        Self {
            plan: executor.compile_with(&graph, PlanOptions::new().instances(instances)).await.unwrap(),
            input,
            output,
        }
    }

    async fn check(self, len: u32, value: i64) {
        let outputs = self.plan.run().bind(self.input, &column(len, value)).await.unwrap();
        assert!(entries(&outputs.get(self.output).unwrap()).await == entries(&column(len, 2 * value)).await);
    }
}

fn column(len: u32, value: i64) -> Coo<i64> {
    Coo::from_entries((1 << 20, 1), (0..len).map(|row| (row, 0, value))).unwrap()
}

async fn hundreds_of_tasks_share_a_bounded_pool(rig: Rig) {
    let doubler = Doubler::new(&rig, 3).await;
    let tasks = (0..300).map(|task| tokio::spawn(doubler.clone().check(task % 50, task.into())));
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
    assert!(rig.stats().instantiations <= 3);
    let before = rig.stats().instances;
    drop(doubler);
    assert!((1..=3).contains(&(before - rig.stats().instances)));
}

async fn workspaces_reach_their_size_at_once(rig: Rig) {
    let mut graph = Graph::new();
    let input = graph.input("a", Bound::new((9, 9), 20_000));
    let coalesced = graph.coalesce(input, Reduce::Sum).unwrap();
    graph.output("coalesced", coalesced).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    let run = |len| plan.run().bind(input, &triplets((9, 9), &vec![(1, 1, 1); len])).submit();

    run(20_000).await.unwrap();
    let largest = rig.stats().idle_workspace_bytes;
    assert!(largest >= plan.summary().workspace_bytes);
    join_all((0..16).map(|_| run(5))).await.into_iter().for_each(|result| _ = result.unwrap());
    assert_eq!(rig.stats().idle_workspace_bytes, rig.stats().instances * largest);

    rig.trim().await;
    run(5).await.unwrap();
    assert!(rig.stats().idle_workspace_bytes < largest / 10);
}

async fn runs_end_without_being_watched(rig: Rig) {
    let executor = rig.builder.clone().spin(std::time::Duration::ZERO).build().unwrap();
    let doubler = Doubler::new(&executor, 2).await;
    join_all([0, 7, 9000].map(|len| doubler.clone().check(len, 4))).await;
}

async fn any_runtime_will_do(rig: Rig) {
    let work = |executor: Executor| async move {
        let doubler = Doubler::new(&executor, 2).await;
        join_all((0..8).map(|i| doubler.clone().check(if i == 0 { 100_000 } else { 10 }, i))).await;
    };
    let [plain, single] = [(); 2].map(|()| work(rig.executor.clone()));
    thread::spawn(|| futures::executor::block_on(plain)).join().unwrap();
    thread::spawn(|| tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(single)).join().unwrap();
}

async fn a_stream_of_inputs_maps_to_results_in_order(rig: Rig) {
    let Doubler { plan, input, output } = Doubler::new(&rig, 4).await;
    let inputs = stream::iter(0..20)
        .map(|i| if i == 7 { Coo::empty((1, 2)) } else { column(if i % 5 == 0 { 50_000 } else { 1 }, i) });
    let results: Vec<_> = plan.map(inputs, move |run, matrix| run.bind(input, &matrix).to_host()).collect().await;
    let firsts = results.into_iter().map(|outputs| Some(outputs.ok()?.host(output).unwrap().values()[0]));
    assert!(firsts.eq((0..20).map(|i| (i != 7).then_some(2 * i))));
}

async fn helpers_share_a_bounded_cache_of_plans(rig: Rig) {
    let executor = rig.builder.clone().cached_plans(2).build().unwrap();
    thread::scope(|scope| {
        for len in 1100..1116 {
            let executor = &executor;
            scope.spawn(move || futures::executor::block_on(executor.add(&column(len, 1), &column(1500, 1))).unwrap());
        }
    });
    assert_eq!(executor.stats().plans_compiled, 1);
    for len in [10, 5000, 10, 20_000, 10] {
        assert_eq!(executor.mul(&column(len, 3), &column(len, 3)).await.unwrap().len(), len as usize);
    }
    assert_eq!((executor.stats().plans_compiled, executor.stats().cached_plans), (4, 2));
}

async fn handles_drop_in_any_order_on_any_thread(rig: Rig) {
    for order in
        (0..256).map(|n| [n % 4, n / 4 % 4, n / 16 % 4, n / 64]).filter(|order| (0..4).all(|i| order.contains(&i)))
    {
        let executor = rig.builder.clone().build().unwrap();
        let (doubler, input) = (Doubler::new(&executor, 2).await, executor.upload(&column(9, 4)).await.unwrap());
        let run = || doubler.plan.run().bind(doubler.input, &input);
        let (output, pending) = (run().await.unwrap().get(doubler.output).unwrap(), run().submit());
        let (result, survivor) = (doubler.output, output.clone());

        let mut handles: [Option<Box<dyn Any + Send>>; 4] =
            [Some(Box::new(executor)), Some(Box::new(doubler)), Some(Box::new(input)), Some(Box::new(output))];
        for handle in order.map(|index| handles[index].take()) {
            thread::spawn(|| drop(handle)).join().unwrap();
        }
        assert_eq!(entries(&pending.await.unwrap().get(result).unwrap()).await, entries(&survivor).await);
    }
}

async fn two_executors_keep_their_data_apart(rig: Rig) {
    let matrix = rig.upload(&coo((1, 1), &[(0, 0, 1f32)])).await.unwrap();
    for other in
        [rig.builder.clone(), rig.builder.clone().backend(Backend::Cpu)].map(|builder| builder.build().unwrap())
    {
        let on_host = matrix.to_host().await.unwrap().into_inner();
        assert_eq!(entries(&other.add(&on_host, &on_host).await.unwrap()).await, [(0, 0, 2.)]);
        // What the CPU backend holds is ordinary host data, which any executor takes.
        match other.add(&on_host, &matrix).await {
            refused if rig.backend() == Backend::Cuda => assert_cause(refused, "b", Cause::ForeignData),
            sum => assert_eq!(entries(&sum.unwrap()).await, [(0, 0, 2.)]),
        }
    }
    assert!(matches!(Executor::builder().gpu(1000).build(), Err(Error::Unavailable(_))));
}

async fn a_small_pinned_budget_still_carries_large_data(rig: Rig) {
    assert!(matches!(rig.builder.clone().max_pinned_bytes(100).build(), Err(Error::Setting(_))));
    let executor = rig.builder.clone().max_pinned_bytes(10_000).build().unwrap();
    let doubler = Doubler::new(&executor, 4).await;
    join_all([20_000, 3, 500, 20_001].map(|len| doubler.clone().check(len, 21))).await;
    assert!(executor.stats().pinned_bytes + executor.stats().cached_pinned_bytes <= 10_000);
}

async fn a_large_mixed_load_with_cancellations_and_bad_input(rig: Rig) {
    let load = load::Load::new(&rig, 20_000, 20).await;
    load.warm_up(64, 32).await;
    let cancelled_before = rig.stats().runs_cancelled;
    let tally = load.apply(3000, 32).await;
    drop(load);
    assert_eq!(tally.checked + tally.cancelled + tally.rejected, 3000);
    assert!(tally.checked > 2500 && tally.cancelled > 250 && tally.rejected > 10, "{tally:?}");
    rig.shutdown(sparsedag::Shutdown::Drain).await;
    let stats = rig.stats();
    // The other drops fell in a download, or just after a run's end.
    assert!(stats.runs_cancelled - cancelled_before > 50, "{stats:?}");
    assert_eq!((stats.device_bytes, stats.pinned_bytes, stats.cached_device_bytes, stats.instances), (0, 0, 0, 0));
}
