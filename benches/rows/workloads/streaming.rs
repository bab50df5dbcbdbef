//! `streaming_graph`: the time for one batch of 1e5 additions and 1e4 deletions, on 5e7 edges.

#[path = "../../../examples/streaming_graph/model.rs"]
mod model;
#[path = "../../../examples/streaming_graph/plan.rs"]
mod plan;

use rayon::prelude::*;
use sparsedag::{Backend, Bound, Coo, Executor, Scalar, Triplets};

use self::model::{DEGREE, Stream, THRESHOLD};
use self::plan::{Update, Updater};
use super::{noise, save_edges, save_positions};
use crate::common::save::{Folder, checksum};
use crate::session::{Session, Stopwatch, Timing};

pub const ID: &str = "workload-streaming";
const STREAM: Stream = Stream { edges: 50_000_000, batch: 100_000 };
/// After this many the stream starts again, so that the graph keeps its size however long the timing takes.
const BATCHES: usize = 16;

async fn update(executor: &Executor, number: usize) -> Update {
    let (shape, batch) = (STREAM.shape(), STREAM.batch(number));
    Update {
        decay: Scalar::new(STREAM.decay()),
        additions: executor.upload(&Triplets::from_entries(shape, batch.additions).unwrap()).await.unwrap(),
        deletions: executor.upload(&Triplets::from_entries(shape, batch.deletions).unwrap()).await.unwrap(),
    }
}

pub async fn run(session: &mut Session) {
    let (executor, shape, mut edges) = (&session.executor, STREAM.shape(), STREAM.base());
    let (rows, (cols, values)) = edges.par_iter().map(|&(from, to, weight)| (from, (to, weight))).unzip();
    let first = executor.upload(&Coo::new(shape, rows, cols, values).unwrap()).await.unwrap();
    let mut updates = Vec::new();
    for number in 0..BATCHES {
        updates.push(update(executor, number).await);
    }
    let bounds = (Bound::new(shape, 2 * STREAM.edges), Bound::new(shape, STREAM.batch));
    let updater = Updater::compile(executor, bounds.0, bounds.1, THRESHOLD).await.unwrap();

    let (batch, updated) = (STREAM.batch(0), updater.apply(&first, &updates[0]).await.unwrap());
    let updated = updated.to_host().await.unwrap();
    STREAM.apply(&mut edges, &batch);
    assert!(updated.entries().eq(edges));
    session.save(ID, &|folder: &mut Folder| {
        folder.fact("order", shape.0.into());
        folder.fact("edges", STREAM.edges as u64);
        folder.fact("degree", DEGREE as u64);
        folder.fact("updated.values", checksum::<u32>(bytemuck::cast_slice(updated.values())));
        save_positions(folder, "updated", updated.rows(), updated.cols());
        folder.array("decay", &[STREAM.decay()])?;
        folder.array("threshold", &[THRESHOLD])?;
        save_edges(folder, "additions", &batch.additions)?;
        save_edges(folder, "deletions", &Vec::from_iter(batch.deletions.iter().map(|&(from, to, _)| (from, to, 0.0))))
    });

    let (mut stopwatch, mut base, mut number) = (Stopwatch::new(), first.clone(), 0);
    while stopwatch.lap() {
        base = updater.apply(if number == 0 { &first } else { &base }, &updates[number]).await.unwrap();
        number = (number + 1) % BATCHES;
    }
    session.record(ID, stopwatch.timing());
    drop(base);
    if session.executor.backend() == Backend::Cuda {
        let growth = memory_growth(&session.executor, &updater, first).await;
        session.record("memory-streaming", Timing::exactly(growth));
    }
}

/// The most device memory in use over 1,000 new batches, as a multiple of the most over the first 10.
async fn memory_growth(executor: &Executor, updater: &Updater, mut base: Coo<f32>) -> f64 {
    let mut in_use = Vec::new();
    for number in 0..1000 {
        base = updater.apply(&base, &update(executor, number).await).await.unwrap();
        in_use.push(executor.stats().device_bytes as f64);
    }
    let most = |bytes: &[f64]| bytes.iter().copied().fold(0.0, f64::max);
    most(&in_use) / most(&in_use[..10])
}
