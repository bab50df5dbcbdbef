//! The numbers of a level: its smoother's scales, its prolongator, and the next level's matrix.

use super::{Vector, epsilon, number};
use crate::{Csr, Dense, Graph, Node, Real, Result, Semiring};

/// The weight of the Jacobi step that smooths the aggregates. Theory gives 4/3 over the spectral radius, which
/// [`l1_scales`] only bounds by 1.
const DAMPING: f64 = 1.6;
/// The most aggregates that an unknown is interpolated from.
const MOST_SOURCES: u32 = 32;

type Matrix<T> = Node<Csr<T>>;
/// The smoother's scales, the prolongator P, the restrictor Pᵀ, and the coarse matrix Pᵀ·A·P.
type Coarsened<T> = (Vector<T>, Matrix<T>, Matrix<T>, Matrix<T>);

pub(super) fn coarsen<T: Real>(
    graph: &mut Graph,
    (a, strong, aggregates): (Matrix<T>, Vector<bool>, Matrix<T>),
) -> Result<Coarsened<T>> {
    let filtered = filtered(graph, a, strong)?;
    let identity = filtered.rows().eq(filtered.cols()).select(number::<T>(1.0), number::<T>(0.0));
    let weights = number::<T>(DAMPING) * l1_scales(graph, filtered)?;
    let smoother = graph.with_values(filtered, identity - weights.at(filtered.rows()) * filtered.values())?;
    let smoothed = graph.matmul(smoother, aggregates, Semiring::PlusTimes)?;
    let prolongator = with_hubs_unsmoothed(graph, smoothed, aggregates)?;

    let restrictor = graph.transpose_to_csr(prolongator)?;
    let prolonged = graph.matmul(a, prolongator, Semiring::PlusTimes)?;
    let coarse = graph.matmul(restrictor, prolonged, Semiring::PlusTimes)?;
    Ok((l1_scales(graph, a)?, prolongator, restrictor, coarse))
}

/// Gives each long row back its own aggregate alone. It would couple all its aggregates to each other, and one such row
/// could make the next level dense.
fn with_hubs_unsmoothed<T: Real>(graph: &mut Graph, smoothed: Matrix<T>, aggregates: Matrix<T>) -> Result<Matrix<T>> {
    let zero = number::<T>(0.0);
    let is_short = graph.row_lengths(smoothed)?.at(smoothed.rows()).le(MOST_SOURCES);
    let unsmoothed = graph.values_at(aggregates, smoothed.rows(), smoothed.cols(), &zero)?;
    let chosen = graph.with_values(smoothed, is_short.select(smoothed.values(), unsmoothed))?;
    graph.filter(chosen, is_short | unsmoothed.ne(zero))
}

/// The strong entries, with the weak ones added to the diagonal so that each row keeps its sum. Smoothing along weak
/// couplings would only fill the coarse levels.
fn filtered<T: Real>(graph: &mut Graph, a: Matrix<T>, strong: Vector<bool>) -> Result<Matrix<T>> {
    let kept = graph.filter(a, strong)?;
    let dropped = graph.row_sums(a)? - graph.row_sums(kept)?;
    let lumped = kept.rows().eq(kept.cols()).select(dropped.at(kept.rows()), number::<T>(0.0));
    graph.with_values(kept, kept.values() + lumped)
}

/// One over the sum of each row's magnitudes, with the sign of its diagonal. No eigenvalue of the matrix with its rows so
/// scaled exceeds 1, so none has to be estimated.
fn l1_scales<T: Real>(graph: &mut Graph, a: Matrix<T>) -> Result<Vector<T>> {
    let sums = graph.with_values(a, a.values().abs()).and_then(|magnitudes| graph.row_sums(magnitudes))?;
    let (zero, one) = (number::<T>(0.0), number::<T>(1.0));
    let signs = graph.diagonal(a)?.lt(&zero).select(-&one, &one);
    graph.eval(sums.eq(&zero).select(&zero, signs / sums))
}

/// The coarsest matrix's inverse. Its diagonal grows a little first, since a singular problem stays singular on every level.
pub(super) fn invert<T: Real>(graph: &mut Graph, a: Matrix<T>) -> Result<Node<Dense<T>>> {
    // To the precision of `f32`, rows of very different scales would make columns seem dependent, and those are dropped.
    let a = graph.to_dense(a).and_then(|a| graph.eval(a.cast::<f64>()))?;
    let identity = a.rows().eq(a.cols()).select(1f64, 0f64);
    let shifted = a + epsilon::<T>().sqrt() * &identity * a;
    graph.solve_dense(shifted, identity).and_then(|inverse| graph.eval(inverse.round_to::<T>()))
}
