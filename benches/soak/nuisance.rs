//! What could hold up the short runs: long loops, runs that ask for too much, `trim`, and other executors.

use std::collections::VecDeque;
use std::time::Duration;

use sparsedag::{Array, Bound, Cause, Coo, Csr, Error, Executor, Graph, Scalar, Semiring, Shutdown};

use crate::endless::{Counter, run_six_new_loops};

const ENDLESS_LOOPS: usize = 70;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(20);

/// Goes on until it is dropped, and counts its rounds. A later call carries on from that count.
pub async fn disturb(executor: &Executor, rounds: &mut u64) {
    let counter = Counter::new(executor).await;
    let mut endless = VecDeque::from(counter.endless(ENDLESS_LOOPS));
    let (square, fill) = (squarer(executor).await, filler(executor).await);
    loop {
        endless.pop_front();
        endless.extend(counter.endless(1));
        match *rounds % 40 {
            0 => executor.trim().await,
            10 => run_six_new_loops(executor).await,
            20 => short_lived_executor(*rounds % 80 < 40).await,
            30 => assert_eq!(counter.count(&counter.run(3, 1000).await.unwrap()), 3000),
            5 | 25 => assert_eq!(square(1000).await, Ok(1_000_000)),
            15 => assert_eq!(square(1 << 16).await.unwrap_err().cause(), Some(&Cause::TooLarge(1 << 32))),
            35 => assert!(matches!(fill().await, Err(Error::OutOfMemory { .. }))),
            _ => assert_eq!(square(3).await, Ok(9)),
        }
        *rounds += 1;
        tokio::time::sleep(BETWEEN_ROUNDS).await;
    }
}

/// Multiplies a column of so many ones by its transpose, and gives the number of entries.
async fn squarer(executor: &Executor) -> impl AsyncFn(u32) -> sparsedag::Result<usize> {
    let mut graph = Graph::new();
    let column = graph.input::<Csr<f32>>("column", Bound::new((1 << 16, 1), 1 << 16));
    let square = graph.transpose(column).and_then(|row| graph.matmul(column, row, Semiring::PlusTimes)).unwrap();
    let square = graph.output("square", square).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    async move |len| {
        let ones = Csr::new((len, 1), (0..=len).collect(), vec![0; len as usize], vec![1.; len as usize])?;
        Ok(plan.run().bind(column, &ones).await?.get(square)?.len())
    }
}

/// Asks for a terabyte.
async fn filler(executor: &Executor) -> impl AsyncFn() -> sparsedag::Result<()> {
    let mut graph = Graph::new();
    let value = graph.input::<Scalar<u64>>("value", Bound::SCALAR);
    for less in 0..32 {
        let filled = graph.fill::<Array<u64>>(&[u32::MAX - less], value).unwrap();
        graph.output(&less.to_string(), filled).unwrap();
    }
    let plan = executor.compile(&graph).await.unwrap();
    async move || plan.run().bind(value, &Scalar::new(1)).await.map(drop)
}

async fn short_lived_executor(shuts_down: bool) {
    let executor = tokio::task::spawn_blocking(Executor::new).await.unwrap().unwrap();
    let matrix = Coo::from_entries((100_000, 1), (0..100_000).map(|row| (row, 0, 1))).unwrap();
    assert_eq!(executor.add(&matrix, &matrix).await.unwrap().len(), 100_000);
    if shuts_down {
        executor.shutdown(Shutdown::Drain).await;
    }
}
