//! A made-up stream of edges, and the graph that it leaves, in plain Rust.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::noise::noise;

/// The edges that leave each node at first.
pub const DEGREE: usize = 16;
/// Edges no heavier than this are forgotten.
pub const THRESHOLD: f64 = 1.0 / 64.0;

/// From, to and weight.
pub type Edge = (u32, u32, f32);

pub struct Batch {
    pub additions: Vec<Edge>,
    pub deletions: Vec<(u32, u32, bool)>,
}

/// The sizes of a stream: at least `DEGREE`² edges at first, and fewer than a quarter of that in a batch.
#[derive(Clone, Copy)]
pub struct Stream {
    pub edges: usize,
    pub batch: usize,
}

impl Stream {
    pub fn shape(self) -> (u32, u32) {
        let nodes = self.edges.div_ceil(DEGREE) as u32;
        (nodes, nodes)
    }

    /// At this rate about as many edges fade as arrive.
    pub fn decay(self) -> f32 {
        1.0 - 4.0 * self.batch as f32 / self.edges as f32
    }

    /// The graph at first, sorted, with weights spread over the six octaves above the threshold.
    pub fn base(self) -> Vec<Edge> {
        (0..self.edges).into_par_iter().map(|i| self.first_edge(i)).collect()
    }

    fn first_edge(self, i: usize) -> Edge {
        let (stride, bits) = (self.shape().1 / DEGREE as u32, noise(1, i));
        let to = (i % DEGREE) as u32 * stride + noise(0, i) % stride;
        ((i / DEGREE) as u32, to, (1024 + bits % 1024) as f32 / (2048 << (bits / 1024 % 6)) as f32)
    }

    /// One addition in eight falls on an edge of the first graph, and so does each of a tenth as many deletions.
    pub fn batch(self, number: usize) -> Batch {
        let (indices, nodes) = (number * self.batch..(number + 1) * self.batch, self.shape().0);
        let known = |stream, i| self.first_edge(noise(stream, i) as usize % self.edges);
        let addition = |i| {
            let (from, to, _) = if i % 8 == 0 { known(2, i) } else { (noise(2, i) % nodes, noise(3, i) % nodes, 0.0) };
            (from, to, (1024 + noise(4, i) % 1024) as f32 / 2048.0)
        };
        let deletions = indices.clone().step_by(10).map(|i| known(5, i)).map(|(from, to, _)| (from, to, true));
        Batch { deletions: deletions.collect(), additions: indices.map(addition).collect() }
    }

    /// Applies a batch to sorted edges.
    pub fn apply(self, edges: &mut Vec<Edge>, batch: &Batch) {
        let position = |&(from, to, _): &Edge| (from, to);
        let mut sums = BTreeMap::<_, f32>::new();
        batch.additions.iter().for_each(|edge| *sums.entry(position(edge)).or_default() += edge.2);

        let (decay, known) = (self.decay(), edges.len());
        edges.par_iter_mut().for_each(|edge| edge.2 *= decay);
        for ((from, to), weight) in sums {
            match edges[..known].binary_search_by_key(&(from, to), position) {
                Ok(i) => edges[i].2 += weight,
                Err(_) => edges.push((from, to, weight)),
            }
        }
        edges.par_sort_by_key(position);
        for &(from, to, _) in &batch.deletions {
            if let Ok(i) = edges.binary_search_by_key(&(from, to), position) {
                edges[i].2 = 0.0;
            }
        }
        edges.retain(|edge| f64::from(edge.2) > THRESHOLD);
    }
}
