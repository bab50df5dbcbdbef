//! What goes wrong on one rank is the same error on all, and the next collective works.

use std::fmt::Debug;
use std::fs;
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use sparsedag::{Array, Reduce, Triplets};
use sparsedag_mpi::{ErrorKind, Result, ShardedCoo, World};

use crate::launch::Rig;

pub async fn check(rig: &Rig, world: World) {
    bad_entries(&world).await;
    bad_files(rig, &world).await;
    a_dropped_collective_still_runs(&world).await;
    if world.size() > 1 {
        waiting_blocks_no_worker(&world).await;
        mismatched_calls(&world).await;
        a_rank_that_leaves(world).await;
    } else {
        world.shutdown().await;
    }
    out_of_memory(rig).await;
    an_executor_that_does_not_start(rig).await;
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, rank: Option<usize>, cause: &str) {
    let error = result.unwrap_err();
    assert!((error.kind(), error.rank()) == (kind, rank) && error.to_string().contains(cause), "{error:?}");
}

/// Whether this is the last rank, which is the one to misbehave, and that rank's number.
pub fn culprit() -> (bool, Option<usize>) {
    let ranks = SimpleCommunicator::world();
    (ranks.rank() + 1 == ranks.size(), Some(ranks.size() as usize - 1))
}

fn diagonal(order: u32, value: impl Fn(u32) -> i32) -> Triplets<i32> {
    Triplets::from_entries((order, order), (0..order).map(|i| (i, i, value(i)))).unwrap()
}

async fn ones(world: &World, order: u32) -> ShardedCoo<i32> {
    world.coalesce(&diagonal(order, |_| 1), Reduce::First).await.unwrap()
}

async fn bad_entries(world: &World) {
    let ((guilty, rank), good) = (culprit(), ones(world, 40).await);
    let entries = &Triplets::from_entries((40, 40), [(0, 0, 1), (if guilty { 40 } else { 1 }, 1, 2)]).unwrap();
    for result in [world.coalesce(entries, Reduce::Sum), world.coalesce_onto(entries, Reduce::Sum, good.partition())] {
        assert_error(result.await, ErrorKind::BadInput, rank, "entry 1 is out of range");
    }

    let divisor = world.coalesce(&diagonal(40, |i| 39 - i as i32), Reduce::First).await.unwrap();
    assert_error(world.div(&good, &divisor).await, ErrorKind::BadInput, rank, "is a zero divisor");
    assert_error(world.add(&good, &ones(world, 3).await).await, ErrorKind::BadInput, None, "40×40 and 3×3 differ");

    let (keys, values) = (Array::new(vec![1u32; 2]).unwrap(), Array::new(vec![1; 2 + usize::from(guilty)]).unwrap());
    assert_error(world.all_reduce(&keys, &values).await, ErrorKind::BadInput, rank, "entry 2 has no partner");
}

async fn bad_files(rig: &Rig, world: &World) {
    let ((guilty, rank), matrix) = (culprit(), ones(world, 9).await);
    let (present, absent) = (rig.folder.join("ones.mtx"), rig.folder.join("absent/ones.mtx"));
    assert_error(world.write(&absent, &matrix).await, ErrorKind::Io, Some(0), "absent");
    world.write(&present, &matrix).await.unwrap();
    assert!(fs::read_to_string(&present).unwrap().ends_with("\n8 8 1\n9 9 1\n"));
    assert_error(world.read::<i32>(if guilty { absent } else { present }).await, ErrorKind::Io, rank, "absent");
}

async fn a_dropped_collective_still_runs(world: &World) {
    let matrix = ones(world, 40).await;
    let transposed = world.transpose(&matrix);
    if culprit().0 {
        drop(transposed);
    } else {
        assert_eq!(transposed.await.unwrap().len(), 40);
    }
    assert_eq!(world.add(&matrix, &ones(world, 40).await).await.unwrap().len(), 40);
}

async fn waiting_blocks_no_worker(world: &World) {
    let call = || world.coalesce(&diagonal(5, |_| 1), Reduce::Sum);
    let mut early = (!culprit().0).then(call);
    // The last rank has not called yet, so this timer fires only if the runtime's one thread is free.
    if let Some(early) = &mut early {
        assert!(tokio::time::timeout(Duration::from_millis(5), early).await.is_err());
    }
    SimpleCommunicator::world().barrier();
    assert_eq!(early.unwrap_or_else(call).await.unwrap().len(), 5);
}

async fn mismatched_calls(world: &World) {
    let ((guilty, rank), a, b) = (culprit(), ones(world, 4).await, ones(world, 4).await);
    let other_shape = world.coalesce(&diagonal(4 + u32::from(guilty), |_| 1), Reduce::Sum);
    assert_error(other_shape.await, ErrorKind::Mismatch, rank, "5×5 of i32, Sum), but rank 0 called coalesce(4×4");
    let other_call = if guilty { world.transpose(&a) } else { world.add(&a, &b) };
    assert_error(other_call.await, ErrorKind::Mismatch, rank, "it called transpose");
    let other_operands = if guilty { world.sub(&b, &a) } else { world.sub(&a, &b) };
    assert_error(other_operands.await, ErrorKind::Mismatch, rank, "Sub");
}

async fn a_rank_that_leaves(world: World) {
    let ((guilty, rank), matrix) = (culprit(), ones(&world, 4).await);
    if !guilty {
        for _ in 0..2 {
            assert_error(world.transpose(&matrix).await, ErrorKind::RankLeft, rank, "it has shut down");
        }
    }
}

async fn out_of_memory(rig: &Rig) {
    let ((guilty, rank), builder) = (culprit(), rig.builder.clone());
    let builder = if guilty { builder.max_device_bytes(1 << 20) } else { builder };
    let world = World::start(|_| builder.build()).await.unwrap();
    // On several ranks, the last has nothing to send and fails only once the entries have arrived.
    let large = if world.rank() == 0 { diagonal(300_000, |_| 1) } else { Triplets::empty((300_000, 300_000)) };
    assert_error(world.coalesce(&large, Reduce::Sum).await, ErrorKind::OutOfMemory, rank, "out of device memory");
    assert_eq!(ones(&world, 4).await.len(), 4);
}

async fn an_executor_that_does_not_start(rig: &Rig) {
    let ((guilty, rank), builder) = (culprit(), rig.builder.clone());
    let started = World::start(move |_| builder.max_in_flight(usize::from(!guilty)).build());
    assert_error(started.await, ErrorKind::Unavailable, rank, "max_in_flight");
}
