//! Heat conduction in a cube of trilinear elements: its triplets, and its stiffness matrix in plain Rust.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::noise::noise;

/// A cube of `side`³ elements. Each has 8 corners, whose numbers have a bit for each axis, and so 64 triplets.
#[derive(Clone, Copy)]
pub struct Mesh {
    pub side: usize,
}

impl Mesh {
    pub fn shape(self) -> (u32, u32) {
        let nodes = (self.side + 1).pow(3) as u32;
        (nodes, nodes)
    }

    pub fn triplets(self) -> usize {
        64 * self.side.pow(3)
    }

    /// The row and the column of each triplet.
    pub fn coordinates(self) -> (Vec<u32>, Vec<u32>) {
        (0..self.triplets()).into_par_iter().map(|i| (self.node(i / 64, i / 8 % 8), self.node(i / 64, i % 8))).unzip()
    }

    /// The value of each triplet. Conductivities change from step to step.
    pub fn values(self, step: usize) -> Vec<f64> {
        (0..self.triplets()).into_par_iter().map(|i| stiffness(step, i / 64, i / 8 % 8, i % 8)).collect()
    }

    /// The assembled entries in order. Each row is summed from the elements around its node, not from the triplets.
    pub fn matrix(self, step: usize) -> Vec<(u32, u32, f64)> {
        let row = |node: u32| {
            let mut sums = BTreeMap::<u32, f64>::new();
            // A node is a later corner of an earlier element.
            for (element, own) in (0..8).rev().filter_map(|corner| Some((self.element(node, corner)?, corner))) {
                for other in 0..8 {
                    *sums.entry(self.node(element, other)).or_default() += stiffness(step, element, own, other);
                }
            }
            sums.into_iter().map(move |(col, sum)| (node, col, sum))
        };
        (0..self.shape().0).into_par_iter().flat_map_iter(row).collect()
    }

    /// The node at a corner of an element.
    fn node(self, element: usize, corner: usize) -> u32 {
        let [x, y, z] = place(element, self.side);
        let points = self.side + 1;
        (((z + corner / 4) * points + y + corner / 2 % 2) * points + x + corner % 2) as u32
    }

    /// The element that has a node at this corner, if there is one.
    fn element(self, node: u32, corner: usize) -> Option<usize> {
        let [x, y, z] = place(node as usize, self.side + 1);
        let inside = |point: usize, offset: usize| point.checked_sub(offset).filter(|&cell| cell < self.side);
        Some((inside(z, corner / 4)? * self.side + inside(y, corner / 2 % 2)?) * self.side + inside(x, corner % 2)?)
    }
}

fn place(index: usize, side: usize) -> [usize; 3] {
    [index % side, index / side % side, index / side / side]
}

/// Twelfths are inexact, so the bits of a sum depend on its order.
fn stiffness(step: usize, element: usize, own: usize, other: usize) -> f64 {
    let twelfths = [4.0, 0.0, -1.0, -1.0][(own ^ other).count_ones() as usize];
    f64::from(1 + noise(step, element) % 1000) * twelfths / 12.0
}
