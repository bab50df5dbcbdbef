//! Solves a symmetric positive definite system in one submission, however many passes it takes.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod model;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::files::{self, Files};
use common::{Device, Outcome};
use sparsedag::Graph;
use sparsedag::algorithms::{ConjugateGradient, Stop, conjugate_gradient};

/// The most that ‖b − A·x‖ / ‖b‖ may be.
const TOLERANCE: f64 = 1e-8;

/// Solves A·x = b in f64, where b is all ones, to a relative residual of 1e-8, and checks that residual.
#[derive(Parser)]
struct Arguments {
    /// A symmetric positive definite matrix: a Matrix Market file, an .npz file or an edge list. The default is the
    /// Laplacian of a 16 × 16 × 16 grid.
    #[arg(value_name = "A.mtx")]
    file: Option<PathBuf>,
    /// Writes x here, one number a line.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Preconditions with the diagonal.
    #[arg(long)]
    jacobi: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    device: Device,
}

async fn run(Arguments { file, output, jacobi, files, device }: Arguments) -> Outcome {
    let a = match file {
        Some(path) => files.read_square(&path)?,
        None => model::laplacian(16)?,
    };
    // Exact arithmetic would need a pass for each row at most. Rounding makes an ill-conditioned system need many more.
    let most_passes = a.shape().0.saturating_mul(100);
    let settings = ConjugateGradient::new().tolerance(TOLERANCE).most_passes(most_passes).jacobi(jacobi);

    let mut graph = Graph::new();
    let input = graph.input("A", a.bound());
    let matrix = graph.to_csr(input)?;
    let solved = conjugate_gradient(&mut graph, matrix, matrix.each_row().fill(1.0), settings)?;
    let x = graph.output("x", solved.state)?;
    let passes = graph.output("passes", solved.passes)?;
    let residual = graph.output("residual", solved.residual)?;
    let stop = graph.output("stop", solved.stop)?;

    let executor = device.executor()?;
    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));
    let outputs = plan.run().bind(input, &a).to_host().await?;
    let (x, passes) = (outputs.host(x)?.into_vec(), outputs.scalar(passes)?);
    let residual = outputs.scalar(residual)?;
    let stop = Stop::from_code(outputs.scalar(stop)?).ok_or("the solver gave no reason for stopping")?;
    if stop != Stop::Converged {
        let cause = match stop {
            Stop::BrokeDown => "the matrix is not symmetric positive definite, or a number is not finite",
            _ => "the matrix is too ill-conditioned, or is not symmetric positive definite",
        };
        let outcome = format!("the solver {stop} at a relative residual of {residual:.2e}");
        return Err(format!("no convergence in {passes} passes: {outcome}; {cause}").into());
    }

    println!("passes: {passes}\nresidual: {residual:.2e}");
    let modelled = model::residual(&a.to_host().await?, &x);
    common::check(modelled.size <= TOLERANCE + modelled.rounding)?;
    if let Some(path) = output {
        files::write_numbers(&path, &x)?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(common::arguments()).await)
}
