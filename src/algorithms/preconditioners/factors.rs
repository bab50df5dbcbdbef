//! Incomplete factors without fill, applied by two triangular solves.
//!
//! For a symmetric matrix, ILU(0) gives U = D·Lᵀ. That is IC(0) without its square roots, and with both triangles stored by
//! rows, as the solves want them. So the two differ only in what they demand of the pivots.

use super::{Operator, epsilon, number};
use crate::{
    Analysis, Csr, Diagonal, Executor, Graph, Input, Lower, Matrix, Node, Pass, Real, Result, Run, Source, Upper,
    ZeroPivots,
};

const FIRST_SHIFT: f64 = 1e-3;
/// Each doubles the shift. A positive definite matrix is diagonally dominant, once scaled, long before the last.
const MOST_ATTEMPTS: u32 = 44;

/// The [incomplete LU factors](Graph::incomplete_lu) of a square matrix, as a preconditioner that each run makes anew. A
/// missing or zero pivot fails the run, and the error names its row. To keep the factors, use a
/// [`Preconditioner`](super::Preconditioner).
pub fn ilu0<T: Real>(graph: &mut Graph, a: impl Source<Data: Matrix<Element = T>>) -> Result<Operator<T>> {
    let a = graph.to_csr(a)?;
    Factorisation::Lu.with_analyses(graph, a).map(substitutions)
}

/// As [`ilu0`], for a symmetric positive definite matrix: its incomplete Cholesky factors, in the form L·D·Lᵀ.
///
/// Those need not exist. If a pivot is not positive, it factors A + α·diag(A) in its place, for α = 0.001, 0.002, 0.004 and
/// so on, until every pivot is. A diagonal entry that is not positive fails the run, and the error names it.
pub fn ic0<T: Real>(graph: &mut Graph, a: impl Source<Data: Matrix<Element = T>>) -> Result<Operator<T>> {
    let a = graph.to_csr(a)?;
    Factorisation::Cholesky.with_analyses(graph, a).map(substitutions)
}

type FactorNodes<T> = (Node<Csr<T>>, Node<Analysis<Lower>>, Node<Analysis<Upper>>);

/// U⁻¹·L⁻¹.
fn substitutions<T: Real>((factors, lower, upper): FactorNodes<T>) -> Operator<T> {
    Operator::new(move |graph, r| {
        let y = graph.solve_triangular(factors, lower, r, Lower, Diagonal::Unit)?;
        graph.solve_triangular(factors, upper, y, Upper, Diagonal::Stored)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Factorisation {
    Lu,
    Cholesky,
}

impl Factorisation {
    fn with_analyses<T: Real>(self, graph: &mut Graph, a: Node<Csr<T>>) -> Result<FactorNodes<T>> {
        let lower = graph.analyse_triangle(a, Lower)?;
        let upper = graph.analyse_triangle(a, Upper)?;
        Ok((self.of(graph, a, lower)?, lower, upper))
    }

    fn of<T: Real>(self, graph: &mut Graph, a: Node<Csr<T>>, lower: Node<Analysis<Lower>>) -> Result<Node<Csr<T>>> {
        match self {
            Self::Lu => graph.incomplete_lu(a, lower, ZeroPivots::Fail).and_then(|lu| graph.named("ILU(0)", lu)),
            Self::Cholesky => with_positive_pivots(graph, a, lower),
        }
    }
}

/// Shifts the diagonal as Manteuffel does, in "An incomplete factorization technique for positive definite linear systems".
fn with_positive_pivots<T: Real>(
    graph: &mut Graph,
    a: Node<Csr<T>>,
    lower: Node<Analysis<Lower>>,
) -> Result<Node<Csr<T>>> {
    let diagonal = graph.diagonal(a)?;
    let diagonal = graph.eval(diagonal.require(diagonal.gt(number::<T>(0.0))))?;
    let diagonal = graph.named("IC(0)'s diagonal, which must be positive", diagonal)?;

    let attempts = graph.repeat((a.values(), 0f64), MOST_ATTEMPTS, |body, (_, shift)| {
        let growth = a.rows().eq(a.cols()).select(1.0 + shift, 1.0).round_to::<T>();
        let shifted = body.with_values(a, growth * a.values())?;
        let factors = body.incomplete_lu(shifted, lower, ZeroPivots::Keep)?;
        let pivots = body.diagonal(factors)?;
        // A pivot that is all rounding is no better than a negative one.
        let are_positive = (pivots.gt(number::<T>(64.0 * epsilon::<T>()) * diagonal) & pivots.is_finite()).all();
        Ok(Pass::new((factors.values(), (shift * 2.0).maximum(FIRST_SHIFT))).until(are_positive))
    })?;
    let values = graph.eval(attempts.state.0.require(attempts.converged))?;
    let values = graph.named("IC(0)'s pivots, which some shift must make positive and finite", values)?;
    graph.with_values(a, values)
}

#[derive(Clone, Debug)]
pub(super) struct Factors<T> {
    factorisation: Factorisation,
    factors: Csr<T>,
    lower: Analysis<Lower>,
    upper: Analysis<Upper>,
}

impl<T: Real> Factors<T> {
    pub async fn new(executor: &Executor, a: &Csr<T>, factorisation: Factorisation) -> Result<Self> {
        let (factors, lower, upper) = executor
            .call_with(a, factorisation, |graph, a, factorisation| factorisation.with_analyses(graph, a))
            .await?;
        Ok(Self { factorisation, factors, lower, upper })
    }

    pub async fn refreshed(&self, executor: &Executor, a: &Csr<T>) -> Result<Self> {
        let factors = executor.call_with((a, &self.lower), self.factorisation, |graph, (a, lower), factorisation| {
            factorisation.of(graph, a, lower)
        });
        Ok(Self { factors: factors.await?, ..self.clone() })
    }

    pub fn inputs(&self, graph: &mut Graph, name: &str) -> FactorInputs<T> {
        FactorInputs {
            factors: graph.input(&format!("{name}'s factors"), self.factors.bound()),
            lower: graph.input(&format!("{name}'s lower analysis"), self.lower.bound()),
            upper: graph.input(&format!("{name}'s upper analysis"), self.upper.bound()),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct FactorInputs<T> {
    factors: Input<Csr<T>>,
    lower: Input<Analysis<Lower>>,
    upper: Input<Analysis<Upper>>,
}

impl<T: Real> FactorInputs<T> {
    pub fn operator(&self) -> Operator<T> {
        substitutions((self.factors.into(), self.lower.into(), self.upper.into()))
    }

    pub fn bind(&self, run: Run, data: &Factors<T>) -> Run {
        run.bind(self.factors, &data.factors).bind(self.lower, &data.lower).bind(self.upper, &data.upper)
    }
}
