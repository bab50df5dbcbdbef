//! Builds the long merge pipeline by hand, twice over as independent branches, and runs it as one submission.

mod common;
#[path = "common/long_pipeline.rs"]
mod long_pipeline;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::{Device, Outcome};
use long_pipeline::long_pipeline;
use sparsedag::{Binary, Graph, Triplets};

/// Computes A - B and A * C from the primitives, and checks them against the built-in ops.
#[derive(Parser)]
struct Arguments {
    /// Entries in each matrix.
    #[arg(long, default_value_t = 20_000)]
    entries: u32,
    /// Writes the schedule here, for Graphviz.
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Writes the times of one run here, for Perfetto.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    device: Device,
}

/// Every `stride`th cell of a matrix with 1,000 columns, from last to first.
fn strided(entries: u32, stride: u64) -> sparsedag::Result<Triplets<f32>> {
    let cells = (0..u64::from(entries)).rev().map(|i| i * stride);
    Triplets::from_entries(
        (entries / 200 + 1, 1000),
        cells.map(|cell| ((cell / 1000) as u32, (cell % 1000) as u32, 1.5)),
    )
}

async fn run(arguments: Arguments) -> Outcome {
    let (a, b, c) = (strided(arguments.entries, 2)?, strided(arguments.entries, 3)?, strided(arguments.entries, 5)?);
    let mut graph = Graph::new();
    let [a_input, b_input, c_input] = ["A", "B", "C"].map(|name| graph.input(name, a.bound()));
    let difference = long_pipeline(&mut graph, a_input, b_input, Binary::Sub, 0.0)?;
    let product = long_pipeline(&mut graph, a_input, c_input, Binary::Mul, 0.0)?;
    let (difference, product) = (graph.output("A - B", difference)?, graph.output("A * C", product)?);

    let executor = arguments.device.executor()?;
    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));
    let (a, b, c) = (executor.upload(&a).await?, executor.upload(&b).await?, executor.upload(&c).await?);
    let run = || plan.run().bind(a_input, &a).bind(b_input, &b).bind(c_input, &c);
    let outputs = run().to_host().await?;

    for (name, output, built_in) in
        [("A - B", difference, executor.sub(&a, &b).await?), ("A * C", product, executor.mul(&a, &c).await?)]
    {
        let (by_hand, built_in) = (outputs.host(output)?, executor.prune(&built_in, 0.0).await?.to_host().await?);
        if !by_hand.entries().eq(built_in.entries()) {
            return Err(format!("{name} differs from the built-in op").into());
        }
        println!("{name}: {} entries, the same as the built-in op", by_hand.len());
    }

    if let Some(path) = arguments.dot {
        std::fs::write(path, plan.to_dot())?;
    }
    if let Some(path) = arguments.trace {
        // The first profiled run makes the streams and events.
        run().profiled().await?;
        let profile = run().profiled().await?.profile().expect("the run was profiled");
        std::fs::write(path, profile.to_chrome_trace())?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
