//! Gathers and generators.

use std::collections::HashSet;

use sparsedag::{Array, Bound, Dense, Graph, Input, Node, Replacement, Result, Scalar};

use crate::common::reference;
use crate::common::workloads::{Gather, Multinomial};
use crate::session::{Session, count, time};

pub async fn run(session: &mut Session) {
    if session.wants("gather-1e8") {
        gather(session, "gather-1e8", Gather::random(count("1e8"))).await;
    }
    if session.wants("rand-1e8") {
        generate(session, "rand-1e8", Graph::rand, (1.0 / 2.0, 1.0 / 12.0)).await;
    }
    if session.wants("randn-1e8") {
        generate(session, "randn-1e8", Graph::randn, (0.0, 1.0)).await;
    }
    for (id, replacement) in [("multinomial", Replacement::With), ("multinomial-distinct", Replacement::Without)] {
        if session.wants(id) {
            multinomial(session, id, Multinomial::random(64, count("1e5"), 1000), replacement).await;
        }
    }
}

async fn gather(session: &mut Session, id: &str, work: Gather) {
    session.save(id, &work);
    let (executor, expected) = (&session.executor, reference::gather(&work));
    let mut graph = Graph::new();
    let source = graph.input::<Array<f32>>("source", Bound::array(work.source.len()));
    let indices = graph.input::<Array<i64>>("indices", Bound::array(work.indices.len()));
    let gathered = graph.gather(source, indices).unwrap();
    let gathered = graph.output("gathered", gathered).unwrap();
    let plan = executor.compile(&graph).await.unwrap();

    let source_data = executor.upload(&Array::new(work.source).unwrap()).await.unwrap();
    let index_data = executor.upload(&Array::new(work.indices).unwrap()).await.unwrap();
    let run = || plan.run().bind(source, &source_data).bind(indices, &index_data);
    assert!(run().to_host().await.unwrap().host(gathered).unwrap().as_slice() == expected);
    session.record(id, time(run).await);
}

type Generator = fn(&mut Graph, u32, Input<Scalar<u64>>) -> Result<Node<Array<f32>>>;

/// A new seed for each run.
fn seeds() -> impl FnMut() -> Scalar<u64> {
    let mut seed = 0;
    move || {
        seed += 1;
        Scalar::new(seed)
    }
}

fn average(terms: impl ExactSizeIterator<Item = f32>) -> f64 {
    let count = terms.len() as f64;
    terms.map(f64::from).sum::<f64>() / count
}

async fn generate(session: &mut Session, id: &str, generator: Generator, (mean, variance): (f32, f32)) {
    let (mut graph, len) = (Graph::new(), count("1e8"));
    let seed = graph.input("seed", Bound::SCALAR);
    let draws = generator(&mut graph, len as u32, seed).unwrap();
    let draws = graph.output("draws", draws).unwrap();
    let plan = session.executor.compile(&graph).await.unwrap();

    let mut next_seed = seeds();
    let mut run = || plan.run().bind(seed, &next_seed());
    let drawn = run().to_host().await.unwrap().host(draws).unwrap().into_vec();
    let tolerance = 10.0 / (len as f64).sqrt();
    assert!(average(drawn.iter().map(|draw| draw - mean)).abs() < tolerance);
    assert!(average(drawn.iter().map(|draw| (draw - mean).powi(2) - variance)).abs() < tolerance);
    session.record(id, time(run).await);
}

async fn multinomial(session: &mut Session, id: &str, work: Multinomial, replacement: Replacement) {
    session.save("multinomial", &work);
    let table = Dense::new(&[work.rows as u32, work.categories as u32], work.weights.clone()).unwrap();
    let mut graph = Graph::new();
    let (weights, seed) = (graph.input::<Dense<f32>>("weights", table.bound()), graph.input("seed", Bound::SCALAR));
    let draws = graph.multinomial(weights, seed, work.draws as u32, replacement).unwrap();
    let draws = graph.output("draws", draws).unwrap();
    let plan = session.executor.compile(&graph).await.unwrap();

    let (table, mut next_seed) = (session.executor.upload(&table).await.unwrap(), seeds());
    let mut run = || plan.run().bind(weights, &table).bind(seed, &next_seed());
    let drawn = run().to_host().await.unwrap().host(draws).unwrap();
    assert_eq!(*drawn.shape(), [work.rows as u32, work.draws as u32]);
    let is_distinct = |row: &[u32]| HashSet::<_>::from_iter(row).len() == work.draws;
    assert!(replacement == Replacement::With || drawn.iter_rows().all(is_distinct));
    // The mean weight of a draw is Σw² / Σw, and nearly so without replacement when the draws are few.
    let expected = average(work.weights.iter().map(|weight| weight * weight)) / average(work.weights.iter().copied());
    let weight_of = |(i, &category): (usize, &u32)| work.weights[i / work.draws * work.categories + category as usize];
    assert!((average(drawn.as_slice().iter().enumerate().map(weight_of)) / expected - 1.0).abs() < 0.02);
    session.record(id, time(run).await);
}
