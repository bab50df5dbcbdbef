//! Solves a sparse linear system in one submission, however many passes it takes.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
#[path = "../common/inverse.rs"]
mod inverse;
#[path = "../common/made_up.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod made_up;
mod model;
#[path = "../common/noise.rs"]
mod noise;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::files::{self, Files};
use common::{Device, Outcome};
use inverse::Inverse;
use sparsedag::algorithms::{Preconditioner, SolverSettings, Stop, bicgstab, conjugate_gradient, gmres};
use sparsedag::{Csr, Graph, Triplets};

/// The most that ‖b − A·x‖ / ‖b‖ may be.
const TOLERANCE: f64 = 1e-8;
/// Of the grid that it takes by default.
const SIDE: u32 = 16;

/// Solves A·x = b in f64, where b is all ones, to a relative residual of 1e-8, and checks that residual.
#[derive(Parser)]
struct Arguments {
    /// A square matrix: a Matrix Market file, an .npz file or an edge list. The default is the Laplacian of a
    /// 16 × 16 × 16 grid.
    #[arg(value_name = "A.mtx")]
    file: Option<PathBuf>,
    /// Writes x here, one number a line.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = Method::Cg)]
    method: Method,
    #[arg(long, value_enum, default_value_t = Inverse::None)]
    preconditioner: Inverse,
    /// The steps after which GMRES starts afresh. The default is 30, but a matrix of up to 100 rows gets 100.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..512))]
    restart: Option<u32>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    device: Device,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Conjugate gradients, for a symmetric positive definite matrix.
    Cg,
    /// BiCGStab, for any matrix.
    Bicgstab,
    /// Restarted GMRES, for any matrix.
    Gmres,
}

impl Method {
    /// The likely reason why it stopped as it did.
    fn explain(self, stop: Stop) -> &'static str {
        match (self, stop) {
            (Self::Cg, Stop::BrokeDown) => "the matrix is not symmetric positive definite, or a number is not finite",
            (Self::Cg, _) => "the matrix is too ill-conditioned, or is not symmetric positive definite",
            (Self::Bicgstab, _) => "the matrix is singular or needs --method gmres, or a number is not finite",
            (Self::Gmres, Stop::BrokeDown) => "a number is not finite",
            (Self::Gmres, _) => "the matrix is singular, or needs a better preconditioner or a longer --restart",
        }
    }
}

async fn run(Arguments { file, output, method, preconditioner, restart, files, device }: Arguments) -> Outcome {
    let entries = match file {
        Some(path) => files.read_square(&path)?,
        None => Triplets::from_entries((SIDE.pow(3), SIDE.pow(3)), made_up::laplacian(SIDE))?,
    };
    let executor = device.executor()?;
    let a = executor.to_csr(&entries).await?;
    // Exact arithmetic would need a pass for each row at most. Rounding makes an ill-conditioned system need many more.
    let most_passes = a.shape().0.saturating_mul(100);
    let restart = restart.unwrap_or(if a.shape().0 <= 100 { 100 } else { 30 });
    let mut settings = SolverSettings::new().tolerance(TOLERANCE).most_passes(most_passes).restart(restart);

    let mut graph = Graph::new();
    let matrix = graph.input::<Csr<f64>>("A", a.bound());
    let mut kept = None;
    if let Some(preconditioning) = preconditioner.preconditioning() {
        let m = Preconditioner::new(&executor, &a, preconditioning).await?;
        let input = m.input(&mut graph, "M");
        settings = settings.preconditioner(input.operator());
        kept = Some((input, m));
    }
    let solve = match method {
        Method::Cg => conjugate_gradient,
        Method::Bicgstab => bicgstab,
        Method::Gmres => gmres,
    };
    let solved = solve(&mut graph, matrix, matrix.each_row().fill(1.0), settings)?;
    let x = graph.output("x", solved.state)?;
    let passes = graph.output("passes", solved.passes)?;
    let residual = graph.output("residual", solved.residual)?;
    let stop = graph.output("stop", solved.stop)?;

    let plan = executor.compile(&graph).await?;
    println!("plan: {}", common::describe(&executor, &plan));
    let run = kept.iter().try_fold(plan.run().bind(matrix, &a), |run, (input, m)| input.bind(run, m))?;
    let outputs = run.to_host().await?;
    let (x, passes) = (outputs.host(x)?.into_vec(), outputs.scalar(passes)?);
    let residual = outputs.scalar(residual)?;
    let stop = Stop::from_code(outputs.scalar(stop)?).ok_or("the solver gave no reason for stopping")?;
    if stop != Stop::Converged {
        let outcome = format!("the solver {stop} at a relative residual of {residual:.2e}");
        return Err(format!("no convergence in {passes} passes: {outcome}; {}", method.explain(stop)).into());
    }

    println!("passes: {passes}\nresidual: {residual:.2e}");
    let modelled = model::residual(&entries.to_host().await?, &x);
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
