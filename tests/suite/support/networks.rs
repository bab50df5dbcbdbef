//! Graphs of awkward shapes, and Dijkstra's algorithm as a model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rand::Rng;
use rand::seq::SliceRandom;
use sparsedag::{Csr, Element};

use super::{csr, rng};

/// A directed graph whose edges have small whole numbers.
pub struct Network {
    pub name: &'static str,
    pub order: u32,
    /// Sorted and distinct.
    pub edges: Vec<(u32, u32, u32)>,
}

impl Network {
    pub fn new(name: &'static str, order: u32, edges: impl IntoIterator<Item = (u32, u32, u32)>) -> Self {
        let edges = BTreeMap::from_iter(edges.into_iter().map(|(from, to, value)| ((from, to), value)));
        Self { name, order, edges: edges.into_iter().map(|((from, to), value)| (from, to, value)).collect() }
    }

    /// With values from 0 to 19.
    fn of_pairs(name: &'static str, order: u32, pairs: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let rng = &mut rng(order.into());
        Self::new(name, order, pairs.into_iter().map(|(from, to)| (from, to, rng.random_range(0..20))))
    }

    /// One of each shape, with about this many vertices. Vertex 0 reaches much of each.
    pub fn of_every_shape(order: u32) -> Vec<Self> {
        let rng = &mut rng(1);
        let both_ways = |pairs: Vec<(u32, u32)>| pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        let (side, head) = (order.isqrt(), (4 * order.isqrt()).min(order));
        let clique = |first: u32, len: u32| (first..first + len).flat_map(move |a| (first..a).map(move |b| (a, b)));
        let mut ids = Vec::from_iter(0..order);
        ids[1..].shuffle(rng);
        let mut skewed = || (rng.random::<f64>().powi(4) * f64::from(order)) as u32;
        let hubs = Vec::from_iter((0..10 * order).map(|_| (skewed(), skewed())));
        let sparse = Vec::from_iter((0..2 * order).map(|_| (rng.random_range(0..order), rng.random_range(0..order))));
        let across = (0..side * side).filter(|v| v % side > 0).map(|v| (v - 1, v));
        vec![
            Self::of_pairs("path", order, (1..order).map(|v| (v - 1, v))),
            Self::of_pairs("shuffled path", order, both_ways(ids.windows(2).map(|pair| (pair[0], pair[1])).collect())),
            Self::of_pairs("star", order, both_ways((0..order - 1).map(|v| (order - 1, v)).collect())),
            Self::of_pairs(
                "lollipop",
                order,
                both_ways(clique(order - head, head).chain((1..order).map(|v| (v - 1, v))).collect()),
            ),
            Self::of_pairs("small components", order, (0..order / 4).flat_map(|part| clique(4 * part, 1 + part % 4))),
            Self::of_pairs(
                "grid",
                side * side,
                both_ways(across.chain((side..side * side).map(|v| (v - side, v))).collect()),
            ),
            Self::of_pairs("hubs", order, hubs),
            Self::of_pairs("sparse", order, sparse.into_iter().chain((0..order.min(5)).map(|v| (0, v)))),
        ]
    }

    pub fn matrix<T: Element>(&self, value: impl Fn(u32) -> T) -> Csr<T> {
        csr((self.order, self.order), &Vec::from_iter(self.edges.iter().map(|&(from, to, own)| (from, to, value(own)))))
    }

    pub fn transposed(&self) -> Self {
        Self::new(self.name, self.order, self.edges.iter().map(|&(from, to, value)| (to, from, value)))
    }

    pub fn leaving(&self, vertex: u32) -> &[(u32, u32, u32)] {
        let [first, end] = [vertex, vertex + 1].map(|from| self.edges.partition_point(|edge| edge.0 < from));
        &self.edges[first..end]
    }

    /// Each vertex in turn, least value first, has `update` change the value at the end of each of its edges. That gets
    /// the two values and the edge's. `u32::MAX` is for a vertex that is not reached.
    pub fn dijkstra(&self, mut values: Vec<u32>, update: impl Fn(u32, u32, u32) -> u32) -> Vec<u32> {
        let mut heap = BinaryHeap::from_iter(values.iter().copied().zip(0u32..).map(Reverse));
        while let Some(Reverse((value, vertex))) = heap.pop() {
            let is_due = value < u32::MAX && value == values[vertex as usize];
            for &(_, to, edge) in self.leaving(vertex).iter().filter(|_| is_due) {
                let updated = update(value, values[to as usize], edge);
                if updated < values[to as usize] {
                    values[to as usize] = updated;
                    heap.push(Reverse((updated, to)));
                }
            }
        }
        values
    }

    /// Zero at the sources.
    pub fn start(&self, sources: &[u32]) -> Vec<u32> {
        (0..self.order).map(|vertex| if sources.contains(&vertex) { 0 } else { u32::MAX }).collect()
    }

    pub fn distances(&self, sources: &[u32], length: impl Fn(u32) -> u32) -> Vec<u32> {
        self.dijkstra(self.start(sources), |from, _, edge| from + length(edge))
    }
}
