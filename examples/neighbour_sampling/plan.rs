//! The plan: two hops out from the seeds, and two GraphSAGE layers back. The host never learns a size in between.

use sparsedag::{
    Array, Bound, Csr, Data, Dense, Executor, Expr, GatherOptions, Graph, Input, Node, Output, Plan, Replacement,
    Result, Run, Scalar, Transposed, Triplets,
};

/// A layer's weights, with a row for each feature that comes in.
pub struct Layer {
    /// For a vertex's own features.
    pub own: Dense<f32>,
    /// For the mean of its neighbours'.
    pub neighbours: Dense<f32>,
    pub bias: Array<f32>,
}

/// The inputs that every run binds to the same data, which is on the device.
#[derive(Default)]
struct Constants(Vec<Box<dyn Fn(Run) -> Run + Send + Sync>>);

impl Constants {
    fn add<D: Data>(&mut self, graph: &mut Graph, name: &str, bound: Bound, data: D) -> Input<D> {
        let input = graph.input(name, bound);
        self.0.push(Box::new(move |run| run.bind(input, &data)));
        input
    }
}

impl Layer {
    /// For each row of `hop`, its own features and the mean of its draws', each times their weights, and the bias. The
    /// vertices of those rows come first in `features`. The sum, and any ReLU of it, joins the second product's kernel.
    fn apply(
        self,
        (graph, constants): (&mut Graph, &mut Constants),
        name: &str,
        hop: Node<Triplets<f32>>,
        features: Node<Dense<f32>>,
    ) -> Result<Expr<Dense<f32>>> {
        let own_weights = constants.add(graph, &format!("{name} own"), self.own.bound(), self.own);
        let weights = constants.add(graph, &format!("{name} neighbours"), self.neighbours.bound(), self.neighbours);
        let bias = constants.add(graph, &format!("{name} bias"), self.bias.bound(), self.bias);

        let own = graph.first_rows(features, hop.row_count())?;
        let own = graph.gemm(own, own_weights, Transposed::Neither)?;
        let means = graph.spmm_mean(hop, features)?;
        Ok(own + graph.gemm(means, weights, Transposed::Neither)? + bias.per_col())
    }
}

pub struct Sampler {
    pub plan: Plan,
    /// The first hop: a row for each seed, whose columns are places in `met`.
    pub near: Output<Triplets<f32>>,
    /// The second hop: a row for each vertex met by then.
    pub far: Output<Triplets<f32>>,
    /// The seeds, and then the other vertices as first drawn.
    pub met: Output<Array<u32>>,
    /// For each seed, a score for each class.
    pub scores: Output<Dense<f32>>,
    constants: Constants,
    seeds: Input<Array<u32>>,
    request: Input<Scalar<u64>>,
}

impl Sampler {
    /// Every run reads `edges`, `features` and the layers, so they should be on the device.
    pub async fn compile(
        executor: &Executor,
        edges: Csr<f32>,
        features: Dense<f32>,
        [first, second]: [Layer; 2],
        most_seeds: usize,
        draws: u32,
    ) -> Result<Self> {
        let (mut graph, mut constants) = (Graph::new(), Constants::default());
        let edges = constants.add(&mut graph, "edges", edges.bound(), edges);
        let features = constants.add(&mut graph, "features", features.bound(), features);
        let seeds = graph.input("seeds", Bound::array(most_seeds));
        let request = graph.input::<Scalar<u64>>("request", Bound::SCALAR);

        // Each hop of each request has random numbers of its own.
        let near = graph.sample_neighbours(edges, seeds, draws, Replacement::With, 2 * request)?;
        let (near, met) = graph.renumber(near, seeds)?;
        let far = graph.sample_neighbours(edges, met, draws, Replacement::With, 2 * request + 1)?;
        let (far, met) = graph.renumber(far, met)?;

        let gathered = graph.gather_nd(features, met, 1, GatherOptions::new())?;
        let hidden = first.apply((&mut graph, &mut constants), "first", far, gathered)?;
        let hidden = graph.eval(hidden.maximum(0.0))?;
        let scores = second.apply((&mut graph, &mut constants), "second", near, hidden)?;

        let (near, far) = (graph.output("near", near)?, graph.output("far", far)?);
        let (met, scores) = (graph.output("met", met)?, graph.output("scores", scores)?);
        Ok(Self { plan: executor.compile(&graph).await?, near, far, met, scores, constants, seeds, request })
    }

    /// The same seeds and request number give the same draws, on every backend.
    pub fn run(&self, seeds: &Array<u32>, request: u32) -> Run {
        let run = self.constants.0.iter().fold(self.plan.run(), |run, bind| bind(run));
        run.bind(self.seeds, seeds).bind(self.request, &Scalar::new(request.into()))
    }
}
