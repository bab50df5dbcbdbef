//! The algorithms in plain Rust.

use std::collections::{BTreeMap, BTreeSet};

use super::made_up::{VERTICES, edges};
use super::{Algorithm, Arguments, DAMPING, LABEL_PASSES, TOLERANCE};

const ORDER: usize = VERTICES as usize;

/// From, to and length.
type Edge = (u32, u32, f64);

/// Whether these are the numbers for the graph of [`edges`].
pub fn agrees(numbers: &[f64], arguments: &Arguments) -> bool {
    let &Arguments { algorithm, source, iterations, weighted, .. } = arguments;
    let edges = edges();
    let from_source = Vec::from_iter((0..VERTICES).map(|vertex| if vertex == source { 0.0 } else { f64::INFINITY }));
    match algorithm {
        Algorithm::Pagerank => {
            let weigh = |&(from, to, value): &Edge| (from, to, if weighted { value } else { 1.0 });
            let ranks = ranks(&Vec::from_iter(edges.iter().map(weigh).filter(|edge| edge.2 > 0.0)), iterations);
            let error: f64 = numbers.iter().zip(&ranks).map(|(found, rank)| (found - rank).abs()).sum();
            numbers.len() == ranks.len() && error <= TOLERANCE
        }
        Algorithm::Bfs => numbers == relaxed(from_source, edges.iter().map(|&(from, to, _)| (from, to, 1.0))),
        Algorithm::Parents => {
            let levels = relaxed(from_source, edges.iter().map(|&(from, to, _)| (from, to, 1.0)));
            let mut parents = vec![f64::INFINITY; ORDER];
            parents[source as usize] = source.into();
            let steps = edges.iter().rev().filter(|&&(from, to, _)| levels[from as usize] < levels[to as usize]);
            steps.for_each(|&(from, to, _)| parents[to as usize] = from.into());
            numbers == parents
        }
        Algorithm::Sssp => numbers == relaxed(from_source, edges.iter().copied()),
        Algorithm::Components => {
            let both_ways = edges.iter().flat_map(|&(from, to, _)| [(from, to, 0.0), (to, from, 0.0)]);
            numbers == relaxed((0..VERTICES).map(f64::from).collect(), both_ways)
        }
        Algorithm::Triangles => numbers == [triangles(&edges) as f64],
        Algorithm::Cores => numbers == cores(&edges),
        Algorithm::Labels => numbers == labels(&edges, iterations.unwrap_or(LABEL_PASSES)),
        Algorithm::Clustering => numbers == clustering(&edges),
    }
}

fn ranks(edges: &[Edge], iterations: Option<u32>) -> Vec<f64> {
    let mut degrees = vec![0.0; ORDER];
    edges.iter().for_each(|&(from, _, weight)| degrees[from as usize] += weight);
    let mut ranks = vec![1.0 / ORDER as f64; ORDER];
    for _ in 0..iterations.unwrap_or(u32::MAX) {
        let stranded: f64 = (0..ORDER).filter(|&vertex| degrees[vertex] == 0.0).map(|vertex| ranks[vertex]).sum();
        let mut next = vec![(1.0 - DAMPING + DAMPING * stranded) / ORDER as f64; ORDER];
        for &(from, to, weight) in edges {
            next[to as usize] += DAMPING * weight * ranks[from as usize] / degrees[from as usize];
        }
        let change: f64 = next.iter().zip(&ranks).map(|(next, rank)| (next - rank).abs()).sum();
        ranks = next;
        if iterations.is_none() && change < TOLERANCE {
            break;
        }
    }
    ranks
}

/// Bellman and Ford's method: lowers the value at each edge's end, until no edge offers less.
fn relaxed(mut values: Vec<f64>, edges: impl Iterator<Item = Edge> + Clone) -> Vec<f64> {
    loop {
        let before = values.clone();
        for (from, to, length) in edges.clone() {
            values[to as usize] = values[to as usize].min(values[from as usize] + length);
        }
        if values == before {
            return values;
        }
    }
}

/// Each vertex's neighbours, and in how many directions it has an edge with each.
fn neighbours(edges: &[Edge]) -> Vec<BTreeMap<usize, u32>> {
    let mut neighbours = vec![BTreeMap::new(); ORDER];
    for &(from, to, _) in edges.iter().filter(|(from, to, _)| from != to) {
        *neighbours[from as usize].entry(to as usize).or_default() += 1;
        *neighbours[to as usize].entry(from as usize).or_default() += 1;
    }
    neighbours
}

/// For each pair of a vertex's neighbours that are joined, taken both ways round, the edges between them.
fn joined_pairs(neighbours: &[BTreeMap<usize, u32>], vertex: usize) -> impl Iterator<Item = u32> {
    let own = &neighbours[vertex];
    own.keys().flat_map(move |&first| own.keys().filter_map(move |second| neighbours[first].get(second).copied()))
}

fn triangles(edges: &[Edge]) -> usize {
    let neighbours = neighbours(edges);
    (0..ORDER).map(|vertex| joined_pairs(&neighbours, vertex).count()).sum::<usize>() / 6
}

fn clustering(edges: &[Edge]) -> Vec<f64> {
    let neighbours = neighbours(edges);
    let share = |(vertex, own): (usize, &BTreeMap<_, _>)| {
        let pairs = own.len() * own.len().saturating_sub(1);
        f64::from(joined_pairs(&neighbours, vertex).sum::<u32>() / 2) / pairs.max(1) as f64
    };
    neighbours.iter().enumerate().map(share).collect()
}

/// Removes a vertex of least degree, until none is left.
fn cores(edges: &[Edge]) -> Vec<f64> {
    let (mut neighbours, mut left) = (neighbours(edges), BTreeSet::from_iter(0..ORDER));
    let (mut cores, mut k) = (vec![0.0; ORDER], 0);
    while let Some(&vertex) = left.iter().min_by_key(|&&vertex| neighbours[vertex].len()) {
        k = k.max(neighbours[vertex].len());
        cores[vertex] = k as f64;
        left.remove(&vertex);
        std::mem::take(&mut neighbours[vertex]).into_keys().for_each(|other| _ = neighbours[other].remove(&vertex));
    }
    cores
}

fn labels(edges: &[Edge], passes: u32) -> Vec<f64> {
    let (neighbours, mut labels) = (neighbours(edges), Vec::from_iter(0..VERTICES));
    for _ in 0..passes {
        let commonest = |vertex: usize| {
            let mut votes = BTreeMap::from([(labels[vertex], 0)]);
            neighbours[vertex].iter().for_each(|(&other, count)| *votes.entry(labels[other]).or_default() += count);
            votes.into_iter().rev().max_by_key(|&(_, count)| count).map_or(0, |(label, _)| label)
        };
        labels = (0..ORDER).map(commonest).collect();
    }
    labels.into_iter().map(f64::from).collect()
}
