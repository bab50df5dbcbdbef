//! A million mixed runs from 256 tasks, over 4,000 plans, with every other round among long loops and other nuisances.
//! A million updates of variables go on beside them.
//! It fails on a wrong result, a run that takes a second, or memory that grows after the warm-up.

#[path = "../common/endless.rs"]
mod endless;
mod load;
mod nuisance;
mod state;

use std::time::{Duration, Instant};

use clap::Parser;
use futures::future::join_all;
use sparsedag::cudarc::driver::{CudaContext, result};
use sparsedag::{Backend, Executor, Shutdown};

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1_000_000)]
    runs: u64,
    /// Updates of variables, beside those runs.
    #[arg(long, default_value_t = 1_000_000)]
    updates: u64,
    #[arg(long, default_value_t = 256)]
    tasks: u64,
    /// Small plans that take turns. The default is more than can keep an instance.
    #[arg(long, default_value_t = 4000)]
    plans: u32,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

const ROUNDS: u64 = 10;
/// One variable's updates run one at a time, so several share them.
const STATES: u64 = 4;
const LONGEST_RUN: Duration = Duration::from_secs(1);

/// Runs the load among the nuisances, and counts those.
async fn disturbed(executor: &Executor, load: impl Future<Output = load::Tally>, nuisances: &mut u64) -> load::Tally {
    tokio::select! {
        tally = load => tally,
        () = nuisance::disturb(executor, nuisances) => unreachable!("it never ends"),
    }
}

/// The card's free bytes, by the driver's own figure.
fn free_on_card(executor: &Executor) -> usize {
    if executor.backend() == Backend::Cpu {
        return 0;
    }
    CudaContext::new(0).unwrap().bind_to_thread().unwrap();
    result::mem_get_info().unwrap().0
}

/// In MiB: the executor's device and pinned memory, cached blocks included; the process's on the host; and what has gone
/// from the card since this much was free.
fn memory(executor: &Executor, free_at_first: usize) -> [usize; 4] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok());
    let stats = executor.stats();
    [
        stats.device_bytes + stats.cached_device_bytes,
        stats.pinned_bytes + stats.cached_pinned_bytes,
        resident.unwrap() << 10,
        free_at_first.saturating_sub(free_on_card(executor)),
    ]
    .map(|bytes| bytes >> 20)
}

#[tokio::main]
async fn main() {
    let (options, executor) = (Options::parse(), Executor::new().unwrap());
    println!(
        "{}\nseconds\tchecked\tcancelled\trejected\tlongest ms\tnuisances\tdevice MiB\tpinned MiB\thost MiB\tcard MiB",
        executor.device_name()
    );
    let free_at_first = free_on_card(&executor);
    let load = load::Load::new(&executor, 200_000, options.plans).await;
    let mut states = join_all((0..STATES).map(|seed| state::State::new(&executor, seed << 32))).await;
    let (started, mut history, mut nuisances) = (Instant::now(), Vec::new(), 0);
    for round in 0..=ROUNDS {
        let mut apply = async || {
            let runs = load.apply(options.runs / ROUNDS, options.tasks);
            let updates = join_all(states.iter_mut().map(|state| state.apply(options.updates / ROUNDS / STATES)));
            let (runs, updates) = tokio::join!(runs, updates);
            updates.into_iter().fold(runs, load::Tally::and)
        };
        let load::Tally { checked, cancelled, rejected, longest } = match round {
            0 => {
                disturbed(&executor, apply(), &mut nuisances).await;
                load.warm_up(options.runs / 50, options.tasks).await
            }
            _ if round % 2 == 1 => disturbed(&executor, apply(), &mut nuisances).await,
            _ => apply().await,
        };
        let [device, pinned, host, card] = memory(&executor, free_at_first);
        println!(
            "{:.1}\t{checked}\t{cancelled}\t{rejected}\t{}\t{nuisances}\t{device}\t{pinned}\t{host}\t{card}",
            started.elapsed().as_secs_f64(),
            longest.as_millis()
        );
        // The warm-up is made of bursts of the longest runs.
        assert!(round == 0 || longest < LONGEST_RUN, "a run took {longest:?}");
        history.push([device, pinned, host, card]);
    }

    // A random load still nudges the caches up now and then.
    let (warm, last) = (history[0], history[history.len() - 1]);
    assert!(
        warm.iter().zip(last).all(|(warm, last)| last <= warm + warm / 20 + 16),
        "memory grew from {warm:?} to {last:?}"
    );
    drop((load, states));
    executor.shutdown(Shutdown::Drain).await;
    // The driver keeps what it took for graphs and streams, to use again.
    let [device, pinned, _, card] = memory(&executor, free_at_first);
    assert!(device + pinned == 0 && card < 256, "{device}, {pinned} and {card} MiB are left");
    println!("passed, with {} compactions, leaving {card} MiB with the driver", executor.stats().compactions);
}
