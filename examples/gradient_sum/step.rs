//! The optimiser's step, on an embedding table that stays on the device. It costs the rows that it changes.

use std::collections::BTreeMap;

use sparsedag::{Array, Bound, Dense, Executor, Expr, GatherOptions, Graph, Reduce, Result, Run, Variable};

const RATE: f32 = 0.01;
const EPSILON: f32 = 1e-10;

/// Weights, and the sum of the squares of each one's gradients so far.
pub struct Table {
    shape: [u32; 2],
    weights: Variable<Dense<f32>>,
    squares: Variable<Dense<f32>>,
}

impl Table {
    pub async fn zeros(executor: &Executor, shape: [u32; 2]) -> Result<Self> {
        let fill = |graph: &mut Graph, (), shape: [u32; 2]| graph.fill(&shape, 0.0);
        let zeros = async || executor.variable(&executor.call_with((), shape, fill).await?).await;
        Ok(Self { shape, weights: zeros().await?, squares: zeros().await? })
    }

    /// Adds a step of Adagrad to a graph, and gives what binds this table to a run. Rows may repeat.
    pub fn adagrad(
        &self,
        graph: &mut Graph,
        rows: Expr<Array<u32>>,
        gradients: Expr<Dense<f32>>,
    ) -> Result<impl Fn(Run) -> Run + use<'_>> {
        let bound = Bound::dense(&self.shape)?;
        let [weights, squares] = ["weights", "squares"].map(|name| graph.input::<Dense<f32>>(name, bound));
        let bits = u32::BITS - self.shape[0].leading_zeros();
        let (rows, gradients) = graph.reduce_by_key_on_bits(&[(rows, gradients)], Reduce::Sum, bits)?;
        let before = graph.gather_nd(squares, rows, 1, GatherOptions::new())?;
        let after = graph.eval(before + gradients * gradients)?;

        let next = graph.scatter_rows(weights, rows, -RATE * gradients / (after.sqrt() + EPSILON), Reduce::Sum)?;
        graph.update(weights, next)?;
        let next = graph.scatter_rows(squares, rows, after, Reduce::Last)?;
        graph.update(squares, next)?;
        Ok(move |run: Run| run.bind_variable(weights, &self.weights).bind_variable(squares, &self.squares))
    }

    /// Whether the weights are what plain Rust makes of zeros in this many steps, all with the same gradients.
    pub async fn matches_model(&self, rows: &[u32], gradients: &[f32], steps: usize) -> Result<bool> {
        let (width, mut sums) = (self.shape[1] as usize, BTreeMap::<usize, f32>::new());
        for (&row, gradients) in rows.iter().zip(gradients.chunks(width)) {
            (row as usize * width..).zip(gradients).for_each(|(place, term)| *sums.entry(place).or_default() += term);
        }
        let mut weights = self.weights.snapshot().await?.to_host().await?.into_vec();
        for (place, gradient) in sums {
            let step = |step: usize| -RATE * gradient / ((step as f32 * gradient * gradient).sqrt() + EPSILON);
            weights[place] -= (1..=steps).map(step).sum::<f32>();
        }
        Ok(weights.iter().all(|error| error.abs() < 1e-6))
    }
}
