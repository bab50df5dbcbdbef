//! What the examples' command lines share.

mod backend;
#[allow(dead_code, reason = "not every example has files")]
pub mod files;
mod reading;

use std::process::ExitCode;

use backend::Choice;
use sparsedag::{Backend, Executor, Plan};

/// The result of an example, with any error.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The `--backend` option.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Device {
    /// Where to run.
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    backend: Choice,
}

impl Device {
    pub fn builder(self) -> sparsedag::Builder {
        self.backend.builder()
    }

    /// Starts an executor, and says where it runs.
    pub fn executor(self) -> Outcome<Executor> {
        let executor = self.builder().build()?;
        println!("device: {}", executor.device_name());
        Ok(executor)
    }
}

/// One line on a plan's size.
pub fn describe(executor: &Executor, plan: &Plan) -> String {
    let summary = plan.summary();
    let launches = match executor.backend() {
        Backend::Cpu => format!("no launches on the CPU ({} kernels on a GPU)", summary.kernels),
        _ => format!("{} kernels in 1 graph launch", summary.kernels),
    };
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    format!("{}, {}, {launches}", counted(summary.nodes, "node"), counted(summary.streams, "stream"))
}

/// Reports whether a result is the one that a model in plain Rust gives.
#[allow(dead_code, reason = "not every example has a model")]
pub fn check(matches_model: bool) -> Outcome {
    if !matches_model {
        return Err("the result differs from the model".into());
    }
    println!("check: as in the model");
    Ok(())
}

/// Reads the command line. A mistake in it ends the process with one line and status 2.
#[allow(dead_code, reason = "some examples print their usage instead")]
pub fn arguments<A: clap::Parser>() -> A {
    A::try_parse().unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let text = error.to_string();
        let complaint = text.lines().map(str::trim).take_while(|line| !line.is_empty());
        eprintln!("{}", Vec::from_iter(complaint).join(" "));
        std::process::exit(error.exit_code())
    })
}

/// Reports an error in one line.
pub fn exit(outcome: Outcome) -> ExitCode {
    let reported = outcome.inspect_err(|error| eprintln!("error: {}", reading::with_flags(&**error)));
    reported.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
