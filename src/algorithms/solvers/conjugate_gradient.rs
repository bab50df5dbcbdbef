//! Solving a symmetric positive definite system.
//!
//! The method updates its own estimate of the residual, which rounding makes drift from the true one, and neither falls
//! on every pass. So a first attempt takes the true residual only at its end, which is enough for most systems. If that
//! fails, a second one repeats it, takes the true residual after every pass, and keeps the best iterate. The tolerance
//! decides only where the second attempt stops, so a finer one cannot make its result worse.

use super::linear_system::{Iterate, LinearSystem};
use super::{IntoOperator, Operator, Solution, SolverSettings, Stop, Vector, nonzero_diagonal, number};
use crate::{Array, Expr, Graph, IntoExpr, Node, Pass, Real, Repeated, Result, Scalar};

/// Once the true residual is this many times the estimate, it is mostly drift, which only a restart removes.
const MOST_DRIFT: f64 = 8.0;
/// The method has stagnated if a restart leaves more than this share of the residual.
const MOST_LEFT: f64 = 0.9;

/// The x for which A·x = b, where A and any preconditioner are symmetric and positive definite.
///
/// Whatever A is, the [`Solution`] gives the true residual of its x, which is no greater than that of the first guess,
/// and says why the method stopped. To fail the run unless it has converged, take
/// [`Solution::or_fail`].
///
/// A pass makes one product with A. A solve that misses the tolerance at its first attempt is repeated with two products
/// a pass, to find the best iterate. `passes` and `most_passes` count the passes of one attempt.
#[doc(alias("cg", "pcg"))]
pub fn conjugate_gradient<T: Real>(
    graph: &mut Graph,
    a: impl IntoOperator<T>,
    b: impl IntoExpr<Data = Array<T>>,
    settings: SolverSettings<T>,
) -> Result<Solution<T>> {
    let system = LinearSystem::new(graph, a, b, &settings.tolerance)?;
    let preconditioner = settings.preconditioner_for(graph, &system.a, nonzero_diagonal)?;
    let start = system.start(graph, settings.start)?;
    let (method, most_passes) = (Method { system, preconditioner }, settings.most_passes);

    let first = method.descend(graph, start, &most_passes)?;
    let (last, is_final) = first.state;
    let x = is_final.select(last.x, start.x);
    let size = is_final.select(last.size, start.size);
    let passes = is_final.select(first.passes, 0);
    let second =
        graph.repeat_unless(is_final, ((x, size), passes, false), u32::MAX, |body, ((x, size), passes, _)| {
            let from = method.system.iterate(body, x)?;
            let descent = method.descend_keeping_best(body, from, size, &most_passes - passes)?;
            let (best @ (_, best_size), broke_down) = descent.state;
            let passes = passes + descent.passes;
            let is_done = method.system.accepts(best_size) | passes.ge(&most_passes) | best_size.ge(MOST_LEFT * size);
            Ok(Pass::new((best, passes, broke_down)).until(is_done))
        })?;

    let (best, passes, broke_down) = second.state;
    let failure = passes.ge(most_passes).select(Stop::OutOfPasses as u8, Stop::Stagnated as u8);
    method.system.solution(graph, best, passes, broke_down.select(Stop::BrokeDown as u8, failure))
}

type Flag = Node<Scalar<bool>>;
/// An x and the size of its true residual.
type Best<T> = (Vector<T>, Node<Scalar<f64>>);
/// What a pass hands to the next: the correction to x so far, the estimated residual, the direction of the next step, and
/// the residual's product with its preconditioned self.
type Recurrence<T> = (Vector<T>, Vector<T>, Vector<T>, Node<Scalar<T>>);

struct Step<T> {
    next: Recurrence<T>,
    /// The estimated residual's sum of squares, which starts at 1.
    squares: Node<Scalar<f64>>,
    /// False if the matrix has proved not to be positive definite, or a number was NaN. No step is then taken. An
    /// infinite step shows in the true residual.
    is_sound: Flag,
}

struct Method<T: Real> {
    system: LinearSystem<T>,
    preconditioner: Operator<T>,
}

impl<T: Real> Method<T> {
    fn begin(&self, graph: &mut Graph, from: Iterate<T>) -> Result<Recurrence<T>> {
        let r = graph.eval(from.unit_residual())?;
        let direction = self.preconditioner.apply(graph, r)?;
        Ok((graph.eval(r.fill(number::<T>(0.0)))?, r, direction, graph.eval(r.dot(direction))?))
    }

    fn step(&self, graph: &mut Graph, (correction, r, direction, alignment): Recurrence<T>) -> Result<Step<T>> {
        let zero = number::<T>(0.0);
        let product = self.system.a.apply(graph, direction)?;
        let length = graph.eval(alignment / direction.dot(product))?;
        let is_sound = graph.eval(length.gt(&zero))?;
        let length = graph.eval(is_sound.select(length, zero))?;
        let r = graph.eval(r - length * product)?;
        let z = self.preconditioner.apply(graph, r)?;
        let next_alignment = graph.eval(r.dot(z))?;
        let squares = graph.eval(r.dot(r).cast::<f64>())?;
        let next_direction = graph.eval(z + next_alignment / alignment * direction)?;
        // Moving the correction last lets one kernel read the old direction for both.
        let correction = graph.eval(correction + length * direction)?;
        Ok(Step { next: (correction, r, next_direction, next_alignment), squares, is_sound })
    }

    /// The first attempt, which goes by the estimated residual. It gives its last iterate, and whether that is final:
    /// it has converged, or the passes ran out and no earlier one was better.
    fn descend(
        &self,
        graph: &mut Graph,
        from: Iterate<T>,
        most_passes: &Expr<Scalar<u32>>,
    ) -> Result<Repeated<(Iterate<T>, Flag)>> {
        let goal = self.system.goal(from);
        let squared_goal = graph.eval(&goal * &goal)?;
        let start = (self.begin(graph, from)?, 1.0, 1.0);
        let is_solved = self.system.accepts(from.size);
        let descent = graph.repeat_unless(is_solved, start, most_passes, |body, (recurrence, least, _)| {
            let Step { next, squares, is_sound } = self.step(body, recurrence)?;
            Ok(Pass::new((next, least.minimum(squares), least)).until(is_sound.select(squares, 0.0).le(squared_goal)))
        })?;

        let ((correction, ..), _, least_before_last) = descent.state;
        let last = self.system.corrected(graph, from, correction)?;
        let is_best = last.size.lt(from.size * least_before_last.sqrt());
        let is_final = graph.eval(self.system.accepts(last.size) | (!descent.converged & is_best))?;
        Ok(descent.with_state((last, is_final)))
    }

    /// Goes by the true residual, until that has converged or the estimate has drifted from it. It gives the best
    /// iterate, which is `from` unless one has a residual below `size`, and whether the method broke down.
    fn descend_keeping_best(
        &self,
        graph: &mut Graph,
        from: Iterate<T>,
        size: Node<Scalar<f64>>,
        most_passes: Expr<Scalar<u32>>,
    ) -> Result<Repeated<(Best<T>, Flag)>> {
        let start = (self.begin(graph, from)?, (from.x, size), false);
        let descent = graph.repeat(start, most_passes, |body, (recurrence, (best_x, best_size), _)| {
            let Step { next, squares, is_sound } = self.step(body, recurrence)?;
            let Iterate { x, size, .. } = self.system.corrected(body, from, next.0)?;
            let best = (size.lt(best_size).select(x, best_x), size.minimum(best_size));
            let broke_down = !is_sound | size.eq(f64::INFINITY);
            let has_drifted = size.gt(MOST_DRIFT * from.size * squares.sqrt());
            Ok(Pass::new((next, best, &broke_down)).until(self.system.accepts(size) | has_drifted | &broke_down))
        })?;
        let (_, best, broke_down) = descent.state;
        Ok(descent.with_state((best, broke_down)))
    }
}
