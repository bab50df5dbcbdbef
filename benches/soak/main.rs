//! A million mixed runs from 256 tasks. It fails on a wrong result, a hang, or memory that grows after the warm-up.

mod load;

use std::time::Instant;

use clap::Parser;
use sparsedag::{Executor, Shutdown};

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1_000_000)]
    runs: u64,
    #[arg(long, default_value_t = 256)]
    tasks: u64,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

const ROUNDS: u64 = 10;

/// Device, pinned and resident host memory in MiB, cached blocks included.
fn memory(executor: &Executor) -> [usize; 3] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok());
    let stats = executor.stats();
    [
        stats.device_bytes + stats.cached_device_bytes,
        stats.pinned_bytes + stats.cached_pinned_bytes,
        resident.unwrap() << 10,
    ]
    .map(|bytes| bytes >> 20)
}

#[tokio::main]
async fn main() {
    let (options, executor) = (Options::parse(), Executor::new().unwrap());
    println!("{}\nseconds\tchecked\tcancelled\trejected\tdevice MiB\tpinned MiB\thost MiB", executor.device_name());
    let (load, started, mut history) = (load::Load::new(&executor, 200_000).await, Instant::now(), Vec::new());
    for round in 0..=ROUNDS {
        let load::Tally { checked, cancelled, rejected } = match round {
            0 => load.warm_up(options.runs / 50, options.tasks).await,
            _ => load.apply(options.runs / ROUNDS, options.tasks).await,
        };
        let [device, pinned, host] = memory(&executor);
        println!(
            "{:.1}\t{checked}\t{cancelled}\t{rejected}\t{device}\t{pinned}\t{host}",
            started.elapsed().as_secs_f64()
        );
        history.push([device, pinned, host]);
    }

    // A random load still nudges the caches up now and then.
    let (warm, last) = (history[0], history[history.len() - 1]);
    assert!(
        warm.iter().zip(last).all(|(warm, last)| last <= warm + warm / 20 + 16),
        "memory grew from {warm:?} to {last:?}"
    );
    drop(load);
    executor.shutdown(Shutdown::Drain).await;
    assert_eq!(memory(&executor)[..2], [0, 0]);
    println!("passed");
}
