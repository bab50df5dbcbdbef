//! Adds, subtracts, multiplies or divides two matrices over MPI ranks, each of which keeps only a share of them.
//!
//! `mpirun -n 4 sharded_merge add A.mtx B.mtx -o C.mtx` writes the file that `coo_merge` does.

mod common;
#[path = "../../examples/common/value_type.rs"]
mod value_type;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use common::{Devices, Outcome, Reading, read};
use sparsedag::{Binary, Number, Reduce};
use sparsedag_mpi::World;
use value_type::{ValueType, with_value_type};

/// Merges two Matrix Market files, edge lists or .npz elementwise. Start it with mpirun.
#[derive(Parser)]
struct Arguments {
    op: Operation,
    #[arg(value_name = "A.mtx")]
    a: PathBuf,
    #[arg(value_name = "B.mtx")]
    b: PathBuf,
    /// Writes the result here, as Matrix Market.
    #[arg(short, long, value_name = "C.mtx")]
    output: Option<PathBuf>,
    /// Uses the transpose of B.
    #[arg(long)]
    transpose_b: bool,
    #[command(flatten)]
    reading: Reading,
    /// The type to compute in.
    #[arg(long, value_enum, default_value_t = ValueType::F64)]
    dtype: ValueType,
    #[command(flatten)]
    devices: Devices,
}

#[derive(Clone, Copy, ValueEnum)]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
}

async fn merge<T: Number>(world: &World, arguments: &Arguments) -> Outcome {
    let op = match arguments.op {
        Operation::Add => Binary::Add,
        Operation::Sub => Binary::Sub,
        Operation::Mul => Binary::Mul,
        Operation::Div => Binary::Div,
    };
    let a = read::<T>(world, &arguments.a, &arguments.reading).await?;
    let b = read::<T>(world, &arguments.b, &arguments.reading).await?;
    let b = if arguments.transpose_b { b.transposed() } else { b };

    let started = Instant::now();
    let (a, b) = (world.coalesce(&a, Reduce::Sum).await?, world.coalesce(&b, Reduce::Sum).await?);
    let c = world.elementwise(&a, &b, op).await?;
    if world.rank() == 0 {
        println!("device: {}", world.executor().device_name());
        println!("shards: {:?}", c.shard_lengths());
        println!("result: {} x {}, {} entries", c.shape().0, c.shape().1, c.len());
        println!("time: {:.1?}", started.elapsed());
    }
    match &arguments.output {
        Some(path) => Ok(world.write(path, &c).await?),
        None => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let job = async |world: &World| with_value_type!(arguments.dtype, merge(world, &arguments));
    arguments.devices.run(job).await
}
