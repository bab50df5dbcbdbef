//! `mpirun -n P sharded [SIDE]` solves the Laplacian of a cube by conjugate gradients, as `cg-grid128` does in one process.
//! It prints each rank's bytes a pass beside their formula, and the time. One rank also times one process.

#[path = "../../examples/common/made_up.rs"]
#[allow(dead_code, reason = "it uses a part")]
mod made_up;
#[path = "../../examples/common/noise.rs"]
mod noise;

use std::time::Instant;

use sparsedag::{Array, Csr, Executor, Graph, Reduce, Triplets, algorithms};
use sparsedag_mpi::{SolverSettings, World};

const TOLERANCE: f64 = 1e-8;

/// The median time in µs, after a first run.
async fn time(solve: impl AsyncFn() -> u32) -> f64 {
    let passes = solve().await;
    let mut laps = Vec::new();
    for _ in 0..5 {
        let started = Instant::now();
        assert_eq!(solve().await, passes);
        laps.push(started.elapsed().as_secs_f64() * 1e6);
    }
    laps.sort_by(f64::total_cmp);
    laps[laps.len() / 2]
}

async fn in_one_process(executor: &Executor, order: u32, mut entries: Vec<made_up::Entry>) -> f64 {
    entries.sort_by_key(|&(row, col, _)| (row, col));
    let a = executor.upload(&Csr::from_entries((order, order), entries).unwrap()).await.unwrap();
    let b = executor.upload(&Array::new(vec![1.0; order as usize]).unwrap()).await.unwrap();
    let mut graph = Graph::new();
    let (matrix, ones) = (graph.input::<Csr<f64>>("A", a.bound()), graph.input::<Array<f64>>("b", b.bound()));
    let settings = algorithms::SolverSettings::new().tolerance(TOLERANCE);
    let solved = algorithms::conjugate_gradient(&mut graph, matrix, ones, settings).unwrap();
    graph.output("x", solved.state).unwrap();
    let passes = graph.host_output("passes", solved.passes).unwrap();
    let plan = executor.compile(&graph).await.unwrap();
    time(async || plan.run().bind(matrix, &a).bind(ones, &b).await.unwrap().scalar(passes).unwrap()).await
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let side: u32 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(128);
    let world = World::start(|_| Executor::new()).await.unwrap();
    let (rank, ranks, order, entries) = (world.rank(), world.size(), side.pow(3), made_up::laplacian(side));
    let share = Triplets::from_entries((order, order), entries.iter().copied().skip(rank).step_by(ranks)).unwrap();
    let a = world.coalesce(&share, Reduce::Sum).await.unwrap();
    let started = Instant::now();
    let a = world.to_csr(&a).await.unwrap();
    let laying_out = started.elapsed().as_secs_f64() * 1e6;
    let b = world.vector(&Array::new(vec![1.0; a.rows().len()]).unwrap()).await.unwrap();
    let settings = SolverSettings::new().tolerance(TOLERANCE);

    let mut sent = Vec::new();
    for passes in [10, 20] {
        let before = world.bytes_sent();
        world.conjugate_gradient(&a, &b, settings.clone().tolerance(0.0).most_passes(passes)).await.unwrap();
        sent.push(world.bytes_sent() - before);
    }
    let neighbours = u32::from(rank > 0) + u32::from(rank + 1 < ranks);
    println!(
        "rank {rank}: {} bytes a pass, and {} by the formula",
        (sent[1] - sent[0]) / 10,
        8 * side * side * neighbours
    );

    let solve = async || {
        let solved = world.conjugate_gradient(&a, &b, settings.clone()).await.unwrap();
        assert!(solved.converged);
        solved.passes
    };
    let (passes, sharded) = (solve().await, time(solve).await);
    if rank == 0 {
        println!(
            "cg-grid{side}, {ranks} ranks: {passes} passes in {sharded:.0} µs, after {laying_out:.0} µs for to_csr"
        );
    }
    if ranks == 1 {
        let alone = in_one_process(world.executor(), order, entries).await;
        println!("cg-grid{side}, one process: {alone:.0} µs, so one rank takes {:.2} times as long", sharded / alone);
    }
    world.shutdown().await;
}
