//! Compiling: the largest graph that there can be, and one with many generated kernels.

use std::process::Command;
use std::time::Instant;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sparsedag::algorithms::{SolverSettings, conjugate_gradient};
use sparsedag::{Array, Bound, Coo, Csr, Graph, MAX_NODES, Node};

use crate::session::{Session, Timing, time};

const SHAPE: (u32, u32) = (1000, 1000);

pub async fn run(session: &mut Session) {
    if session.wants("compile-random-16k") {
        largest_graph(session).await;
    }
    if session.wants("compile-cg") || session.wants("compile-cg-again") {
        solver(session).await;
    }
}

/// The graph of `cg-grid32`. Its first compile is timed in a new process, in which the driver has no cache of kernels.
async fn solver(session: &mut Session) {
    const NO_CACHE: &str = "CUDA_CACHE_DISABLE";
    let (order, mut graph) = (32 * 32 * 32, Graph::new());
    let a = graph.input::<Csr<f64>>("a", Bound::new((order, order), 7 * order as usize));
    let b = graph.input::<Array<f64>>("b", Bound::array(order as usize));
    let solved = conjugate_gradient(&mut graph, a, b, SolverSettings::new().tolerance(1e-8)).unwrap();
    graph.output("state", solved.state).unwrap();
    graph.host_output("passes", solved.passes).unwrap();
    graph.host_output("converged", solved.converged).unwrap();

    if std::env::var_os(NO_CACHE).is_some() {
        let started = Instant::now();
        session.executor.compile(&graph).await.unwrap();
        return session.record("compile-cg", Timing::exactly(started.elapsed().as_secs_f64() * 1e6));
    }
    let table = tempfile::NamedTempFile::new().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    assert!(
        child.args(["compile-cg", "--out"]).arg(table.path()).env(NO_CACHE, "1").output().unwrap().status.success()
    );
    let first = std::fs::read_to_string(table).unwrap().rsplit('\t').next().unwrap().trim().parse().unwrap();
    session.record("compile-cg", Timing::exactly(first));
    let again = time(|| session.executor.compile(&graph)).await;
    session.record("compile-cg-again", again);
}

async fn largest_graph(session: &mut Session) {
    // Each node reads two that are drawn from all before it, so the graph is wide. Ones multiply and divide to ones.
    let ones = Coo::from_entries(SHAPE, (0..SHAPE.0).map(|row| (row, row, 1f32))).unwrap();
    let (mut graph, rng) = (Graph::new(), &mut SmallRng::seed_from_u64(1));
    let inputs = Vec::from_iter((0..16).map(|input| graph.input::<Coo<f32>>(&input.to_string(), ones.bound())));
    let mut nodes = Vec::from_iter(inputs.iter().copied().map(Node::from));
    let mut unread = std::collections::BTreeMap::new();
    while graph.dag().node_count() + unread.len() + 2 <= MAX_NODES {
        let [a, b] = [(); 2].map(|()| *nodes.choose(rng).unwrap());
        let node = if rng.random() { graph.mul(a, b) } else { graph.div(a, b) }.unwrap();
        unread.remove(&a.index());
        unread.remove(&b.index());
        unread.insert(node.index(), node);
        nodes.push(node);
    }
    let outputs = Vec::from_iter(unread.values().map(|&node| graph.output(&format!("{node:?}"), node).unwrap()));

    let plan = session.executor.compile(&graph).await.unwrap();
    let results = inputs.iter().fold(plan.run(), |run, &input| run.bind(input, &ones)).to_host().await.unwrap();
    let is_right = |&output| results.host::<Coo<f32>>(output).unwrap().entries().eq(ones.as_host().unwrap().entries());
    assert!(outputs.iter().all(is_right));
    let timing = time(|| session.executor.compile(&graph)).await;
    session.record("compile-random-16k", timing);
}
