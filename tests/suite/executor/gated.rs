//! Cancellation, limits and shutdown, with runs held in flight.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, poll};
use sparsedag::{Array, Bound, Error, Graph, Memory, Priority, Shutdown, Stats};

use super::gate::{Gate, numbers};
use crate::support::{Rig, coo, entries, until};

alone_on_every_backend!(
    a_dropped_run_frees_nothing_early_and_everything_later,
    a_forgotten_run_frees_nothing_early_and_holds_up_nobody,
    a_full_executor_refuses_or_queues,
    the_queue_is_fair_and_high_priority_goes_first,
    a_run_that_waited_for_a_variable_keeps_its_place,
    a_flood_of_high_runs_lets_a_normal_one_through,
    a_busy_plan_holds_up_no_other,
    a_run_waits_for_memory_that_others_will_release,
    held_results_cause_a_recoverable_error,
    shutdown_drains_or_cancels,
    a_download_outlasts_a_shutdown_that_cancels,
    a_long_runs_future_stops_looking_and_is_woken,
    a_users_kernel_runs_on_each_pass_of_a_loop,
);

const LEN: usize = 1 << 16;
const BYTES: usize = 4 * LEN;

fn held_bytes(stats: Stats) -> usize {
    stats.device_bytes - stats.idle_workspace_bytes
}

/// Lets go of a held run and its input, then checks that it writes over none of the buffers made after that.
async fn let_go(rig: &Rig, forget: bool) -> Gate {
    let gate = Gate::new(rig, 4).await;
    let mut run = gate.run(&rig.upload(&numbers(LEN, 7)).await.unwrap());
    assert!(poll!(&mut run).is_pending());
    tokio::time::sleep(Duration::from_millis(20)).await;
    if forget {
        std::mem::forget(run)
    } else {
        drop(run)
    }
    assert_eq!(rig.stats().in_flight, 1, "letting go did not wait for the run");

    let mut fresh = Vec::new();
    for value in 100..104 {
        fresh.push(rig.upload(&numbers(LEN, value)).await.unwrap());
    }
    assert_eq!(rig.stats().in_flight, 1);
    gate.open();
    until(rig, |stats| stats.in_flight == 0).await;
    for (value, buffer) in (100..).zip(fresh) {
        assert!(buffer.to_host().await.unwrap().as_slice().iter().all(|&element| element == value));
    }
    gate
}

async fn a_dropped_run_frees_nothing_early_and_everything_later(rig: Rig) {
    let _gate = let_go(&rig, false).await;
    assert_eq!((held_bytes(rig.stats()), rig.stats().pinned_bytes, rig.stats().runs_cancelled), (0, 0, 1));
}

async fn a_forgotten_run_frees_nothing_early_and_holds_up_nobody(rig: Rig) {
    let gate = let_go(&rig, true).await;
    // Its result is all that it keeps.
    assert_eq!(held_bytes(rig.stats()), BYTES);
    for _ in 0..20 {
        std::mem::forget(gate.run(&numbers(1, 0)).submit());
    }
    assert_eq!(gate.run(&numbers(3, 5)).to_host().await.unwrap().host(gate.output).unwrap().as_slice(), [5; 3]);
    // This executor is never dropped, and would give its memory back while another test measures the card's.
    rig.trim().await;
}

async fn a_full_executor_refuses_or_queues(rig: Rig) {
    let executor = rig.builder.clone().max_in_flight(2).build().unwrap();
    let gate = Gate::new(&executor, 8).await;
    let flying = [1, 2].map(|value| gate.run(&numbers(1, value)).try_submit().unwrap());

    let refused = gate.run(&numbers(1, 3)).to_host().try_submit().unwrap_err();
    assert_eq!(*refused.error(), Error::Busy);
    let (queued, withdrawn) = (refused.into_run().submit(), gate.run(&numbers(1, 4)).submit());
    assert_eq!((executor.stats().in_flight, executor.stats().queued), (2, 2));
    drop(withdrawn);
    assert_eq!(executor.stats().queued, 1);

    gate.open();
    until(&executor, |stats| stats.in_flight + stats.queued == 0).await;
    assert_eq!(queued.now_or_never().unwrap().unwrap().host(gate.output).unwrap().as_slice(), [3]);
    assert!(join_all(flying).await.iter().all(Result::is_ok));
    let stats = executor.stats();
    assert_eq!((stats.runs_succeeded, stats.runs_refused, stats.runs_cancelled, stats.instances), (4, 1, 1, 2));
}

async fn the_queue_is_fair_and_high_priority_goes_first(rig: Rig) {
    let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
    let mut gates = Vec::new();
    for _ in 0..4 {
        gates.push(Gate::new(&executor, 1).await);
    }
    let priorities = [Priority::Normal, Priority::Normal, Priority::Normal, Priority::High];
    let mut runs = Vec::from_iter(
        gates.iter().zip(priorities).map(|(gate, priority)| gate.run(&numbers(1, 0)).priority(priority).submit()),
    );
    // With one run at a time, any other order would be stuck at a closed gate.
    for next in [0, 3, 1, 2] {
        gates[next].open();
        tokio::time::timeout(Duration::from_secs(10), &mut runs[next]).await.unwrap().unwrap();
    }
}

async fn a_run_that_waited_for_a_variable_keeps_its_place(rig: Rig) {
    let (executor, mut graph) = (rig.builder.clone().max_in_flight(1).build().unwrap(), Graph::new());
    let count = graph.input::<Array<u32>>("count", Bound::array(1));
    graph.update(count, count + 1).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    let variable = executor.variable(&Array::new(vec![0]).unwrap()).await.unwrap();
    let (before, after) = (Gate::new(&executor, 1).await, Gate::new(&executor, 1).await);

    let first = before.run(&numbers(1, 0)).submit();
    let updates = [(); 3].map(|()| plan.run().bind_variable(count, &variable).submit());
    let last = after.run(&numbers(1, 0)).submit();
    before.open();
    let updated = tokio::time::timeout(Duration::from_secs(10), join_all(updates)).await;
    after.open();
    assert!(updated.unwrap().iter().chain(&join_all([first, last]).await).all(Result::is_ok));
}

async fn a_flood_of_high_runs_lets_a_normal_one_through(rig: Rig) {
    let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
    let (open, closed) = (Gate::new(&executor, 1).await, Gate::new(&executor, 1).await);
    let high = |gate: &Gate| gate.run(&numbers(1, 0)).priority(Priority::High).submit();
    let (first, normal) = (high(&open), open.run(&numbers(1, 0)).submit());
    let flood = Vec::from_iter([&open; 8].into_iter().chain([&closed]).map(high));
    open.open();
    tokio::time::timeout(Duration::from_secs(10), normal).await.unwrap().unwrap();
    closed.open();
    assert!(join_all(flood.into_iter().chain([first])).await.iter().all(Result::is_ok));
}

async fn a_busy_plan_holds_up_no_other(rig: Rig) {
    let matrix = coo((1, 1), &[(0, 0, 1f32)]);
    rig.add(&matrix, &matrix).await.unwrap();
    let gate = Gate::new(&rig, 1).await;
    let held = [0; 3].map(|value| gate.run(&numbers(1, value)).submit());
    assert_eq!(entries(&rig.add(&matrix, &matrix).await.unwrap()).await, [(0, 0, 2.)]);
    assert_eq!((rig.stats().in_flight, rig.stats().queued), (1, 2));
    gate.open();
    assert!(join_all(held).await.iter().all(Result::is_ok));
}

/// An executor with room for `results` of the gate's largest beside its one input, and that input.
async fn with_room_for(rig: &Rig, results: usize) -> (sparsedag::Executor, Gate, Array<u32>) {
    let input_bytes = if rig.backend() == sparsedag::Backend::Cuda { BYTES } else { 0 };
    let executor = rig.builder.clone().max_device_bytes(input_bytes + results * BYTES + BYTES / 2).build().unwrap();
    let (gate, input) = (Gate::new(&executor, 8).await, executor.upload(&numbers(LEN, 1)).await.unwrap());
    (executor, gate, input)
}

async fn a_run_waits_for_memory_that_others_will_release(rig: Rig) {
    let (executor, gate, input) = with_room_for(&rig, 2).await;
    let (flying, mut waiting) = ([(); 2].map(|()| gate.run(&input).submit()), gate.run(&input));
    assert!(poll!(&mut waiting).is_pending());
    assert_eq!((executor.stats().in_flight, executor.stats().queued), (2, 1));
    drop(flying);
    gate.open();
    assert_eq!(waiting.await.unwrap().get(gate.output).unwrap().len(), LEN);
}

async fn held_results_cause_a_recoverable_error(rig: Rig) {
    let (executor, gate, input) = with_room_for(&rig, 2).await;
    let [first, second, third] = [(); 3].map(|()| gate.run(&input).submit());
    gate.open();
    // It waited while the others might still have been cancelled, and fails once they are results.
    assert!(matches!(third.await, Err(Error::OutOfMemory { memory: Memory::Device, .. })));
    let (first, _second) = (first.await.unwrap(), second.await.unwrap());
    assert!(matches!(gate.run(&input).now_or_never(), Some(Err(Error::OutOfMemory { .. }))));
    drop(first);
    gate.run(&input).await.unwrap();
    assert_eq!(executor.stats().queued, 0);
}

async fn shutdown_drains_or_cancels(rig: Rig) {
    for queued in [Shutdown::Drain, Shutdown::Cancel] {
        let executor = rig.builder.clone().build().unwrap();
        let gate = Gate::new(&executor, 1).await;
        let [flying, waiting] = [1, 2].map(|value| gate.run(&numbers(1, value)).submit());
        let mut shutdown = pin!(executor.shutdown(queued));
        assert_eq!(gate.run(&numbers(1, 3)).await.unwrap_err(), Error::ShutDown);
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert!(poll!(&mut shutdown).is_pending());

        gate.open();
        shutdown.await;
        assert_eq!(waiting.await.err(), (queued == Shutdown::Cancel).then_some(Error::ShutDown));
        assert_eq!((executor.stats().in_flight, executor.stats().instances), (0, 0));
        let result = flying.await.unwrap().get(gate.output).unwrap();
        assert_eq!(result.to_host().await.unwrap().as_slice(), [1]);
    }
}

async fn a_download_outlasts_a_shutdown_that_cancels(rig: Rig) {
    let executor = rig.builder.clone().max_in_flight(1).build().unwrap();
    let (result, gate) = (executor.shrink(&numbers(2, 9)).await.unwrap(), Gate::new(&executor, 1).await);
    let _flying = gate.run(&numbers(1, 0)).submit();
    let shutdown = async {
        let shutdown = executor.shutdown(Shutdown::Cancel);
        gate.open();
        shutdown.await;
    };
    assert_eq!(futures::join!(result.to_host(), shutdown).0.unwrap().as_slice(), [9; 2]);
}

async fn a_long_runs_future_stops_looking_and_is_woken(rig: Rig) {
    let gate = Gate::new(&rig, 1).await;
    let (mut run, mut polls, pause) = (gate.run(&numbers(3, 7)), 0, Duration::from_millis(50));
    assert!(tokio::time::timeout(pause, &mut run).await.is_err());
    let counted = poll_fn(|context| {
        polls += 1;
        run.poll_unpin(context)
    });
    let (outputs, ()) = tokio::join!(counted, tokio::time::sleep(pause).map(|()| gate.open()));
    assert_eq!(outputs.unwrap().get(gate.output).unwrap().to_host().await.unwrap().as_slice(), [7; 3]);
    assert!(polls < 10, "it was polled {polls} times");
}

async fn a_users_kernel_runs_on_each_pass_of_a_loop(rig: Rig) {
    let gate = Gate::within(&rig, 1, |graph, numbers, wait| {
        graph.repeat(numbers, 3, |body, numbers| Ok(sparsedag::Pass::new(2 * wait(body, numbers)))).unwrap().state
    });
    let gate = gate.await;
    let mut run = gate.run(&numbers(5, 7)).to_host().submit();
    assert!(tokio::time::timeout(Duration::from_millis(20), &mut run).await.is_err());
    gate.open();
    assert_eq!(run.await.unwrap().host(gate.output).unwrap().as_slice(), [56; 5]);
}
