//! Ops that treat a square matrix as a graph, in which entry (i, j) is an edge from i to j.

mod components;
mod traversal;

pub use traversal::Traversal;

use crate::graph::Agree;
use crate::ops::support::prelude::*;

impl Graph {
    /// A square matrix in a shape that the host knows, and an array without elements that counts its vertices. Reading
    /// that array makes the run check that the matrix is square, and that `others` count the same.
    fn as_graph(&mut self, matrix: Port, others: &[Port]) -> Result<(Port, Port)> {
        self.spec(matrix).expect_sparse()?;
        let matrix = self.uncount(matrix)?;
        let counts = [&self.counts_of(matrix)?, others].concat();
        Ok((matrix.value, self.step(Agree(counts.len()), &counts)?))
    }
}
