//! Solves a linear system or ranks a graph over MPI ranks, each of which keeps only a share of the matrix and the vectors.
//!
//! `mpirun -n 4 sharded_solve cg A.mtx -o x.txt` writes what `solve` does, and `pagerank` what `graph_analytics` does, within
//! rounding.

mod common;
#[path = "../../examples/common/inverse.rs"]
mod inverse;
#[path = "../../examples/common/made_up.rs"]
mod made_up;
#[path = "../../examples/common/noise.rs"]
mod noise;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::{Devices, Outcome, Reading};
use inverse::Inverse;
use sparsedag::{Array, Reduce, Triplets};
use sparsedag_mpi::{PageRank, ShardedCoo, ShardedVector, SolverSettings, World};

/// Solves a system or ranks a graph, in f64. Start it with mpirun.
#[derive(Parser)]
struct Arguments {
    /// What to compute.
    method: Method,
    /// A square matrix: a Matrix Market file, an .npz file or an edge list. The default is the Laplacian of a
    /// 16 × 16 × 16 grid for cg, and a made-up graph for pagerank.
    #[arg(value_name = "A.mtx")]
    file: Option<PathBuf>,
    /// Writes x or the ranks here, one number a line.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Makes exactly this many passes of pagerank, or at most this many of cg.
    #[arg(long, value_name = "N")]
    iterations: Option<u32>,
    /// What cg applies to each rank's own block.
    #[arg(long, value_enum, default_value_t = Inverse::None)]
    preconditioner: Inverse,
    /// Has pagerank follow each out-edge in proportion to its value, which must not be negative.
    #[arg(long)]
    weighted: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    devices: Devices,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Solves A·x = b by conjugate gradients, where b is all ones, to a relative residual of 1e-8.
    Cg,
    /// Each vertex's rank at damping 0.85, to an L1 change of 1e-9. Entry (i, j) is an edge from i to j.
    Pagerank,
}

/// The numbers to write, and what to say of them.
type Answer = (ShardedVector<f64>, String);

async fn solve(world: &World, a: ShardedCoo<f64>, arguments: &Arguments) -> Outcome<Answer> {
    let a = world.to_csr(&a).await?;
    let b = world.vector(&Array::new(vec![1.0; a.rows().len()])?).await?;
    let most_passes = arguments.iterations.unwrap_or(a.shape().0.saturating_mul(100));
    let mut settings = SolverSettings::new().tolerance(1e-8).most_passes(most_passes);
    if let Some(method) = arguments.preconditioner.preconditioning() {
        settings = settings.preconditioner(&world.preconditioner(&a, method).await?);
    }

    let solved = world.conjugate_gradient(&a, &b, settings).await?;
    let (passes, residual) = (solved.passes, solved.residual);
    if !solved.converged {
        let outcome = format!("the solver {} at a relative residual of {residual:.2e}", solved.stop);
        return Err(format!("no convergence in {passes} passes: {outcome}").into());
    }
    Ok((solved.state, format!("passes: {passes}\nresidual: {residual:.2e}")))
}

async fn rank(world: &World, edges: ShardedCoo<f64>, arguments: &Arguments) -> Outcome<Answer> {
    let transitions = if arguments.weighted { world.weighted_transitions(&edges) } else { world.transitions(&edges) };
    let settings = match arguments.iterations {
        Some(passes) => PageRank::new().tolerance(0.0).most_passes(passes),
        None => PageRank::new().tolerance(1e-9),
    };
    let ranked = world.pagerank(&transitions.await?, settings).await?;
    if !ranked.converged && arguments.iterations.is_none() {
        return Err(format!("no convergence in {} passes", ranked.passes).into());
    }

    let first_greatest = |best: (u32, f64), next: (u32, f64)| if next.1 > best.1 { next } else { best };
    let own = ranked.state.range().zip(ranked.state.part().to_host().await?.into_vec()).reduce(first_greatest);
    let (vertices, ranks) = own.into_iter().unzip();
    let (vertices, ranks) = world.all_reduce(&Array::new(vertices)?, &Array::new(ranks)?).await?;
    let candidates = vertices.to_host().await?.into_vec().into_iter().zip(ranks.to_host().await?.into_vec());
    let result = match candidates.reduce(first_greatest) {
        Some((vertex, rank)) => format!("vertex {vertex} ranks highest, at {rank:.6e}"),
        None => "the graph has no vertices".into(),
    };
    Ok((ranked.state, format!("passes: {}\nresult: {result}", ranked.passes)))
}

/// This rank's share of the entries.
async fn entries(world: &World, arguments: &Arguments) -> Outcome<Triplets<f64>> {
    let (order, entries) = match (&arguments.file, arguments.method) {
        (Some(path), _) => return common::read(world, path, &arguments.reading).await,
        (None, Method::Cg) => (16u32.pow(3), made_up::laplacian(16)),
        (None, Method::Pagerank) => (made_up::VERTICES, made_up::edges()),
    };
    Ok(Triplets::from_entries((order, order), entries.into_iter().skip(world.rank()).step_by(world.size()))?)
}

async fn run(world: &World, arguments: &Arguments) -> Outcome {
    let matrix = world.coalesce(&entries(world, arguments).await?, Reduce::Sum).await?;
    let (numbers, report) = match arguments.method {
        Method::Cg => solve(world, matrix, arguments).await?,
        Method::Pagerank => rank(world, matrix, arguments).await?,
    };
    if world.rank() == 0 {
        println!("device: {}\n{report}", world.executor().device_name());
    }
    match &arguments.output {
        Some(path) => Ok(world.write_vector(path, &numbers).await?),
        None => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = Arguments::parse();
    arguments.devices.run(async |world| run(world, &arguments).await).await
}
