//! Loops of any length, endless ones too, for other work to run beside.

use sparsedag::{Array, Bound, Executor, Graph, Input, Output, Outputs, Pass, Plan, PlanOptions, Run, Running, Scalar};

/// A plan that adds one to each of a thousand numbers in each pass of two nested loops.
#[derive(Clone)]
pub struct Counter {
    pub plan: Plan,
    outer: Input<Scalar<u32>>,
    inner: Input<Scalar<u32>>,
    count: Output<Scalar<u32>>,
}

impl Counter {
    pub async fn new(executor: &Executor) -> Self {
        Self::with(executor, PlanOptions::new()).await
    }

    pub async fn with(executor: &Executor, options: PlanOptions) -> Self {
        let mut graph = Graph::new();
        let [outer, inner] = ["outer", "inner"].map(|name| graph.input::<Scalar<u32>>(name, Bound::SCALAR));
        let zeros = graph.fill::<Array<u32>>(&[1000], 0).unwrap();
        let counted = graph
            .repeat(zeros, outer, |body, x| Ok(Pass::new(body.repeat(x, inner, |_, x| Ok(Pass::new(x + 1)))?.state)));
        let count = graph.eval(counted.unwrap().state.min()).unwrap();
        let count = graph.host_output("count", count).unwrap();
        Self { plan: executor.compile_with(&graph, options).await.unwrap(), outer, inner, count }
    }

    /// A run that counts to `outer * inner`.
    pub fn run(&self, outer: u32, inner: u32) -> Run {
        self.plan.run().bind(self.outer, &Scalar::new(outer)).bind(self.inner, &Scalar::new(inner))
    }

    pub fn count(&self, outputs: &Outputs) -> u32 {
        outputs.scalar(self.count).unwrap()
    }

    /// Runs that would take years. Dropping them ends them.
    pub fn endless(&self, runs: usize) -> Vec<Running> {
        (0..runs).map(|_| self.run(u32::MAX, u32::MAX).submit()).collect()
    }
}

/// Compiles and runs a plan of six loops side by side, and checks what it gives.
pub async fn run_six_new_loops(executor: &Executor) {
    let mut graph = Graph::new();
    let outputs = Vec::from_iter((1..=6u32).map(|step| {
        let start = graph.constant(0u32);
        let sum = graph.repeat(start, 3, |_, x| Ok(Pass::new(x + step))).unwrap().state;
        graph.host_output(&step.to_string(), sum).unwrap()
    }));
    let sums = executor.compile(&graph).await.unwrap().run().await.unwrap();
    assert!(outputs.into_iter().map(|sum| sums.scalar(sum).unwrap()).eq((1..=6).map(|step| 3 * step)));
}
