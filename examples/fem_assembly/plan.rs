//! The plans: one sorts a mesh's coordinates once, and the other assembles each step's values with no sort.

use sparsedag::{Array, Bound, Coo, Executor, Graph, Input, Output, Plan, Reduce, Result, Triplets};

pub struct Assembler {
    pub plan: Plan,
    /// The two halves of the pattern, which stay on the device.
    positions: (Input<Coo<u32>>, Coo<u32>),
    order: (Input<Array<u32>>, Array<u32>),
    values: Input<Array<f64>>,
    matrix: Output<Coo<f64>>,
}

impl Assembler {
    /// Reads only the coordinates of `triplets`.
    pub async fn analyse(executor: &Executor, triplets: &Triplets<f64>) -> Result<Self> {
        let mut graph = Graph::new();
        let input = graph.input("triplets", triplets.bound());
        let (positions, order) = graph.analyse(input)?;
        let (positions, order) = (graph.output("positions", positions)?, graph.output("order", order)?);
        let outputs = executor.compile(&graph).await?.run().bind(input, triplets).await?;
        // The positions were given room for every triplet, and they are kept for long.
        let (positions, order) = (executor.shrink(&outputs.get(positions)?).await?, outputs.get(order)?);

        let (mut graph, each_triplet) = (Graph::new(), Bound::array(triplets.len()));
        let pattern = (graph.input("positions", positions.bound()), graph.input("order", each_triplet));
        let values = graph.input("values", each_triplet);
        let matrix = graph.assemble(pattern, values, Reduce::Sum)?;
        let matrix = graph.output("matrix", matrix)?;
        let plan = executor.compile(&graph).await?;
        Ok(Self { plan, positions: (pattern.0, positions), order: (pattern.1, order), values, matrix })
    }

    /// Takes a value for each triplet. The result shares the pattern's rows and columns.
    pub async fn assemble(&self, values: &Array<f64>) -> Result<Coo<f64>> {
        let run = self.plan.run().bind(self.positions.0, &self.positions.1).bind(self.order.0, &self.order.1);
        run.bind(self.values, values).await?.get(self.matrix)
    }
}
