//! Made-up requests, and their answers in plain Rust.

use std::collections::BTreeMap;

use super::noise::noise;

/// The edges of the smallest request.
pub const FEWEST_EDGES: u32 = 1000;

/// From, to and weight.
pub type Edge = (u32, u32, f32);

/// A graph whose edges come in any order, some of them more than once.
pub struct Request {
    pub nodes: u32,
    pub edges: Vec<Edge>,
}

/// Eight graphs, with a node for every eight edges. Their sizes are evenly spread on a log scale, and out of order.
pub fn requests(most_edges: u32) -> [Request; 8] {
    [3, 7, 0, 5, 2, 6, 1, 4].map(|size| {
        let growth = (f64::from(most_edges) / f64::from(FEWEST_EDGES)).powf(size as f64 / 7.0);
        let len = (f64::from(FEWEST_EDGES) * growth).round() as usize;
        let nodes = len as u32 / 8;
        // Low-numbered nodes are hubs. The weights are eighths, so that their sums are exact.
        let edge = |i| {
            let [from, hubs, to, weight] = [0, 1, 2, 3].map(|part| noise(size, 4 * i + part));
            (from % nodes, to % (hubs % nodes + 1), (1 + weight % 8) as f32 / 8.0)
        };
        Request { nodes, edges: (0..len).map(edge).collect() }
    })
}

/// The entries of D^-½ (A + Aᵀ + I) D^-½, in order.
pub fn normalised(request: &Request) -> Vec<Edge> {
    let mut weights = BTreeMap::from_iter((0..request.nodes).map(|node| ((node, node), 1f32)));
    let mut degrees = vec![1f64; request.nodes as usize];
    for &(from, to, weight) in &request.edges {
        for (row, col) in [(from, to), (to, from)] {
            *weights.entry((row, col)).or_default() += weight;
            degrees[row as usize] += f64::from(weight);
        }
    }
    let factor = |node: u32| degrees[node as usize].sqrt().recip() as f32;
    weights.into_iter().map(|((row, col), weight)| (row, col, weight * factor(row) * factor(col))).collect()
}
