//! A graph with 64-bit vertex ids that one task keeps changing, while many ask for neighbours and personalised ranks.

#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "each example uses a part")]
mod common;
mod model;
#[path = "../common/noise.rs"]
mod noise;
mod plan;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, value_parser};
use common::{Device, Outcome};
use model::{Answer, Stream};
use plan::LiveGraph;
use tokio::sync::watch;

/// Streams insertions and deletions into a made-up graph, and checks every answer against the version that it saw.
#[derive(Parser)]
struct Arguments {
    /// The most vertices that the stream names.
    #[arg(long, default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    vertices: u32,
    /// The insertions in a batch. It has a quarter as many deletions.
    #[arg(long, default_value_t = 20)]
    batch: usize,
    /// The number of batches.
    #[arg(long, default_value_t = 100)]
    batches: usize,
    /// The tasks that ask questions.
    #[arg(long, default_value_t = 4)]
    readers: usize,
    /// The questions that each asks, spread over the stream.
    #[arg(long, default_value_t = 5)]
    questions: usize,
    #[command(flatten)]
    device: Device,
}

async fn run(Arguments { vertices, batch, batches, readers, questions, device }: Arguments) -> Outcome {
    let (executor, stream) = (device.executor()?, Stream { vertices, batch });
    let graph = Arc::new(LiveGraph::new(&executor, batch).await?);
    println!("plan: {}", common::describe(&executor, &graph.editor.plan));

    // This only spreads the questions out. The graph needs no lock of the application's.
    let progress = watch::Sender::new(0);
    let readers = (0..readers).map(|reader| {
        let (graph, mut progress) = (graph.clone(), progress.subscribe());
        tokio::spawn(async move {
            let mut answers = Vec::new();
            for question in 1..=questions {
                progress.wait_for(|&applied| applied >= question * batches / (questions + 1)).await?;
                answers.extend(graph.ask(stream.vertex(reader * questions + question)).await?);
            }
            Outcome::<Vec<Answer>>::Ok(answers)
        })
    });
    let readers = Vec::from_iter(readers);
    for number in 0..batches {
        graph.apply(&stream.batch(number)).await?;
        progress.send_replace(number + 1);
    }

    let mut answers = Vec::new();
    for reader in readers {
        answers.extend(reader.await??);
    }
    let (versions, stats) = (BTreeSet::from_iter(answers.iter().map(|answer| answer.version)), executor.stats());
    println!("result: {} answers from {} versions", answers.len(), versions.len());
    println!("stats: {} compactions, {} runs waited for their turn", stats.compactions, stats.variable_waits);
    common::check(stream.agrees_with(answers))
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit(run(Arguments::parse()).await)
}
