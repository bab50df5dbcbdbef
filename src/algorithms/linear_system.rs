//! The true residual of a linear system, by which a solver judges its iterates.

use super::solution::{Solution, Stop};
use crate::{Array, Expr, Graph, IntoExpr, Matrix, Node, Real, Result, Scalar, Source};

/// A·x = b, and how closely to solve it.
pub(super) struct LinearSystem<T: Real, M: Matrix> {
    pub a: Node<M::ByRows<T>>,
    /// Residuals are taken in `f64`, since A·x can round to b in `f32` while the two still differ.
    wide_a: Node<M::ByRows<f64>>,
    b: Node<Array<T>>,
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
    residual: Node<Array<f64>>,
    residual_norm: Node<Scalar<f64>>,
    /// ‖b − A·x‖ / ‖b‖, or ∞ if that or x is not finite. It is never NaN, so any two compare.
    pub size: Node<Scalar<f64>>,
}

impl<T: Real> Iterate<T> {
    /// The residual at a norm of 1, so that a solver's sums of squares neither overflow nor underflow.
    pub fn unit_residual(&self) -> Expr<Array<T>> {
        (self.residual / self.residual_norm).round_to::<T>()
    }
}

impl<T: Real, M: Matrix<Element = T>> LinearSystem<T, M> {
    pub fn new(
        graph: &mut Graph,
        a: impl Source<Data = M>,
        b: impl IntoExpr<Data = Array<T>>,
        tolerance: Expr<Scalar<f64>>,
    ) -> Result<Self> {
        let (a, wide_a) = (graph.by_rows::<T, M>(a)?, graph.by_rows::<f64, M>(a)?);
        let b = graph.eval(b)?;
        let greatest = b.max_norm().cast::<f64>();
        let unit = graph.eval(greatest.eq(0.0).select(1.0, &greatest))?;
        let scaled = b.cast::<f64>() / unit;
        let b_norm = graph.eval(scaled.dot(&scaled).sqrt().maximum(1.0))?;
        Ok(Self { a, wide_a, b, unit, b_norm, tolerance })
    }

    /// The first guess. It is zeros if none is given, or if b is zero, which they solve exactly.
    pub fn start(&self, graph: &mut Graph, guess: Option<Expr<Array<T>>>) -> Result<Iterate<T>> {
        let zero = Expr::new(0.0).cast::<T>();
        if let Some(guess) = guess {
            return self.iterate(graph, self.b.max_norm().eq(&zero).select(&zero, guess));
        }
        // No product may ever be made, so this checks that b fits A.
        let x = graph.eval(self.a.each_row().eq(self.a.each_col()).select(&zero, self.b))?;
        let x = graph.named("A, which must be square and as large as b", x)?;
        // The residual is b itself, which is at most 1 in its unit, so a plain sum of squares gives its norm.
        let residual = graph.eval(self.b.cast::<f64>() / self.unit)?;
        let residual_norm = graph.eval(residual.dot(residual).sqrt())?;
        let size = graph.eval(residual_norm.lt(f64::INFINITY).select(residual_norm / self.b_norm, f64::INFINITY))?;
        Ok(Iterate { x, residual, residual_norm, size })
    }

    /// Takes the residual of `x`.
    pub fn iterate(&self, graph: &mut Graph, x: impl IntoExpr<Data = Array<T>>) -> Result<Iterate<T>> {
        let x = graph.eval(x)?;
        let wide_x = graph.cast::<f64, _>(x)?;
        let product = graph.spmv(self.wide_a, wide_x)?;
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

    /// The factor by which the residual of `from` must still fall.
    pub fn reduction_needed(&self, from: Iterate<T>) -> Expr<Scalar<f64>> {
        &self.tolerance / from.size
    }

    /// Whether a residual of this size has converged.
    pub fn accepts(&self, size: Node<Scalar<f64>>) -> Expr<Scalar<bool>> {
        size.eq(0.0) | (size.le(&self.tolerance) & size.lt(f64::INFINITY))
    }

    /// The result for an x with a residual of this size. `failure` is the [`Stop`] to give if it has not converged.
    pub fn solution(
        &self,
        graph: &mut Graph,
        (x, size): (Node<Array<T>>, Node<Scalar<f64>>),
        passes: Node<Scalar<u32>>,
        failure: Expr<Scalar<u8>>,
    ) -> Result<Solution<T>> {
        let converged = graph.eval(self.accepts(size))?;
        let stop = graph.eval(converged.select(Stop::Converged as u8, failure))?;
        Ok(Solution { state: x, passes, converged, residual: size, stop })
    }
}
