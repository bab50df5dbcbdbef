//! Running a method in cycles, each of which starts from the true residual of the best x so far.

use super::linear_system::{Iterate, LinearSystem};
use super::solution::{Solution, Stop};
use crate::{Expr, Graph, Node, Pass, Real, Result, Scalar};

/// The method has stagnated if a cycle leaves more than this share of the residual. Short cycles can gain little each, and
/// still converge.
const MOST_LEFT: f64 = 0.9999;

type Flag = Expr<Scalar<bool>>;

/// What a cycle starts with.
pub(super) struct Restart<T> {
    pub from: Iterate<T>,
    pub passes_left: Expr<Scalar<u32>>,
    /// The last cycle's [`Cycle::has_converged`].
    pub had_converged: Flag,
}

/// How a cycle ended.
pub(super) struct Cycle<T> {
    pub end: Iterate<T>,
    pub passes: Node<Scalar<u32>>,
    /// Whether the end replaces the x that the cycle started from. If not, the cycle must have stalled.
    pub is_kept: Flag,
    /// Whether another cycle would be in vain.
    pub has_stalled: Flag,
    /// Whether a step could not be taken.
    pub broke_down: Flag,
    /// Whether the best x passes a test of the method's own, whatever its residual.
    pub has_converged: Flag,
}

impl<T> Cycle<T> {
    /// Judged by its residual alone.
    pub fn new(from: Iterate<T>, end: Iterate<T>, passes: Node<Scalar<u32>>) -> Self {
        Self {
            is_kept: end.size.lt(from.size),
            has_stalled: end.size.ge(MOST_LEFT * from.size),
            broke_down: Expr::new(false),
            has_converged: Expr::new(false),
            end,
            passes,
        }
    }
}

/// Even a cycle that breaks down is followed by another, if it has gained.
pub(super) fn in_cycles<T: Real>(
    graph: &mut Graph,
    system: &LinearSystem<T>,
    start: Iterate<T>,
    most_passes: Expr<Scalar<u32>>,
    cycle: impl FnOnce(&mut Graph, Restart<T>) -> Result<Cycle<T>>,
) -> Result<Solution<T>> {
    let is_done = system.accepts(start.size) | most_passes.eq(0);
    let state = ((start.x, start.size), (start.residual, start.residual_norm), 0, Stop::OutOfPasses as u8);
    let cycles = graph.repeat_unless(
        is_done,
        state,
        u32::MAX,
        |body, ((x, size), (residual, residual_norm), passes, stop)| {
            // Only a cycle whose end is kept is followed by another, so that end's residual belongs to this x.
            let from = Iterate { x, residual, residual_norm, size };
            let had_converged = stop.eq(Stop::Converged as u8);
            let Cycle { end, passes: made, is_kept, has_stalled, broke_down, has_converged } =
                cycle(body, Restart { from, passes_left: &most_passes - passes, had_converged })?;
            let best = (is_kept.select(end.x, x), is_kept.select(end.size, size));
            let passes = passes + made;

            let is_spent = passes.ge(&most_passes);
            let stop = is_spent.select(Stop::OutOfPasses as u8, Stop::Stagnated as u8);
            let stop = (broke_down | !end.size.is_finite()).select(Stop::BrokeDown as u8, stop);
            let stop = has_converged.select(Stop::Converged as u8, stop);
            let is_done = system.accepts(end.size) | is_spent | has_stalled;
            Ok(Pass::new((best, (end.residual, end.residual_norm), passes, stop)).until(is_done))
        },
    )?;
    let (best, _, passes, stop) = cycles.state;
    system.solution(graph, best, passes, Expr::new(stop))
}
