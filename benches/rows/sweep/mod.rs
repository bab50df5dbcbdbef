//! Every public op at three sizes, through a plan and through the one-call form.
//!
//! It runs only if a filter starts with `sweep`. The two forms must give the same results. `benches/peers/sweep.py` checks
//! those against a peer's, and prints the ratios of the times.

#[macro_use]
mod case;
mod digest;
mod operands;
mod table;

use std::error::Error;
use std::time::{Duration, Instant};

use sparsedag::{Backend, Executor};

use self::case::{Case, Planner};
use self::digest::Digest;
use self::operands::Operands;
use crate::common::save::Folder;
use crate::session::{Session, Timing};

/// The number of elements or entries in an operand, on the CPU and on a GPU.
const SIZES: [(&str, u32, u32); 3] =
    [("small", 3_000, 3_000), ("middling", 72_000, 312_000), ("large", 1_680_000, 13_200_000)];

pub async fn run(session: &mut Session) {
    let executor = session.executor.clone();
    let on_gpu = executor.backend() == Backend::Cuda;
    let mut failures = 0;
    for (size, cpu_len, gpu_len) in SIZES {
        let id = |case: &Case| format!("sweep-{size}-{}", case.name);
        let cases = Vec::from_iter(table::CASES.iter().filter(|case| session.asks_for("sweep", &id(case))));
        if cases.is_empty() {
            continue;
        }
        let on_host = Operands::new(if on_gpu { gpu_len } else { cpu_len }).await;
        let operands = on_host.upload(&executor).await;
        let mut digests = Vec::new();
        for case in cases {
            match measure(case, &executor, &operands).await {
                Ok((digest, [planned, called])) => {
                    session.record_for("plan", &id(case), planned);
                    session.record_for("call", &id(case), called);
                    digests.push((case.name, digest));
                }
                Err(error) => {
                    eprintln!("failed: {}: {error}", id(case));
                    failures += 1;
                }
            }
        }
        session.save(&format!("sweep-{size}"), &|folder: &mut Folder| {
            folder.fact("on_gpu", on_gpu.into());
            on_host.save(folder)?;
            digests.iter().try_for_each(|(name, parts)| folder.array(&format!("digest-{name}"), parts.as_flattened()))
        });
    }
    assert_eq!(failures, 0, "some ops failed");
}

/// The digests of a case's results, and its times through a plan and through a call.
async fn measure(
    case: &Case,
    executor: &Executor,
    operands: &Operands,
) -> Result<(Vec<Digest>, [Timing; 2]), Box<dyn Error + Send + Sync>> {
    let mut planner = Planner::default();
    (case.plan)(&mut planner, operands)?;
    let plan = executor.compile(&planner.graph).await?;
    let digests = planner.digests(&planner.bind(plan.run()).await?).await?;
    let planned = least_time(|| planner.bind(plan.run())).await?;
    drop(plan);

    let call = || (case.call)(executor, operands);
    if call().await?.digests().await? != digests {
        return Err("the plan and the call give different results".into());
    }
    Ok((digests, [planned, least_time(call).await?]))
}

/// The least of several times in µs, since there are too many rows to give each a steady median. `sweep.py` does the same.
async fn least_time<T, F: Future<Output = sparsedag::Result<T>>>(start: impl Fn() -> F) -> sparsedag::Result<Timing> {
    const SPAN: Duration = Duration::from_millis(10);
    const LEAST_LAPS: usize = 4;
    let (began, mut laps) = (Instant::now(), Vec::new());
    while laps.len() < LEAST_LAPS || began.elapsed() < SPAN {
        let started = Instant::now();
        let _result = start().await?;
        laps.push(started.elapsed().as_secs_f64() * 1e6);
    }
    Ok(Timing::exactly(laps.into_iter().fold(f64::INFINITY, f64::min)))
}
