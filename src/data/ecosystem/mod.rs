//! Conversions to and from other crates' matrices. All copy, and those coming in are checked.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "nalgebra-sparse")]
mod nalgebra;
#[cfg(feature = "sprs")]
mod sprs;

use super::{Element, Triplets};
use crate::error::{Cause, Fault, Result, Rule};

fn narrow_shape((rows, cols): (usize, usize)) -> Result<(u32, u32), Cause> {
    let too_large = || Cause::Invalid(format!("shape {rows}×{cols} has more than {} rows or columns", u32::MAX));
    u32::try_from(rows).ok().zip(u32::try_from(cols).ok()).ok_or_else(too_large)
}

fn widen(indices: &[u32]) -> Vec<usize> {
    indices.iter().map(|&index| index as usize).collect()
}

fn triplets<T: Element>(
    shape: (usize, usize),
    entries: impl Iterator<Item = (usize, usize, T)>,
) -> Result<Triplets<T>> {
    let shape = narrow_shape(shape)?;
    let narrow = |(at, (row, col, value)): (usize, (usize, usize, T))| match (u32::try_from(row), u32::try_from(col)) {
        (Ok(row), Ok(col)) => Ok((row, col, value)),
        _ if row >= shape.0 as usize => Err(Fault::OutOfRange.with(at, Rule::Row.broken_by(row, shape.0))),
        _ => Err(Fault::OutOfRange.with(at, Rule::Column.broken_by(col, shape.1))),
    };
    let (rows, cols, values) = entries.enumerate().map(narrow).collect::<Result<_, Cause>>()?;
    Triplets::new(shape, rows, cols, values)
}

/// Why another crate cannot refuse a compressed matrix of ours.
#[cfg(any(feature = "sprs", feature = "nalgebra-sparse"))]
const WELL_FORMED: &str = "the lines are sorted, unique and in range";

/// A shape, rows and columns.
#[cfg(any(feature = "sprs", feature = "nalgebra-sparse"))]
type Positions = ((usize, usize), Vec<usize>, Vec<usize>);

/// The entries with `usize` indices, or the first that is out of range. Other crates promise that there is none.
#[cfg(any(feature = "sprs", feature = "nalgebra-sparse"))]
fn in_range<M: super::Entries>(matrix: &super::Host<M>) -> Result<Positions, Cause> {
    let (rows, cols) = matrix.value().spec().shape.matrix();
    match matrix.value().first_outside(0..matrix.value().len()) {
        Some((at, excess)) => Err(Fault::OutOfRange.with(at, excess)),
        None => Ok(((rows as usize, cols as usize), widen(matrix.rows()), widen(matrix.cols()))),
    }
}
