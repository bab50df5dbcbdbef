//! Assembles a finite-element matrix at every time step, and sorts its coordinates only once.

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
use model::Mesh;
use plan::Assembler;
use sparsedag::{Array, Reduce, Triplets};

/// Assembles the stiffness matrix of a cube, and checks its bits against a full assembly and a model.
#[derive(Parser)]
struct Arguments {
    /// The elements along an edge of the cube. There are 64 triplets for each element.
    #[arg(long, default_value_t = 12, value_parser = value_parser!(u16).range(1..=400))]
    side: u16,
    /// The number of time steps.
    #[arg(long, default_value_t = 3)]
    steps: usize,
    #[command(flatten)]
    device: Device,
}

fn bits(entries: impl IntoIterator<Item = (u32, u32, f64)>) -> impl Iterator<Item = (u32, u32, u64)> {
    entries.into_iter().map(|(row, col, value)| (row, col, value.to_bits()))
}

async fn run(Arguments { side, steps, device }: Arguments) -> Outcome {
    let (executor, mesh) = (device.executor()?, Mesh { side: side.into() });
    let (rows, cols) = mesh.coordinates();
    let triplets = |values| Triplets::new(mesh.shape(), rows.clone(), cols.clone(), values);
    let assembler = Assembler::analyse(&executor, &triplets(mesh.values(0))?).await?;
    println!("plan: {}", common::describe(&executor, &assembler.plan));

    for step in 0..steps {
        let matrix = assembler.assemble(&Array::new(mesh.values(step))?).await?.to_host().await?;
        let full = executor.coalesce(&triplets(mesh.values(step))?, Reduce::Sum).await?.to_host().await?;
        if !bits(matrix.entries()).eq(bits(full.entries())) || !bits(matrix.entries()).eq(bits(mesh.matrix(step))) {
            return Err(format!("step {step} differs from a full assembly or from the model").into());
        }
        println!("step {step}: {} triplets, {} entries, as in the model", mesh.triplets(), matrix.len());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
