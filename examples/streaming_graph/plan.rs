//! The plan: base = prune(decay × base + additions), without the deletions.

use sparsedag::{Bound, Coo, Executor, Graph, Input, Keep, Output, Plan, Result, Scalar, Triplets};

/// Changes to a graph, in any order and with repeats.
pub struct Update {
    pub decay: Scalar<f32>,
    pub additions: Triplets<f32>,
    /// Only the positions count.
    pub deletions: Triplets<bool>,
}

pub struct Updater {
    pub plan: Plan,
    base: Input<Coo<f32>>,
    decay: Input<Scalar<f32>>,
    additions: Input<Triplets<f32>>,
    deletions: Input<Triplets<bool>>,
    updated: Output<Coo<f32>>,
}

impl Updater {
    /// Bounds can be generous: time and memory follow each run's own sizes.
    pub async fn compile(executor: &Executor, base: Bound, batch: Bound, threshold: f64) -> Result<Self> {
        let mut graph = Graph::new();
        let (base, decay) = (graph.input("base", base), graph.input("decay", Bound::SCALAR));
        let (additions, deletions) = (graph.input("additions", batch), graph.input("deletions", batch));
        // These four fuse into one pass over the base. It is a `Coo`, so only the batch is sorted.
        let decayed = graph.scale(base, decay)?;
        let grown = graph.add(decayed, additions)?;
        let remaining = graph.masked(grown, deletions, Keep::Outside)?;
        let updated = graph.prune(remaining, threshold)?;
        let updated = graph.output("updated", updated)?;
        Ok(Self { plan: executor.compile(&graph).await?, base, decay, additions, deletions, updated })
    }

    /// The next snapshot, which stays on the device. `base` is untouched, and lives for as long as a reader holds it.
    pub async fn apply(&self, base: &Coo<f32>, update: &Update) -> Result<Coo<f32>> {
        let run = self.plan.run().bind(self.base, base).bind(self.decay, &update.decay);
        run.bind(self.additions, &update.additions).bind(self.deletions, &update.deletions).await?.get(self.updated)
    }
}
