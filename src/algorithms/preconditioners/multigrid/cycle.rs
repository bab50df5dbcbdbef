//! A hierarchy as inputs of a graph, and the V-cycle over them.

use super::{Hierarchy, Level, Operator, Vector, number};
use crate::{Array, Cause, Csr, Dense, Graph, Input, Real, Result, Run};

/// The weights of the smoother's Jacobi steps. They are the reciprocals of the roots of the Chebyshev polynomial for the
/// eigenvalues from 0.1 to 1, which are the ones that the next level cannot represent.
const WEIGHTS: [f64; 2] = [1.1518, 4.3140];

#[derive(Clone, Debug)]
pub(in super::super) struct HierarchyInputs<T> {
    levels: Vec<LevelInputs<T>>,
    coarsest_inverse: Input<Dense<T>>,
    most_sizes: Vec<usize>,
}

#[derive(Clone, Debug)]
struct LevelInputs<T> {
    a: Input<Csr<T>>,
    scales: Input<Array<T>>,
    prolongator: Input<Csr<T>>,
    restrictor: Input<Csr<T>>,
}

impl<T: Real> Hierarchy<T> {
    pub fn inputs(&self, graph: &mut Graph, name: &str) -> HierarchyInputs<T> {
        let level_inputs = |(depth, level): (usize, &Level<T>)| {
            let name = |part| format!("{name}'s {part} on level {depth}");
            LevelInputs {
                a: graph.input(&name("matrix"), level.a.bound()),
                scales: graph.input(&name("scales"), level.scales.bound()),
                prolongator: graph.input(&name("prolongator"), level.prolongator.bound()),
                restrictor: graph.input(&name("restrictor"), level.restrictor.bound()),
            }
        };
        let levels = self.levels.iter().enumerate().map(level_inputs).collect();
        let coarsest_inverse = graph.input(&format!("{name}'s coarsest inverse"), self.coarsest_inverse.bound());
        HierarchyInputs { levels, coarsest_inverse, most_sizes: self.sizes() }
    }

    /// The numbers that the inputs' bounds follow from.
    fn sizes(&self) -> Vec<usize> {
        let matrices = self.levels.iter().flat_map(|level| [&level.a, &level.prolongator]);
        matrices.flat_map(|matrix| [matrix.shape().1 as usize, matrix.len()]).collect()
    }
}

impl<T: Real> HierarchyInputs<T> {
    pub fn bind(&self, run: Run, hierarchy: &Hierarchy<T>) -> Result<Run> {
        let misfit = |levels: String| {
            let remedy = "bind a `refreshed` preconditioner, or compile a new plan";
            Err(Cause::Invalid(format!("{remedy}: this one was compiled for {levels}")).into())
        };
        let [planned, given] = [self.levels.len() + 1, hierarchy.levels.len() + 1];
        if planned != given {
            return misfit(format!("{planned} levels of multigrid, not {given}"));
        }
        if hierarchy.sizes().iter().zip(&self.most_sizes).any(|(size, most)| size > most) {
            return misfit("smaller levels of multigrid".into());
        }
        let run = run.bind(self.coarsest_inverse, &hierarchy.coarsest_inverse);
        Ok(self.levels.iter().zip(&hierarchy.levels).fold(run, |run, (inputs, level)| {
            let run = run.bind(inputs.a, &level.a).bind(inputs.scales, &level.scales);
            run.bind(inputs.prolongator, &level.prolongator).bind(inputs.restrictor, &level.restrictor)
        }))
    }

    pub fn operator(&self) -> Operator<T> {
        let inputs = self.clone();
        Operator::new(move |graph, b| inputs.v_cycle(graph, 0, b))
    }

    /// An approximate x for A·x = b on the level at `depth`. It smooths alike before and after, so it is symmetric if A is.
    fn v_cycle(&self, graph: &mut Graph, depth: usize, b: Vector<T>) -> Result<Vector<T>> {
        let Some(level) = self.levels.get(depth) else { return graph.gemv(self.coarsest_inverse, b) };
        // The first step starts from zeros, so it needs no product.
        let x = graph.eval(number::<T>(WEIGHTS[0]) * level.scales * b)?;
        let x = level.smoothed(graph, b, x, &WEIGHTS[1..])?;

        let residual = b - graph.spmv(level.a, x)?;
        let coarse_residual = graph.spmv(level.restrictor, residual)?;
        let coarse_error = self.v_cycle(graph, depth + 1, coarse_residual)?;
        let x = graph.spmv(level.prolongator, coarse_error).and_then(|error| graph.eval(x + error))?;
        level.smoothed(graph, b, x, &WEIGHTS)
    }
}

impl<T: Real> LevelInputs<T> {
    fn smoothed(&self, graph: &mut Graph, b: Vector<T>, x: Vector<T>, weights: &[f64]) -> Result<Vector<T>> {
        weights.iter().try_fold(x, |x, &weight| {
            let residual = b - graph.spmv(self.a, x)?;
            graph.eval(x + number::<T>(weight) * self.scales * residual)
        })
    }
}
