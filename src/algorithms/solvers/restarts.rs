//! Running a method in cycles, each of which starts from the true residual of the best x so far.

use super::linear_system::{Iterate, LinearSystem};
use super::solution::{Solution, Stop};
use crate::{Expr, Graph, Node, Pass, Real, Result, Scalar};

/// The method has stagnated if a cycle leaves more than this share of the residual. Short cycles can gain little each, and
/// still converge.
const MOST_LEFT: f64 = 0.9999;

/// How a cycle ended.
pub(super) struct Cycle<T> {
    pub end: Iterate<T>,
    pub passes: Node<Scalar<u32>>,
    /// Whether a step could not be taken.
    pub broke_down: Expr<Scalar<bool>>,
    /// Whether the end solves the least-squares problem, within the tolerance.
    pub is_least: Expr<Scalar<bool>>,
    /// The same of the iterate that the cycle started from.
    pub was_least: Expr<Scalar<bool>>,
}

impl<T> Cycle<T> {
    pub fn new(end: Iterate<T>, passes: Node<Scalar<u32>>) -> Self {
        Self { end, passes, broke_down: Expr::new(false), is_least: Expr::new(false), was_least: Expr::new(false) }
    }
}

/// `cycle` gets an iterate and the passes that are left. Even one that breaks down is followed by another, if it has gained.
pub(super) fn in_cycles<T: Real>(
    graph: &mut Graph,
    system: &LinearSystem<T>,
    start: Iterate<T>,
    most_passes: Expr<Scalar<u32>>,
    cycle: impl FnOnce(&mut Graph, Iterate<T>, Expr<Scalar<u32>>) -> Result<Cycle<T>>,
) -> Result<Solution<T>> {
    let is_done = system.accepts(start.size) | most_passes.eq(0);
    let state = ((start.x, start.size), (start.residual, start.residual_norm), 0, Stop::OutOfPasses as u8);
    let cycles = graph.repeat_unless(
        is_done,
        state,
        u32::MAX,
        |body, ((x, size), (residual, residual_norm), passes, earlier)| {
            // Only a cycle whose end is kept is followed by another, so that end's residual belongs to this x.
            let from = Iterate { x, residual, residual_norm, size };
            let Cycle { end, passes: made, broke_down, is_least, was_least } =
                cycle(body, from, &most_passes - passes)?;
            let passes = passes + made;
            // Near the least residual, rounding can make a better x seem a little worse.
            let is_least = is_least & end.size.le(start.size) & end.size.is_finite();
            let is_kept = end.size.lt(size) | &is_least;
            let best = (is_kept.select(end.x, x), is_kept.select(end.size, size));

            let is_spent = passes.ge(&most_passes);
            let stop = is_spent.select(Stop::OutOfPasses as u8, Stop::Stagnated as u8);
            let stop = (broke_down | !end.size.is_finite()).select(Stop::BrokeDown as u8, stop);
            // A least-squares test can also be met where A is merely ill-conditioned. So one more cycle tries to do better.
            let (has_stalled, is_check) = (end.size.ge(MOST_LEFT * size), earlier.eq(Stop::Converged as u8));
            let seems_least = is_kept.select(&is_least & !&is_spent, was_least) | (&has_stalled & &is_check);
            let stop = seems_least.select(Stop::Converged as u8, stop);
            let is_done = system.accepts(end.size) | is_spent | (has_stalled & (is_check | !is_least));
            Ok(Pass::new((best, (end.residual, end.residual_norm), passes, stop)).until(is_done))
        },
    )?;
    let (best, _, passes, stop) = cycles.state;
    system.solution(graph, best, passes, Expr::new(stop))
}
