//! Running a method in cycles, and judging each by its true residual.
//!
//! A cycle solves for a correction to the best x so far, from that x's residual at a norm of 1. It goes by its own estimate
//! of what is left, which rounding makes drift from the truth.

use sparsedag::algorithms::Stop;
use sparsedag::{Array, DType, Real, Scalar};

use super::SolverSettings;
use crate::csr::ShardedCsr;
use crate::error::{Error, Result, require_square};
use crate::rank::Rank;
use crate::step::{Steps, dot};
use crate::vector::ShardedVector;
use crate::world::{Collective, World};

/// The method has stagnated if a cycle leaves more than this share of the residual.
const MOST_LEFT: f64 = 0.9999;

/// A solver's answer to A·x = b. Its residual is never greater than that of the first guess. Every rank gets the same
/// passes, residual and reason.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// The x. Unless it has converged, this is the best iterate that the method kept, which may be the first guess.
    pub state: ShardedVector<T>,
    /// How many iterations were made.
    pub passes: u32,
    /// Whether `residual` is within the tolerance.
    pub converged: bool,
    /// ‖b − A·x‖ / ‖b‖, computed in `f64` from the x that is returned. It is 0 where b and A·x are zero, and ∞ in place
    /// of NaN.
    pub residual: f64,
    /// Why the solver stopped.
    pub stop: Stop,
}

/// One cycle of a method, as it goes.
pub(super) struct Cycle<T> {
    /// What the estimate must fall to.
    goal: f64,
    most_passes: u32,
    passes: u32,
    /// The correction whose estimate was least, and that estimate.
    best: (Array<T>, f64),
    broke_down: bool,
}

impl<T: Real> Cycle<T> {
    /// The correction so far, which is zeros at first.
    pub fn best(&self) -> Array<T> {
        self.best.0.clone()
    }

    /// Counts a pass, and says whether it is the last. A pass that could not be made has an estimate that is not finite.
    pub fn ends_with(&mut self, correction: &Array<T>, estimate: f64) -> bool {
        self.passes += 1;
        self.broke_down = !estimate.is_finite();
        if estimate < self.best.1 {
            self.best = (correction.clone(), estimate);
        }
        self.broke_down || estimate <= self.goal || self.passes == self.most_passes
    }
}

/// Makes the passes of one cycle, from this residual.
pub(super) type Method<T> = fn(&Steps<'_, T>, Array<T>, &mut Cycle<T>) -> Result<()>;

impl World {
    pub(super) fn solve<T: Real>(
        &self,
        (name, method): (&str, Method<T>),
        a: &ShardedCsr<T>,
        b: &ShardedVector<T>,
        settings: SolverSettings<T>,
    ) -> Collective<Solution<T>> {
        let (call, a, b) =
            (format!("{name}({}, {}, {})", a.label(), b.label(), settings.label()), a.clone(), b.clone());
        self.collective(call, move |rank| LinearSystem::new(rank, &a, &b, &settings)?.solve(method, &settings))
    }
}

struct LinearSystem<'a, T> {
    rank: &'a Rank<'a>,
    a: &'a ShardedCsr<T>,
    b: Array<f64>,
    /// The greatest magnitude in b. Norms are taken in this unit, since ‖b‖ itself can overflow.
    unit: f64,
    /// ‖b‖ in that unit. Both are 1 if b is zero.
    b_norm: f64,
    is_zero: bool,
}

/// An x with its true residual. Its elements are those of a `T`.
struct Iterate {
    x: Array<f64>,
    /// b − A·x, in the system's unit.
    residual: Array<f64>,
    /// ‖b − A·x‖ / ‖b‖, or ∞ if that or x is not finite.
    size: f64,
}

impl<'a, T: Real> LinearSystem<'a, T> {
    fn new(
        rank: &'a Rank<'a>,
        a: &'a ShardedCsr<T>,
        b: &ShardedVector<T>,
        settings: &SolverSettings<T>,
    ) -> Result<Self> {
        require_square(a.shape())?;
        if settings.preconditioner.as_ref().is_some_and(|m| m.layout != a.0.rows) {
            return Err(Error::bad_input(
                "the preconditioner is for a matrix whose rows are shared out in another way",
            ));
        }
        let b = scaled(rank, &b.part_in(rank, &a.0.rows, "b")?, 1.0)?;
        let greatest = rank.max_norm(&b)?;
        let unit = if greatest > 0.0 && greatest.is_finite() { greatest } else { 1.0 };
        let ([], [squares]) = Steps::new(rank, a, None).run([&b], [unit], |step, [b], [unit]| {
            let b = step.eval(b / unit)?;
            Ok(([], [dot(b, b)]))
        })?;
        Ok(Self { rank, a, b, unit, b_norm: squares.sqrt().max(1.0), is_zero: greatest == 0.0 })
    }

    /// Moves `x` by a correction that is in units of `norm` times the system's, and takes the residual there.
    fn corrected(&self, x: &Array<f64>, correction: &Array<T>, norm: f64) -> Result<Iterate> {
        let vectors = [x, &scaled(self.rank, correction, norm)?, &self.b];
        let ([x, residual], [squares, not_finite]) =
            Steps::new(self.rank, self.a, None).run(vectors, [self.unit], |step, [x, correction, b], [unit]| {
                let (x, product) = step.multiply((x + correction * &unit).round_to::<T>().cast::<f64>())?;
                let residual = step.eval((b - product) / unit)?;
                // An empty column of A hides its element of x from the residual.
                Ok(([x, residual], [dot(residual, residual), (!x.is_finite()).count().cast::<f64>()]))
            })?;
        let is_finite = squares.is_finite() && not_finite == 0.0;
        Ok(Iterate { x, residual, size: if is_finite { squares.sqrt() / self.b_norm } else { f64::INFINITY } })
    }

    fn solve(&self, method: Method<T>, settings: &SolverSettings<T>) -> Result<Solution<T>> {
        let (rank, layout) = (self.rank, &self.a.0.rows);
        let &SolverSettings { tolerance, most_passes, .. } = settings;
        let accepts = |size: f64| size == 0.0 || (size <= tolerance && size.is_finite());
        let epsilon = if T::DTYPE == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let steps = Steps::new(rank, self.a, settings.preconditioner.as_ref());

        let zeros = rank.executor.call(&self.b, |graph, b| graph.eval(b.fill(T::from(0.0))));
        let zeros = rank.locally(zeros)?;
        let guess = settings.start.as_ref().map(|guess| guess.part_in(rank, layout, "the first guess")).transpose()?;
        let guess = guess.filter(|_| !self.is_zero).unwrap_or(zeros.clone());
        let mut best = self.corrected(&scaled(rank, &guess, 1.0)?, &zeros, 0.0)?;

        let (mut passes, mut stop) = (0, Stop::OutOfPasses);
        while !accepts(best.size) && passes < most_passes && stop == Stop::OutOfPasses {
            let (size, norm) = (best.size, best.size * self.b_norm);
            // An estimate would go on falling below the type's precision, but the true residual does not follow it there.
            let goal = (tolerance / size).max(epsilon);
            let mut cycle = Cycle {
                goal,
                most_passes: most_passes - passes,
                passes: 0,
                best: (zeros.clone(), 1.0),
                broke_down: false,
            };
            method(&steps, scaled(rank, &best.residual, norm.recip())?, &mut cycle)?;
            passes += cycle.passes;
            let end = self.corrected(&best.x, &cycle.best.0, norm)?;
            // Even a cycle that breaks down is followed by another, if it has gained.
            let has_gained = end.size < MOST_LEFT * size;
            if (!has_gained || passes >= most_passes) && (cycle.broke_down || !end.size.is_finite()) {
                stop = Stop::BrokeDown;
            } else if !has_gained && passes < most_passes {
                stop = Stop::Stagnated;
            }
            if end.size < size {
                best = end;
            }
        }
        let converged = accepts(best.size);
        Ok(Solution {
            state: ShardedVector::new(rank, scaled(rank, &best.x, 1.0)?, layout),
            passes,
            converged,
            residual: best.size,
            stop: if converged { Stop::Converged } else { stop },
        })
    }
}

/// `part` times `factor`, in another type.
fn scaled<A: Real, B: Real>(rank: &Rank<'_>, part: &Array<A>, factor: f64) -> Result<Array<B>> {
    rank.locally(rank.executor.call((part, &Scalar::new(factor)), |graph, (part, factor)| {
        graph.eval((part.cast::<f64>() * factor).round_to::<B>())
    }))
}
