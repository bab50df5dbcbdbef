//! Prepares graphs of many sizes for a graph convolution, all with one plan.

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
use plan::Normaliser;
use sparsedag::{Bound, Triplets};

/// Coalesces, symmetrises and normalises eight made-up graphs, and checks each result.
#[derive(Parser)]
struct Arguments {
    /// The edges of the largest graph. The smallest has 1000.
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(i64::from(model::FEWEST_EDGES)..))]
    edges: u32,
    #[command(flatten)]
    device: Device,
}

async fn run(Arguments { edges, device }: Arguments) -> Outcome {
    let executor = device.executor()?;
    let normaliser = Normaliser::compile(&executor, Bound::new((edges, edges), edges as usize)).await?;
    println!("plan: {}", common::describe(&executor, &normaliser.plan));

    for request in model::requests(edges) {
        let (nodes, edges) = (request.nodes, request.edges.len());
        let graph = Triplets::from_entries((nodes, nodes), request.edges.iter().copied())?;
        let normalised = normaliser.normalise(&graph).await?.to_host().await?;
        if !normalised.entries().eq(model::normalised(&request)) {
            return Err(format!("the graph of {edges} edges differs from the model").into());
        }
        println!("{nodes} nodes, {edges} edges: {} entries, as in the model", normalised.len());
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
