//! BiCGStab (van der Vorst, 1992), preconditioned on the right.

use super::linear_system::LinearSystem;
use super::restarts::{Cycle, Restart, in_cycles};
use super::{IntoOperator, Operator, Solution, SolverSettings, nonzero_diagonal, number};
use crate::{Array, Graph, IntoExpr, Pass, Real, Result};

/// The x for which A·x = b, for any square A, by the stabilised biconjugate gradient method.
///
/// A pass makes two products with A and applies the preconditioner twice, and its memory does not grow. The residual need
/// not fall from pass to pass, so it keeps the iterate whose estimate was least. After a breakdown it starts afresh from
/// that, if it had gained anything. The [`Solution`] gives the true residual, which is no greater than the first guess's.
pub fn bicgstab<T: Real>(
    graph: &mut Graph,
    a: impl IntoOperator<T>,
    b: impl IntoExpr<Data = Array<T>>,
    settings: SolverSettings<T>,
) -> Result<Solution<T>> {
    let system = LinearSystem::new(graph, a, b, &settings.tolerance)?;
    let m = settings.preconditioner_for(graph, &system.a, nonzero_diagonal)?;
    let start = system.start(graph, settings.start)?;
    in_cycles(graph, &system, start, settings.most_passes, |body, restart| cycle(body, &system, &m, restart))
}

fn cycle<T: Real>(
    graph: &mut Graph,
    system: &LinearSystem<T>,
    m: &Operator<T>,
    Restart { from, passes_left, .. }: Restart<T>,
) -> Result<Cycle<T>> {
    let goal = graph.eval(system.goal(from))?;
    let shadow = graph.eval(from.unit_residual())?;
    let zeros = graph.eval(shadow.fill(number::<T>(0.0)))?;
    let start = ((zeros, shadow, shadow, shadow.dot(shadow)), (zeros, 1.0), 1.0);
    let descent = graph.repeat(start, passes_left, |body, ((x, r, p, rho), (best, least), _)| {
        let p_hat = m.apply(body, p)?;
        let v = system.a.apply(body, p_hat)?;
        let alpha = body.eval(rho / shadow.dot(v))?;
        let s = body.eval(r - alpha * v)?;
        let s_hat = m.apply(body, s)?;
        let t = system.a.apply(body, s_hat)?;
        // Unlike t, this has the scale of s whatever A's is. It is zero if the first half of the step has solved the system.
        let scaled = body.eval(alpha * t)?;
        let squares = scaled.dot(scaled);
        let omega = body.eval(squares.eq(number::<T>(0.0)).select(&squares, alpha * (scaled.dot(s) / &squares)))?;
        let r = body.eval(s - omega * t)?;
        let next_rho = body.eval(shadow.dot(r))?;
        let size = body.eval(r.dot(r).cast::<f64>().sqrt())?;
        let p = body.eval(r + (next_rho / rho) * (alpha / omega) * (p - omega * v))?;
        let x = body.eval(x + alpha * p_hat + omega * s_hat)?;

        // Every breakdown is a division by zero, which shows in the size by the next pass.
        let best = (size.lt(least).select(x, best), size.lt(least).select(size, least));
        Ok(Pass::new(((x, r, p, next_rho), best, size)).until(size.le(goal) | !size.is_finite()))
    })?;
    let (_, (best, _), size) = descent.state;
    let end = system.corrected(graph, from, best)?;
    Ok(Cycle { broke_down: !size.is_finite(), ..Cycle::new(from, end, descent.passes) })
}
