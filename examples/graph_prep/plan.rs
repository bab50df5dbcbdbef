//! The plan: from a raw list of edges A to D^-½ (A + Aᵀ + I) D^-½ as CSR, where D holds that sum's row sums.

use sparsedag::{Bound, Csr, Executor, Graph, Input, Output, Plan, Result, Triplets, Unary};

pub struct Normaliser {
    pub plan: Plan,
    edges: Input<Triplets<f32>>,
    normalised: Output<Csr<f32>>,
}

impl Normaliser {
    /// One plan serves every square graph within `bound`.
    pub async fn compile(executor: &Executor, bound: Bound) -> Result<Self> {
        let mut graph = Graph::new();
        let (edges, loop_weight) = (graph.input("edges", bound), graph.constant(1.0));
        let reversed = graph.transpose(edges)?;
        let loops = graph.sparse_eye(edges, loop_weight)?;
        let loops = graph.to_triplets(loops)?;
        // With the three terms end to end, a single sort coalesces, symmetrises and adds the loops.
        let terms = graph.concat_entries(&[edges.into(), reversed, loops])?;
        let adjacency = graph.to_csr(terms)?;
        let degrees = graph.row_sums(adjacency)?;
        let factors = graph.map(degrees, Unary::ReciprocalSqrt)?;
        let halfway = graph.scale_rows(adjacency, factors)?;
        let normalised = graph.scale_cols(halfway, factors)?;
        let normalised = graph.output("normalised", normalised)?;
        Ok(Self { plan: executor.compile(&graph).await?, edges, normalised })
    }

    /// The result stays on the device.
    pub async fn normalise(&self, edges: &Triplets<f32>) -> Result<Csr<f32>> {
        self.plan.run().bind(self.edges, edges).await?.get(self.normalised)
    }
}
