//! Long loops among other work. The loops never end, so whatever waited for one would never end either.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use sparsedag::cudarc::driver::{CudaContext, result};
use sparsedag::{Array, Bound, Error, Executor, Graph, Pass, PlanOptions, Priority, Scalar, Shutdown};

use crate::executor::child::in_child_process;
use crate::executor::gate::Gate;
use crate::support::endless::{Counter, run_six_new_loops};
use crate::support::{Rig, coo, until};

alone_on_every_backend!(
    a_dropped_loop_stops_and_others_go_on,
    a_shutdown_cancels_running_and_paused_loops,
    a_shutdown_drains_paused_loops,
    an_undisturbed_loop_is_one_launch,
    short_runs_end_beside_many_endless_loops,
    loops_take_turns_in_one_place,
    calls_that_wait_for_the_device_end_beside_an_endless_loop,
    endless_loops_do_not_fill_their_plans_default_instances,
    a_limit_on_instances_counts_paused_runs,
    a_large_run_that_waits_for_a_loops_memory_holds_up_no_other,
    endless_loops_do_not_keep_the_pinned_memory,
);
alone_on_the_gpu!(
    the_applications_own_driver_call_ends_beside_an_endless_loop,
    the_applications_own_streams_get_past_an_endless_loop
);

/// Turns a stall into a failure.
async fn ends<T>(work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("it waits for an endless loop")
}

async fn add(executor: &Executor) {
    let matrix = coo((1, 1), &[(0, 0, 1f32)]);
    let sum = ends(executor.add(&matrix, &matrix)).await.unwrap();
    assert_eq!(ends(sum.to_host()).await.unwrap().values(), [2.]);
}

async fn count(counter: &Counter, (outer, inner): (u32, u32), priority: Priority) {
    let outputs = ends(counter.run(outer, inner).priority(priority)).await.unwrap();
    assert_eq!(counter.count(&outputs), outer * inner);
}

async fn a_dropped_loop_stops_and_others_go_on(rig: Rig) {
    let executor = rig.builder.clone().cpu_threads(1).build().unwrap();
    let counter = Counter::new(&executor).await;
    for (loops, dropped) in [(1, 1), (70, 71)] {
        let mut running = counter.endless(loops);
        assert!(tokio::time::timeout(Duration::from_millis(50), &mut running[0]).await.is_err());
        for _ in 0..20 {
            add(&executor).await;
        }
        drop(running);
        until(&executor, |stats| stats.in_flight + stats.queued + stats.paused == 0).await;
        assert_eq!(executor.stats().runs_cancelled, dropped);
        // This run is given an instance that was left in the middle of a loop.
        count(&counter, (2, 3), Priority::Normal).await;
    }
    executor.trim().await;
    assert_eq!((executor.stats().device_bytes, executor.stats().pinned_bytes), (0, 0));
}

async fn a_shutdown_cancels_running_and_paused_loops(rig: Rig) {
    let running = Counter::new(&rig).await.endless(70);
    until(&rig, |stats| stats.paused > 0).await;
    ends(rig.shutdown(Shutdown::Cancel)).await;
    assert!(join_all(running).await.into_iter().all(|outcome| outcome.unwrap_err() == Error::ShutDown));
    assert_eq!((rig.stats().runs_failed, rig.stats().device_bytes), (70, 0));
}

async fn a_shutdown_drains_paused_loops(rig: Rig) {
    // How many passes outlast a time slice depends on the machine and the build.
    for passes in [1000, 10_000, 100_000] {
        let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
        let counter = Counter::new(&executor).await;
        let running = [(); 3].map(|()| counter.run(3, passes).submit());
        ends(executor.shutdown(Shutdown::Drain)).await;
        for run in running {
            assert_eq!(counter.count(&run.now_or_never().expect("the shutdown waited for it").unwrap()), 3 * passes);
        }
        if executor.stats().pauses > 0 {
            return;
        }
    }
    panic!("no loop paused");
}

async fn an_undisturbed_loop_is_one_launch(rig: Rig) {
    let counter = Counter::new(&rig).await;
    count(&counter, (1, 1), Priority::Normal).await;
    // What earlier tests dropped may still be being freed.
    rig.trim().await;
    count(&counter, (5, 1000), Priority::Normal).await;
    assert_eq!((rig.stats().pauses, rig.stats().graph_launches), (0, 2 * u64::from(rig.launches_graphs())));
}

async fn short_runs_end_beside_many_endless_loops(rig: Rig) {
    let counter = Counter::new(&rig).await;
    let other = rig.builder.clone().build().unwrap();
    for loops in [9, 100] {
        let _running = counter.endless(loops);
        for priority in [Priority::High, Priority::Normal] {
            count(&counter, (2, 2), priority).await;
            count(&counter, (1, if rig.launches_graphs() { 3000 } else { 100 }), priority).await;
            add(&rig).await;
            add(&other).await;
        }
        let stats = rig.stats();
        assert!(stats.in_flight <= 64 && stats.runs_failed == 0, "{stats:?}");
    }
}

async fn loops_take_turns_in_one_place(rig: Rig) {
    let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
    let counter = Counter::new(&executor).await;
    let _running = counter.endless(3);
    count(&counter, (3, 1000), Priority::Normal).await;
    assert!(executor.stats().in_flight <= 1 && executor.stats().pauses > 0);
}

async fn calls_that_wait_for_the_device_end_beside_an_endless_loop(rig: Rig) {
    let mut running = Counter::new(&rig).await.endless(1);
    add(&rig).await;
    ends(rig.trim()).await;
    assert_eq!(rig.stats().cached_device_bytes, 0);
    ends(run_six_new_loops(&rig)).await;
    // Its kernel is in a module of its own.
    ends(Gate::new(&rig, 1)).await;

    let [shut_down, dropped] = [(); 2].map(|()| rig.builder.clone().build().unwrap());
    add(&shut_down).await;
    add(&dropped).await;
    ends(shut_down.shutdown(Shutdown::Drain)).await;
    drop(dropped);
    add(&rig).await;
    assert!((&mut running[0]).now_or_never().is_none());
}

/// It has a process to itself, so that nothing has told the executor that the application uses CUDA too.
#[allow(unsafe_code)]
async fn the_applications_own_driver_call_ends_beside_an_endless_loop(rig: Rig) {
    in_child_process(async {
        let counter = Counter::new(&rig).await;
        count(&counter, (1, 1), Priority::Normal).await;
        let mut running = counter.endless(1);
        assert!(tokio::time::timeout(Duration::from_millis(300), &mut running[0]).await.is_err());
        assert_eq!(rig.stats().pauses, 0);
        let allocate_and_free = || {
            CudaContext::new(0).unwrap().bind_to_thread().unwrap();
            // SAFETY: the memory is freed once, and never used.
            unsafe { result::free_sync(result::malloc_sync(1 << 20).unwrap()).unwrap() }
        };
        ends(tokio::task::spawn_blocking(allocate_and_free)).await.unwrap();
        add(&rig).await;
    })
    .await;
}

/// There are more busy streams than hardware queues, so some share the loop's.
async fn the_applications_own_streams_get_past_an_endless_loop(rig: Rig) {
    let context = CudaContext::new(0).unwrap();
    let streams = [(); 32].map(|()| context.new_stream().unwrap());
    let mut buffers = streams.each_ref().map(|stream| stream.alloc_zeros::<u8>(64 << 20).unwrap());
    let counter = Counter::new(&rig.builder.clone().context(context).build().unwrap()).await;
    let mut running = counter.endless(1);
    assert!(tokio::time::timeout(Duration::from_millis(50), &mut running[0]).await.is_err());
    let work = move || {
        for _ in 0..10 {
            streams.iter().zip(&mut buffers).for_each(|(stream, buffer)| stream.memset_zeros(buffer).unwrap());
        }
        streams.iter().for_each(|stream| stream.synchronize().unwrap());
    };
    ends(tokio::task::spawn_blocking(work)).await.unwrap();
}

/// A plan whose loop holds as many numbers as it is given.
struct Holder<R>(R, sparsedag::Output<Array<u32>>);

async fn holder(executor: &Executor, bound: usize) -> Holder<impl Fn(usize, u32) -> sparsedag::Run + use<>> {
    let mut graph = Graph::new();
    let numbers = graph.input::<Array<u32>>("numbers", Bound::array(bound));
    let passes = graph.input::<Scalar<u32>>("passes", Bound::SCALAR);
    let start = graph.constant(0u32);
    let count = graph.repeat(start, passes, |_, count| Ok(Pass::new(count + numbers.at(count % 2)))).unwrap().state;
    let sums = graph.eval(numbers + count).unwrap();
    let output = graph.output("sums", sums).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let run =
        move |len, most| plan.run().bind(numbers, &Array::new(vec![1; len]).unwrap()).bind(passes, &Scalar::new(most));
    Holder(run, output)
}

impl<R: Fn(usize, u32) -> sparsedag::Run> Holder<R> {
    async fn check(&self, len: usize, passes: u32) {
        let outputs = ends(self.0(len, passes).to_host()).await.unwrap();
        assert_eq!(outputs.host(self.1).unwrap().as_slice(), vec![passes + 1; len]);
    }
}

async fn endless_loops_do_not_fill_their_plans_default_instances(rig: Rig) {
    // At these bounds the default is four.
    let holder = holder(&rig, 1 << 30).await;
    let _running = [(); 8].map(|()| holder.0(2, u32::MAX).submit());
    holder.check(2, 5).await;
}

async fn a_limit_on_instances_counts_paused_runs(rig: Rig) {
    let counter = Counter::with(&rig, PlanOptions::new().instances(2)).await;
    let mut running = counter.endless(2);
    let mut third = counter.run(1, 7).submit();
    until(&rig, |stats| stats.pauses >= 4).await;
    assert!((&mut third).now_or_never().is_none() && rig.stats().instances == 2);
    running.pop();
    assert_eq!(counter.count(&ends(third).await.unwrap()), 7);
}

async fn a_large_run_that_waits_for_a_loops_memory_holds_up_no_other(rig: Rig) {
    // A GPU holds the uploaded numbers too.
    let megabytes = if rig.backend() == sparsedag::Backend::Cpu { 6 } else { 12 };
    let executor = rig.builder.clone().max_device_bytes(megabytes << 20).build().unwrap();
    let holder = holder(&executor, 1 << 20).await;
    let endless = holder.0(1 << 20, u32::MAX).submit();
    let mut large = holder.0(1 << 20, 1).submit();
    for passes in [1, 3000, 1] {
        holder.check(2, passes).await;
        add(&executor).await;
    }
    assert!((&mut large).now_or_never().is_none());
    drop(endless);
    assert_eq!(ends(large).await.unwrap().get(holder.1).unwrap().len(), 1 << 20);
}

async fn endless_loops_do_not_keep_the_pinned_memory(rig: Rig) {
    let executor = rig.builder.clone().max_pinned_bytes(4 << 20).build().unwrap();
    let holder = holder(&executor, 1 << 18).await;
    let _running = [(); 5].map(|()| holder.0(1 << 18, u32::MAX).to_host().submit());
    let numbers = Array::new(vec![3u32; 1 << 20]).unwrap();
    ends(try_join_all([(); 3].map(|()| executor.upload(&numbers)))).await.unwrap();
    holder.check(1 << 18, 3000).await;
}
