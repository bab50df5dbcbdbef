//! Analyses one triangle of a matrix into levels, then solves a system with that analysis.

#[allow(dead_code, reason = "each example uses a part")]
mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::files::Files;
use common::{Device, Outcome};
use sparsedag::{Csr, Diagonal, Executor, Lower, Side, Triangle, Triplets, Upper};

/// Counts the levels of a matrix's lower triangle, and solves a system with it. Rows are numbered from 0.
#[derive(Parser)]
struct Arguments {
    /// A square matrix: a Matrix Market file, an .npz file or an edge list.
    file: PathBuf,
    /// Uses the upper triangle.
    #[arg(long)]
    upper: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    device: Device,
}

/// The rows that can be solved at once share a level.
async fn count_levels(executor: &Executor, matrix: &Csr<f64>, triangle: Triangle) -> Outcome<u32> {
    let count = executor.call_with(matrix, triangle, |graph, matrix, triangle| {
        let levels = graph.levels(matrix, triangle)?;
        Ok(graph.group_by_level(levels)?.count)
    });
    Ok(count.await?.to_host().await?.get())
}

/// Solves T x = b, where b holds the row sums of T, and returns ‖b − T x‖ / ‖b‖.
async fn residual<S: Side>(executor: &Executor, matrix: &Csr<f64>, side: S) -> Outcome<f64> {
    // On a GPU the analysis stays there, for any number of solves.
    let analysis = executor.call_with(matrix, side, |graph, matrix, side| graph.analyse_triangle(matrix, side)).await?;
    let residual = executor.call_with((matrix, &analysis), side, |graph, (matrix, analysis), side| {
        let b = graph.row_sums(matrix)?;
        let x = graph.solve_triangular(matrix, analysis, b, side, Diagonal::Stored)?;
        let error = (b - graph.spmv(matrix, x)?).norm();
        graph.eval(error.eq(0.0).select(0.0, &error / b.norm()))
    });
    Ok(residual.await?.to_host().await?.get())
}

async fn solve<S: Side>(executor: &Executor, entries: &Triplets<f64>, side: S) -> Outcome {
    let matrix = executor.call_with(entries, side.into(), |graph, entries, triangle| {
        let kept = if triangle == Triangle::Upper { graph.band(entries, 0..) } else { graph.band(entries, ..=0) };
        graph.to_csr(kept?)
    });
    let matrix = matrix.await?;
    println!("levels: {}", count_levels(executor, &matrix, side.into()).await?);
    match residual(executor, &matrix, side).await? {
        residual if residual.is_finite() => println!("residual: {residual:.2e}"),
        _ => return Err("the solution is not finite: the triangle holds NaN or infinity, or is nearly singular".into()),
    }
    Ok(())
}

async fn run(arguments: Arguments) -> Outcome {
    let entries = arguments.files.read::<f64>(&arguments.file)?;
    let executor = arguments.device.executor()?;
    if arguments.upper { solve(&executor, &entries, Upper).await } else { solve(&executor, &entries, Lower).await }
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
