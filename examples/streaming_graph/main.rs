//! Keeps a large graph on the device and folds batches of changes into it, while a reader holds an older snapshot.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod model;
#[path = "../common/noise.rs"]
mod noise;
mod plan;

use std::process::ExitCode;

use clap::{Parser, value_parser};
use common::{Device, Outcome};
use model::{Edge, Stream, THRESHOLD};
use plan::{Update, Updater};
use sparsedag::{Bound, Coo, Scalar, Triplets};

/// The batches for which the reader holds each snapshot.
const READING_TIME: usize = 20;

/// Decays, extends and prunes a made-up graph batch by batch, and checks its snapshots.
#[derive(Parser)]
struct Arguments {
    /// The edges at first.
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(256..))]
    edges: u32,
    /// The additions in a batch. It has a tenth as many deletions.
    #[arg(long, default_value_t = 200)]
    batch: u32,
    /// The number of batches.
    #[arg(long, default_value_t = 100)]
    batches: usize,
    #[command(flatten)]
    device: Device,
}

async fn check(snapshot: &Coo<f32>, expected: &[Edge]) -> Outcome {
    let is_right = snapshot.to_host().await?.entries().eq(expected.iter().copied());
    if is_right { Ok(()) } else { Err("a snapshot differs from the model".into()) }
}

async fn run(Arguments { edges, batch, batches, device }: Arguments) -> Outcome {
    let stream = Stream { edges: edges as usize, batch: batch as usize };
    if 4 * stream.batch >= stream.edges {
        return Err("--batch must be less than a quarter of --edges".into());
    }
    let (executor, shape) = (device.executor()?, stream.shape());
    let bounds = (Bound::new(shape, 2 * stream.edges), Bound::new(shape, stream.batch));
    let updater = Updater::compile(&executor, bounds.0, bounds.1, THRESHOLD).await?;
    println!("plan: {}", common::describe(&executor, &updater.plan));

    let mut expected = stream.base();
    let mut base = executor.upload(&Coo::from_entries(shape, expected.iter().copied())?).await?;
    let mut reader = (base.clone(), expected.clone());
    for number in 1..=batches {
        let batch = stream.batch(number);
        stream.apply(&mut expected, &batch);
        let update = Update {
            decay: Scalar::new(stream.decay()),
            additions: Triplets::from_entries(shape, batch.additions)?,
            deletions: Triplets::from_entries(shape, batch.deletions)?,
        };
        base = updater.apply(&base, &update).await?;
        if number % READING_TIME == 0 {
            println!("batch {number}: {} edges, {} KiB in use", base.len(), executor.stats().device_bytes >> 10);
            check(&reader.0, &reader.1).await?;
            reader = (base.clone(), expected.clone());
        }
    }
    check(&base, &expected).await?;
    println!("result: {} edges, as in the model", base.len());
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
