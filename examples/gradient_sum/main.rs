//! Averages the sparse gradients of embedding tables over many workers, in one run of one plan.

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
use model::{ID_BITS, WIDTH};
use plan::{GradientSum, Limits};
use sparsedag::{Array, Dense};

/// Sums made-up rows of 64 bf16 values by id, scales them by 1/workers, and checks the result.
#[derive(Parser)]
struct Arguments {
    /// Embedding tables, each a branch of the plan.
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u8).range(1..))]
    tables: u8,
    /// Workers, each of which sends rows for every table.
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u8).range(1..))]
    workers: u8,
    /// The ids that a worker sends for a table.
    #[arg(long, default_value_t = 500)]
    ids: u32,
    /// Gives half the rows to one id.
    #[arg(long)]
    hot: bool,
    #[command(flatten)]
    device: Device,
}

async fn run(Arguments { tables, workers, ids, hot, device }: Arguments) -> Outcome {
    let (executor, tables, workers) = (device.executor()?, usize::from(tables), usize::from(workers));
    let limits = Limits { tables, workers, ids, id_bits: ID_BITS, width: WIDTH as u32 };
    let sum = GradientSum::compile(&executor, limits).await?;
    println!("plan: {}", common::describe(&executor, &sum.plan));

    let (sent, mut gradients) = (model::gradients(tables * workers, ids as usize, hot), Vec::new());
    for rows in &sent {
        gradients.push((Array::new(rows.ids.clone())?, Dense::new(&[ids, limits.width], rows.values.clone())?));
    }
    let outputs = sum.run(&gradients).to_host().await?;

    for (table, (&(ids, rows), sent)) in sum.means.iter().zip(sent.chunks(workers)).enumerate() {
        let (ids, rows, expected) = (outputs.host(ids)?, outputs.host(rows)?, model::mean(sent));
        if ids.as_slice() != expected.ids || rows.as_slice() != expected.values {
            return Err(format!("table {table} differs from the model").into());
        }
        println!("table {table}: {} distinct ids, as in the model", ids.len());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
