//! Adds, subtracts, multiplies or divides two matrices over MPI ranks, each of which keeps only a share of them.
//!
//! `mpirun -n 4 sharded_merge add A.mtx B.mtx -o C.mtx` writes the file that `coo_merge` does.

#[path = "../../examples/common/reading.rs"]
mod reading;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use reading::{Format, Reading};
use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::{Complex32, Complex64};
use sparsedag::{Backend, Binary, Executor, Number, Reduce, Triplets};
use sparsedag_mpi::{Result, World};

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
    /// Where to run.
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    backend: Device,
    /// Spreads each host's ranks over this many GPUs, or as many as a rank sees. Without it they share the first.
    #[arg(long, conflicts_with = "backend")]
    gpus: Option<std::num::NonZero<usize>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
}

#[derive(Clone, Copy, ValueEnum)]
enum ValueType {
    F16,
    Bf16,
    F32,
    F64,
    I32,
    I64,
    C64,
    C128,
}

#[derive(Clone, Copy, ValueEnum)]
enum Device {
    Auto,
    Cpu,
    Cuda,
}

async fn start(&Arguments { backend, gpus, .. }: &Arguments) -> Result<World> {
    let builder = Executor::builder().backend(match backend {
        Device::Auto => Backend::Auto,
        Device::Cpu => Backend::Cpu,
        Device::Cuda => Backend::Cuda,
    });
    World::start(move |rank_on_host| match gpus {
        Some(gpus) => builder.gpu(rank_on_host % Executor::gpu_count().clamp(1, gpus.get())).build(),
        None => builder.build(),
    })
    .await
}

async fn read<T: Number>(world: &World, path: &Path, reading: &Reading) -> Result<Triplets<T>, Box<dyn Error>> {
    Ok(match reading.format_of(path) {
        Format::MatrixMarket => world.read(path).await?,
        Format::EdgeList => reading.matrix_of(path, world.read_edges(path, reading.edge_options()).await?)?,
        #[cfg(feature = "numpy")]
        Format::Npz => world.read_npz(path).await?,
    })
}

async fn merge<T: Number>(world: &World, arguments: &Arguments) -> Result<(), Box<dyn Error>> {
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
    let world = match start(&arguments).await {
        Ok(world) => world,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };
    let outcome = match arguments.dtype {
        ValueType::F16 => merge::<f16>(&world, &arguments).await,
        ValueType::Bf16 => merge::<bf16>(&world, &arguments).await,
        ValueType::F32 => merge::<f32>(&world, &arguments).await,
        ValueType::F64 => merge::<f64>(&world, &arguments).await,
        ValueType::I32 => merge::<i32>(&world, &arguments).await,
        ValueType::I64 => merge::<i64>(&world, &arguments).await,
        ValueType::C64 => merge::<Complex32>(&world, &arguments).await,
        ValueType::C128 => merge::<Complex64>(&world, &arguments).await,
    };
    // Every rank has the same error, so one reports it.
    if let (Err(error), 0) = (&outcome, world.rank()) {
        eprintln!("error: {}", reading::with_flags(&**error));
    }
    world.shutdown().await;
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
