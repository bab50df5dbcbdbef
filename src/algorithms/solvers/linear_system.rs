//! The true residual of a linear system, by which a solver judges its iterates.

use super::solution::{Solution, Stop};
use super::{IntoOperator, Operator, epsilon, number};
use crate::{Array, Expr, Graph, IntoExpr, Node, Real, Result, Scalar};

/// A·x = b, and how closely to solve it.
pub(super) struct LinearSystem<T: Real> {
    pub a: Operator<T>,
    pub b: Node<Array<T>>,
    /// The greatest magnitude in b, or 1 if b is zero. Norms are taken in this unit, since ‖b‖ itself can overflow.
    unit: Node<Scalar<f64>>,
    /// ‖b‖ in that unit, or 1 if b is zero.
    b_norm: Node<Scalar<f64>>,
    tolerance: Expr<Scalar<f64>>,
}

/// An x with its true residual.
#[derive(Clone, Copy)]
pub(super) struct Iterate<T> {
    pub x: Node<Array<T>>,
    /// b − A·x, in the system's unit.
    pub residual: Node<Array<f64>>,
    pub residual_norm: Node<Scalar<f64>>,
    /// ‖b − A·x‖ / ‖b‖, or ∞ if that or x is not finite. It is never NaN, so any two compare.
    pub size: Node<Scalar<f64>>,
}

impl<T: Real> Iterate<T> {
    /// The residual at a norm of 1, so that a solver's sums of squares neither overflow nor underflow.
    pub fn unit_residual(&self) -> Expr<Array<T>> {
        (self.residual / self.residual_norm).round_to::<T>()
    }
}

impl<T: Real> LinearSystem<T> {
    pub fn new(
        graph: &mut Graph,
        a: impl IntoOperator<T>,
        b: impl IntoExpr<Data = Array<T>>,
        tolerance: &Expr<Scalar<f64>>,
    ) -> Result<Self> {
        let a = a.into_operator(graph)?;
        let b = graph.eval(b)?;
        let greatest = b.max_norm().cast::<f64>();
        let unit = graph.eval(greatest.eq(0.0).select(1.0, &greatest))?;
        let scaled = b.cast::<f64>() / unit;
        let b_norm = graph.eval(scaled.dot(&scaled).sqrt().maximum(1.0))?;
        Ok(Self { a, b, unit, b_norm, tolerance: tolerance.clone() })
    }

    /// The first guess for a square system. It is zeros if none is given, or if b is zero, which they solve exactly.
    pub fn start(&self, graph: &mut Graph, guess: Option<Expr<Array<T>>>) -> Result<Iterate<T>> {
        let zero = number::<T>(0.0);
        // No product may ever be made, so this checks that b fits A.
        let zeros = self.a.matrix.as_ref().map_or(self.b.fill(&zero), |a| a.square_rows.select(&zero, self.b));
        let zeros =
            graph.eval(zeros).and_then(|zeros| graph.named("A, which must be square and as large as b", zeros))?;
        self.start_or(graph, guess, zeros)
    }

    /// The same for any system, whose x is as long as `zeros`.
    pub fn start_or(
        &self,
        graph: &mut Graph,
        guess: Option<Expr<Array<T>>>,
        zeros: Node<Array<T>>,
    ) -> Result<Iterate<T>> {
        if let Some(guess) = guess {
            let zero = number::<T>(0.0);
            return self.iterate(graph, self.b.max_norm().eq(&zero).select(&zero, guess));
        }
        // The residual is b itself, which is at most 1 in its unit, so a plain sum of squares gives its norm.
        let residual = graph.eval(self.b.cast::<f64>() / self.unit)?;
        let residual_norm = graph.eval(residual.dot(residual).sqrt())?;
        let size = graph.eval(residual_norm.lt(f64::INFINITY).select(residual_norm / self.b_norm, f64::INFINITY))?;
        Ok(Iterate { x: zeros, residual, residual_norm, size })
    }

    /// Takes the residual of `x`.
    pub fn iterate(&self, graph: &mut Graph, x: impl IntoExpr<Data = Array<T>>) -> Result<Iterate<T>> {
        let x = graph.eval(x)?;
        let product = match &self.a.matrix {
            Some(a) => graph.cast::<f64, _>(x).and_then(|x| (a.wide_product)(graph, x))?,
            None => self.a.apply(graph, x).and_then(|product| graph.cast::<f64, _>(product))?,
        };
        let residual = graph.eval((self.b.cast::<f64>() - product) / self.unit)?;
        let residual_norm = graph.eval(residual.norm())?;
        let size = residual_norm / self.b_norm;
        // An empty column of A hides its element of x from the residual.
        let is_finite = size.lt(f64::INFINITY) & x.max_norm().cast::<f64>().lt(f64::INFINITY);
        Ok(Iterate { x, residual, residual_norm, size: graph.eval(is_finite.select(size, f64::INFINITY))? })
    }

    /// `from`, moved by a correction that was solved for its [unit residual](Iterate::unit_residual).
    pub fn corrected(&self, graph: &mut Graph, from: Iterate<T>, correction: Node<Array<T>>) -> Result<Iterate<T>> {
        let correction = correction.cast::<f64>() * from.residual_norm * self.unit;
        self.iterate(graph, (from.x.cast::<f64>() + correction).round_to::<T>())
    }

    /// What a method's estimate of the residual must fall to, from 1 at `from`. An estimate would go on falling below the
    /// type's precision, but the true residual does not follow it there.
    pub fn goal(&self, from: Iterate<T>) -> Expr<Scalar<f64>> {
        (&self.tolerance / from.size).maximum(epsilon::<T>())
    }

    /// Whether a residual of this size has converged.
    pub fn accepts(&self, size: Node<Scalar<f64>>) -> Expr<Scalar<bool>> {
        size.eq(0.0) | (size.le(&self.tolerance) & size.lt(f64::INFINITY))
    }

    /// The result for an x with a residual of this size. `otherwise` is the [`Stop`] if that is beyond the tolerance.
    pub fn solution(
        &self,
        graph: &mut Graph,
        (x, size): (Node<Array<T>>, Node<Scalar<f64>>),
        passes: Node<Scalar<u32>>,
        otherwise: Expr<Scalar<u8>>,
    ) -> Result<Solution<T>> {
        let stop = graph.eval(self.accepts(size).select(Stop::Converged as u8, otherwise))?;
        let converged = graph.eval(stop.eq(Stop::Converged as u8))?;
        Ok(Solution { state: x, passes, converged, residual: size, stop })
    }
}
