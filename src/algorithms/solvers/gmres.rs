//! Restarted GMRES (Saad and Schultz, 1986), preconditioned on the right.
//!
//! Arnoldi's process gives an orthonormal basis V and a Hessenberg matrix H, with A·M·Vⱼ = Vⱼ₊₁·H. The best correction is
//! M·V·y, for the y that makes ‖e₁ − H·y‖ least. That least residual is 1 / ‖u‖, for the u with uᵀ·H = 0 and u₀ = 1. Each
//! step adds one element to u by a dot product, whereas Givens rotations would have to be applied one after another.

use super::linear_system::{Iterate, LinearSystem};
use super::restarts::{Cycle, Restart, in_cycles};
use super::{IntoOperator, Operator, Solution, SolverSettings, epsilon, nonzero_diagonal, number};
use crate::{Array, Dense, Error, Expr, Graph, IntoExpr, Pass, Real, Result, Scalar};

/// The x for which A·x = b, for any square A, by the generalised minimal residual method.
///
/// A pass is one step: one product with A, one use of the preconditioner, and two reads of the basis so far. It has room for
/// twice [`restart`](SolverSettings::restart) vectors, so the length of `b` must be known before the run. The
/// [`Solution`] gives the true residual, which is no greater than the first guess's.
pub fn gmres<T: Real>(
    graph: &mut Graph,
    a: impl IntoOperator<T>,
    b: impl IntoExpr<Data = Array<T>>,
    settings: SolverSettings<T>,
) -> Result<Solution<T>> {
    let restart = settings.restart;
    if !(1..512).contains(&restart) {
        return Err(Error::Setting("GMRES must restart after 1 to 511 steps"));
    }
    let system = LinearSystem::new(graph, a, b, &settings.tolerance)?;
    let m = settings.preconditioner_for(graph, &system.a, nonzero_diagonal)?;
    let start = system.start(graph, settings.start)?;
    in_cycles(graph, &system, start, settings.most_passes, |body, Restart { from, passes_left, .. }| {
        cycle(body, &system, &m, from, restart, passes_left.minimum(restart))
    })
}

fn cycle<T: Real>(
    graph: &mut Graph,
    system: &LinearSystem<T>,
    m: &Operator<T>,
    from: Iterate<T>,
    restart: u32,
    most_steps: Expr<Scalar<u32>>,
) -> Result<Cycle<T>> {
    let goal = graph.eval(system.goal(from))?;
    let basis = graph.broadcast_rows(system.b.fill(number::<T>(0.0)), restart)?;
    let basis = graph.named("the basis of GMRES, whose vectors' length must be known before the run", basis)?;
    let hessenberg = graph.fill::<Dense<T>>(&[restart + 1, restart], number::<T>(0.0))?;
    let i = graph.fill::<Array<u32>>(&[restart + 1], 0)?.indices();
    let e1 = graph.eval(i.eq(0).select(1.0, 0.0))?;

    let start = (0, from.unit_residual(), basis, hessenberg, (e1, 1.0));
    let steps = graph.repeat(start, most_steps, |body, (j, v, basis, hessenberg, (u, squares))| {
        let basis = body.with_row(basis, j, v)?;
        let so_far = body.first_rows(basis, j + 1)?;
        let z = m.apply(body, v)?;
        let w = system.a.apply(body, z)?;
        // Classical Gram–Schmidt takes all the overlaps in one product. The orthogonality that it loses can only make a
        // cycle gain less, since the next starts from a true residual.
        let overlaps = body.gemv(so_far, w)?;
        let column = body.eval(i.le(j).select(overlaps.at(&i), number::<T>(0.0)))?;
        let (u_dot_column, greatest) = (body.eval(u.dot(column.cast::<f64>()))?, body.eval(column.max_norm())?);
        let w = body.gevm(overlaps, so_far).and_then(|along| body.eval(w - along))?;
        let height = body.eval(w.norm())?;

        let next_u = body.eval(-u_dot_column / height.cast::<f64>())?;
        let squares = body.eval(squares + next_u * next_u)?;
        // Once only rounding is left of w, no further step can gain anything.
        let is_exhausted = height.le(number::<T>(4.0 * epsilon::<T>()) * greatest);
        let is_done = body.eval(!(squares * goal * goal).lt(1.0) | is_exhausted)?;
        let column = hessenberg.rows().eq(j + 1).select(height, column.per_row());
        let hessenberg = hessenberg.cols().eq(j).select(column, hessenberg);
        Ok(Pass::new((j + 1, w / height, basis, hessenberg, (i.eq(j + 1).select(next_u, u), squares))).until(is_done))
    })?;

    let (_, _, basis, hessenberg, _) = steps.state;
    let y = graph.solve_dense(hessenberg, e1.cast::<T>())?;
    let (y, basis) = (graph.truncate(y, steps.passes)?, graph.first_rows(basis, steps.passes)?);
    let combination = graph.gevm(y, basis)?;
    let correction = m.apply(graph, combination)?;
    Ok(Cycle::new(from, system.corrected(graph, from, correction)?, steps.passes))
}
