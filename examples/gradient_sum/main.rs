//! Averages the sparse gradients of embedding tables over many workers, in one run of one plan. It then applies
//! the first table's mean to weights that stay on the device.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod model;
#[path = "../common/noise.rs"]
mod noise;
mod plan;
mod step;

use std::process::ExitCode;

use clap::{Parser, value_parser};
use common::{Device, Outcome};
use model::{ID_BITS, WIDTH};
use plan::{Gradient, GradientSum, Limits};
use sparsedag::half::bf16;
use sparsedag::{Array, Dense, Executor, Graph};
use step::Table;

/// Ids share the rows of the resident table, each taking its remainder.
const TABLE_ROWS: u32 = 4096;
const STEPS: usize = 3;

/// Sums made-up rows of 64 bf16 values by id, scales them by 1/workers, takes steps of Adagrad, and checks it all.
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
    let outputs = sum.run(&gradients).await?;

    for (table, (&(ids, rows), sent)) in sum.means.iter().zip(sent.chunks(workers)).enumerate() {
        let (ids, rows) = (outputs.get(ids)?.to_host().await?, outputs.get(rows)?.to_host().await?);
        let expected = model::mean(sent);
        if ids.as_slice() != expected.ids || rows.as_slice() != expected.values {
            return Err(format!("table {table} differs from the model").into());
        }
        println!("table {table}: {} distinct ids, as in the model", ids.len());
    }
    let (ids, rows) = sum.means[0];
    train(&executor, &(outputs.get(ids)?, outputs.get(rows)?), model::mean(&sent[..workers])).await
}

/// The gradient goes from one plan to the next without leaving the device.
async fn train(executor: &Executor, gradient: &Gradient, expected: model::Rows) -> Outcome {
    let (table, mut graph) = (Table::zeros(executor, [TABLE_ROWS, WIDTH as u32]).await?, Graph::new());
    let ids = graph.input::<Array<u32>>("ids", gradient.0.bound());
    let rows = graph.input::<Dense<bf16>>("rows", gradient.1.bound());
    let with_table = table.adagrad(&mut graph, ids % TABLE_ROWS, rows.cast::<f32>())?;
    let plan = executor.compile(&graph).await?;
    for _ in 0..STEPS {
        with_table(plan.run()).bind(ids, &gradient.0).bind(rows, &gradient.1).await?;
    }
    let rows = Vec::from_iter(expected.ids.iter().map(|id| id % TABLE_ROWS));
    let values = Vec::from_iter(expected.values.into_iter().map(bf16::to_f32));
    common::check(table.matches_model(&rows, &values, STEPS).await?)
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
