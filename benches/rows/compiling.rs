//! Compiling the largest graph that there can be.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sparsedag::{Coo, Graph, MAX_NODES, Node};

use crate::session::{Session, time};

const SHAPE: (u32, u32) = (1000, 1000);

pub async fn run(session: &mut Session) {
    if !session.wants("compile-random-16k") {
        return;
    }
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
