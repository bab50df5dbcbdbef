//! Tests that need a process to themselves: one breaks the device for good, and others count threads.

use std::time::{Duration, Instant};
use std::{fs, thread};

use futures::FutureExt;
use futures::future::join_all;
use sparsedag::{Error, Shutdown};

use super::child::in_child_process;
use super::gate::{Gate, numbers};
use crate::support::endless::Counter;
use crate::support::{Rig, coo, entries, triplets};

// The driver takes longer to report a fault while other processes keep the device busy.
alone_on_the_gpu!(a_fault_fails_every_run);
on_every_backend!(shutdown_leaves_no_thread, threads_stay_within_the_cores_and_the_runs_in_flight);

async fn a_fault_fails_every_run(rig: Rig) {
    in_child_process(async {
        let kept = rig.upload(&numbers(10, 1)).await.unwrap();
        let gate = Gate::new(&rig, 12).await;
        let pending = Vec::from_iter((0..16).map(|_| gate.run(&kept).submit()));
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert_eq!((rig.stats().in_flight, rig.stats().queued), (12, 4));

        gate.break_device();
        let broken = Instant::now();
        let timed = pending.into_iter().map(|run| run.map(|result| (result, broken.elapsed())));
        let (results, waits): (Vec<_>, Vec<_>) =
            tokio::time::timeout(Duration::from_secs(15), join_all(timed)).await.unwrap().into_iter().unzip();
        assert!(waits.iter().all(|&wait| wait < Duration::from_secs(2)), "{waits:?}");
        assert!(results.iter().all(|result| matches!(result, Err(Error::DeviceFault(_)))), "{results:?}");
        assert!(matches!(gate.run(&kept).now_or_never(), Some(Err(Error::DeviceFault(_)))));
        assert!(matches!(kept.to_host().now_or_never(), Some(Err(Error::DeviceFault(_)))));
        assert!(rig.stats().faulted);
        rig.shutdown(Shutdown::Cancel).await;
    })
    .await;
}

fn executor_threads() -> usize {
    let names =
        fs::read_dir("/proc/self/task").unwrap().map(|task| fs::read_to_string(task.unwrap().path().join("comm")));
    names.filter(|name| name.as_ref().is_ok_and(|name| name.starts_with("sparsedag"))).count()
}

async fn shutdown_leaves_no_thread(rig: Rig) {
    in_child_process(async {
        let matrix = triplets((1, 1), &vec![(0, 0, 1f32); 400_000]);
        let sums = join_all((0..4).map(|_| rig.add(&matrix, &matrix))).await;
        assert_eq!(entries(sums[3].as_ref().unwrap()).await, [(0, 0, 800_000.)]);
        assert!(executor_threads() > 0);
        rig.shutdown(Shutdown::Drain).await;
        wait_for_no_thread(Duration::from_millis(500));

        // Dropping the last handle ends them too, without waiting.
        let executor = rig.builder.clone().build().unwrap();
        executor.add(&matrix, &coo((1, 1), &[])).await.unwrap();
        drop(executor);
        wait_for_no_thread(Duration::from_secs(3));
    })
    .await;
}

async fn threads_stay_within_the_cores_and_the_runs_in_flight(rig: Rig) {
    in_child_process(async {
        let executor = rig.builder.clone().max_in_flight(8).build().unwrap();
        let counter = Counter::new(&executor).await;
        let _paused = counter.endless(30);
        let task = |counter: Counter| async move {
            for _ in 0..4 {
                assert_eq!(counter.count(&counter.run(2, 1).await.unwrap()), 2);
            }
            executor_threads()
        };
        let counts = join_all((0..256).map(|_| tokio::spawn(task(counter.clone())))).await;
        // Three threads compute, one has compiled, one is the reactor, and on a GPU each executor has an idle trimmer.
        let most = counts.into_iter().map(Result::unwrap).max().unwrap();
        assert!(most <= 8 + 3 + 5, "there were {most} threads");
    })
    .await;
}

/// A thread that has been joined can stay listed for a moment. An idle one that was left would stay for seconds.
fn wait_for_no_thread(patience: Duration) {
    let deadline = Instant::now() + patience;
    while executor_threads() > 0 {
        assert!(Instant::now() < deadline, "{} threads are left", executor_threads());
        thread::sleep(Duration::from_millis(1));
    }
}
