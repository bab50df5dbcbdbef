//! Puts a kernel of your own between built-in ops, in the same single submission.

#[path = "../common/mod.rs"]
mod common;

use std::process::ExitCode;

use clap::Parser;
use common::{Device, Outcome};
use sparsedag::custom::{Capacity, Column, CustomOp, Launch, Launcher, Operand};
use sparsedag::{Bound, Cause, Graph, Reduce, Scalar, Triplets};

/// Clips an array of `f32` to a limit that each run chooses.
struct Clip;

// SAFETY: the kernel touches element i of its operand and its result only for i below the operand's length, and the
// result has the operand's capacity. `results` makes sure that there is a limit to read.
#[allow(unsafe_code)]
unsafe impl CustomOp for Clip {
    fn name(&self) -> &str {
        "clip"
    }

    fn arity(&self) -> usize {
        2
    }

    fn results(&self, operands: &[Capacity]) -> Result<Vec<Capacity>, Cause> {
        operands[0].expect::<f32>()?;
        if operands[1] != Capacity::of::<f32>(1) {
            return Err(Cause::Invalid("the limit must be one f32".into()));
        }
        Ok(vec![operands[0]])
    }

    fn launch(&self, node: &mut Launcher<'_>) {
        let (values, limit, clipped) = (node.operand(0), node.operand(1), node.result_as_long_as(0));
        let kernel = Launch::new(include_bytes!("clip.ptx"), "clip", values.capacity.div_ceil(256), 256);
        node.launch(kernel, &[values.data, values.len, limit.data, clipped.data]);
    }

    fn run_on_cpu(&self, operands: &[Column]) -> Result<Vec<Column>, Cause> {
        let (values, limit) = (operands[0].as_slice::<f32>(), operands[1].as_slice::<f32>()[0]);
        Ok(vec![Vec::from_iter(values.iter().map(|value| value.max(-limit).min(limit))).into()])
    }
}

/// Sums repeated entries, then clips the sums with a custom kernel.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    device: Device,
}

async fn run(arguments: Arguments) -> Outcome {
    let mut graph = Graph::new();
    let entries = graph.input::<Triplets<f32>>("entries", Bound::new((1000, 1000), 10_000));
    let limit = graph.input::<Scalar<f32>>("limit", Bound::SCALAR);
    // Only the device knows how many sums there are. The custom kernel reads that length there.
    let sums = graph.coalesce(entries, Reduce::Sum)?;
    let (keys, values) = (graph.keys(sums)?, graph.values(sums)?);
    let clipped = graph.custom(Clip, &[Operand::array(values), Operand::scalar(limit)])?.get::<f32>(0)?;
    let clipped = graph.coo(keys, clipped)?;
    let clipped = graph.output("clipped", clipped)?;

    let executor = arguments.device.executor()?;
    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));
    let data = Triplets::from_entries((3, 3), [(1, 1, 1.0), (0, 0, 9.0), (0, 2, -7.0), (1, 1, 2.0)])?;
    for most in [2.5, 4.0] {
        let outputs = plan.run().bind(entries, &data).bind(limit, &Scalar::new(most)).to_host().await?;
        println!("limit {most}: {:?}", Vec::from_iter(outputs.host(clipped)?.entries()));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
