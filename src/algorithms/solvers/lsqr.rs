//! LSQR (Paige and Saunders, 1982). With a preconditioner M it solves for y in A·M·y, and x is M·y.

use super::linear_system::LinearSystem;
use super::restarts::{Cycle, Restart, in_cycles};
use super::{IntoOperator, Operator, Solution, SolverSettings, Vector, epsilon, number};
use crate::{Array, Csr, Error, Expr, Graph, IntoExpr, Node, Pass, Real, Result, Scalar};

type Number = Node<Scalar<f64>>;

/// An x that makes ‖b − A·x‖ least, for an A of any shape and rank. From zeros, and with no preconditioner, it is the
/// shortest such x.
///
/// It has converged once the residual r is within the tolerance. It has also converged if ‖Aᵀ·r‖ is at most the tolerance
/// times ‖A‖·‖r‖, for its own estimate of the Frobenius norm of A, and starting afresh from there takes less than 0.01% off
/// r. Both tests are made on the true r. With a preconditioner M, the second has A·M in place of A.
///
/// A pass makes one product with A and one with Aᵀ, so a closure needs [its transpose](Operator::with_transpose), and so
/// does a preconditioner.
#[doc(alias("least_squares", "lstsq"))]
pub fn lsqr<T: Real>(
    graph: &mut Graph,
    a: impl IntoOperator<T>,
    b: impl IntoExpr<Data = Array<T>>,
    settings: SolverSettings<T>,
) -> Result<Solution<T>> {
    const NO_TRANSPOSE: Error = Error::Setting(
        "LSQR needs the transposes of its operator and its preconditioner; use `jacobi` in place of a kept one",
    );
    let b = graph.eval(b)?;
    let system = LinearSystem::new(graph, a, b, &settings.tolerance)?;
    let m = settings.preconditioner_for(graph, &system.a, nonzero_column_norms)?;
    let a_transpose = system.a.transpose(graph)?.ok_or(NO_TRANSPOSE)?;
    let m_transpose = m.transpose(graph)?.ok_or(NO_TRANSPOSE)?;

    let zeros = a_transpose.apply(graph, b).and_then(|x| graph.eval(x.fill(number::<T>(0.0))))?;
    let start = system.start_or(graph, settings.start, zeros)?;
    let method =
        Method { system: &system, tolerance: settings.tolerance, first_size: start.size, m, a_transpose, m_transpose };
    in_cycles(graph, &system, start, settings.most_passes, |body, restart| method.cycle(body, restart))
}

fn nonzero_column_norms<T: Real>(graph: &mut Graph, a: Node<Csr<T>>) -> Result<Vector<T>> {
    let columns = graph.transpose_to_csr(a)?;
    // With each column's greatest magnitude as its unit, the sum of its squares neither overflows nor underflows.
    let magnitudes = graph.with_values(columns, columns.values().abs())?;
    let units = graph.row_maxima(magnitudes)?;
    let scaled = (magnitudes.values() / units.at(columns.rows())).cast::<f64>();
    let squares = graph.with_values(columns, &scaled * &scaled)?;
    let norms = (graph.row_sums(squares)?.sqrt() * units.cast::<f64>()).round_to::<T>();
    graph.eval((norms.gt(number::<T>(0.0)) & norms.is_finite()).select(&norms, number::<T>(1.0)))
}

/// A vector over its norm, and that norm. Zeros stay as they are.
fn normalised<T: Real>(graph: &mut Graph, vector: impl IntoExpr<Data = Array<T>>) -> Result<(Vector<T>, Number)> {
    let vector = graph.eval(vector)?;
    let norm = graph.eval(vector.norm())?;
    Ok((graph.eval(norm.eq(number::<T>(0.0)).select(vector, vector / norm))?, graph.eval(norm.cast::<f64>())?))
}

/// √(a² + b²), without forming either square.
fn hypot(graph: &mut Graph, a: Number, b: Number) -> Result<Number> {
    let (greater, lesser) = (a.abs().maximum(b.abs()), a.abs().minimum(b.abs()));
    let ratio = greater.eq(0.0).select(0.0, lesser / &greater);
    graph.eval(greater * (1.0 + &ratio * &ratio).sqrt())
}

struct Method<'a, T: Real> {
    system: &'a LinearSystem<T>,
    tolerance: Expr<Scalar<f64>>,
    /// The size of the first guess's residual.
    first_size: Number,
    m: Operator<T>,
    a_transpose: Operator<T>,
    m_transpose: Operator<T>,
}

impl<T: Real> Method<'_, T> {
    fn product(&self, graph: &mut Graph, v: Vector<T>) -> Result<Vector<T>> {
        self.m.apply(graph, v).and_then(|v| self.system.a.apply(graph, v))
    }

    fn transposed_product(&self, graph: &mut Graph, u: impl IntoExpr<Data = Array<T>>) -> Result<Vector<T>> {
        self.a_transpose.apply(graph, u).and_then(|v| self.m_transpose.apply(graph, v))
    }

    fn cycle(&self, graph: &mut Graph, Restart { from, passes_left, had_converged }: Restart<T>) -> Result<Cycle<T>> {
        let goal = graph.eval(self.system.goal(from))?;
        let u = graph.eval(from.unit_residual())?;
        let (v, alpha) = self.transposed_product(graph, u).and_then(|v| normalised(graph, v))?;
        let start = ((u, v, alpha, 0.0), (alpha, 1.0), (v, v.fill(number::<T>(0.0))));
        let descent = graph.repeat_unless(alpha.eq(0.0), start, &passes_left, |body, state| {
            let ((u, v, alpha, a_norm), (rho_bar, phi_bar), (w, y)) = state;
            // One step of the Golub–Kahan bidiagonalisation.
            let (u, beta) = self.product(body, v).and_then(|av| normalised(body, av - alpha.round_to::<T>() * u))?;
            let a_norm = hypot(body, alpha, beta).and_then(|column| hypot(body, a_norm, column))?;
            let (v, alpha) =
                self.transposed_product(body, u).and_then(|au| normalised(body, au - beta.round_to::<T>() * v))?;

            // The rotation that eliminates beta.
            let rho = hypot(body, rho_bar, beta)?;
            let (cos, sin) = (rho_bar / rho, beta / rho);
            let (theta, rho_bar) = (&sin * alpha, -&cos * alpha);
            let (phi, phi_bar) = (cos * phi_bar, sin * phi_bar);
            let y = y + (phi / rho).round_to::<T>() * w;
            let w = v - (theta / rho).round_to::<T>() * w;

            // These two estimate ‖r‖, and ‖Aᵀ·r‖ / ‖r‖.
            let goes_on = phi_bar.gt(goal) & rho_bar.abs().gt(self.tolerance.maximum(epsilon::<T>()) * a_norm);
            Ok(Pass::new(((u, v, alpha, a_norm), (rho_bar, phi_bar), (w, y))).until(!goes_on))
        })?;

        let ((.., a_norm), _, (_, y)) = descent.state;
        let correction = self.m.apply(graph, y)?;
        let end = self.system.corrected(graph, from, correction)?;
        let slope = self.transposed_product(graph, end.unit_residual())?.norm().cast::<f64>();
        let is_flat = |slope: Expr<Scalar<f64>>| slope.le(&self.tolerance * a_norm) & a_norm.is_finite();
        let is_least = is_flat(slope) & end.size.le(self.first_size) & end.size.is_finite();
        let was_least = is_flat(Expr::new(alpha));

        let plain = Cycle::new(from, end, descent.passes);
        // Near the least residual, rounding can make a better x seem a little worse.
        let is_kept = &plain.is_kept | &is_least;
        // The slope can also be flat where A is merely ill-conditioned. So one more cycle must fail to do better.
        let is_confirmed = &plain.has_stalled & &had_converged;
        let has_converged = is_kept.select(&is_least & descent.passes.lt(passes_left), was_least) | is_confirmed;
        let has_stalled = &plain.has_stalled & (had_converged | !is_least);
        Ok(Cycle { is_kept, has_stalled, has_converged, ..plain })
    }
}
