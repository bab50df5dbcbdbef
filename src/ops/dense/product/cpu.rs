//! The product of two dense matrices on the CPU, a block at a time, with the block's sums in vector registers.

use std::array;

use rayon::prelude::*;

use crate::abi;
use crate::data::{Real, Value};
use crate::ops::support::{GRAIN, InGrains, vectorised};

const CHUNK: usize = abi::GEMM_CHUNK as usize;
/// The rows and the columns of a block. Its sums in `f32` take 12 of AVX2's 16 registers.
const HEIGHT: usize = 6;
const WIDTH: usize = 16;

/// The rows of the left factor, or the columns of the right one, after any transposing.
struct Lines<'a, T> {
    elements: &'a [T],
    count: usize,
    terms: usize,
    are_rows: bool,
}

impl<'a, T: Real> Lines<'a, T> {
    fn of(matrix: &'a Value, are_rows: bool) -> Self {
        let (rows, cols) = (matrix.len(), matrix.spec().row_len());
        let (count, terms) = if are_rows { (rows, cols) } else { (cols, rows) };
        Self { elements: matrix.values().as_slice(), count, terms, are_rows }
    }

    /// Each term of `N` neighbouring lines. Those past the end have other elements, whose sums are not used.
    fn panel<const N: usize>(&self, first: usize) -> Vec<[T; N]> {
        let (line_stride, term_stride) = if self.are_rows { (self.terms, 1) } else { (1, self.count) };
        let starts: [usize; N] = array::from_fn(|line| (first + line).min(self.count - 1) * line_stride);
        let mut panel = Vec::with_capacity(self.terms);
        if !self.are_rows {
            let side_by_side = self.elements.get(first..).unwrap_or_default().windows(N).step_by(term_stride);
            panel.extend(side_by_side.take(self.terms).map(|term| <[T; N]>::try_from(term).expect("it is a window")));
        }
        panel.extend(
            (panel.len()..self.terms).map(|term| starts.map(|start| self.elements[start + term * term_stride])),
        );
        panel
    }
}

pub(super) fn multiply<T: Real>(
    [a, b]: [&Value; 2],
    transposed: [bool; 2],
    mul_add: impl Fn(T, T, T) -> T + Copy + Sync,
) -> Vec<T> {
    let (rows, cols) = (Lines::<T>::of(a, !transposed[0]), Lines::<T>::of(b, transposed[1]));
    let mut product = vec![T::narrow(0.0); rows.count * cols.count];
    if product.is_empty() {
        return product;
    }
    let right_panels = Vec::from_iter((0..cols.count).step_by(WIDTH).map(|first| cols.panel::<WIDTH>(first)));
    let grain = GRAIN.div_ceil(cols.count * rows.terms.max(1));
    product.par_chunks_mut(HEIGHT * cols.count).enumerate().in_grains(grain).for_each(|(band, out)| {
        let left_panel = rows.panel::<HEIGHT>(band * HEIGHT);
        for (first_col, right_panel) in (0..).step_by(WIDTH).zip(&right_panels) {
            for (left, right) in left_panel.chunks(CHUNK).zip(right_panel.chunks(CHUNK)) {
                for (row, sums) in out.chunks_mut(cols.count).zip(block(left, right, mul_add)) {
                    row[first_col..].iter_mut().zip(sums).for_each(|(total, sum)| *total = total.plus(sum));
                }
            }
        }
    });
    product
}

fn block<T: Real>(left: &[[T; HEIGHT]], right: &[[T; WIDTH]], mul_add: impl Fn(T, T, T) -> T) -> [[T; WIDTH]; HEIGHT] {
    vectorised(
        #[inline(always)]
        || {
            let mut sums = [[T::narrow(0.0); WIDTH]; HEIGHT];
            for (left, right) in left.iter().zip(right) {
                for (sums, &a) in sums.iter_mut().zip(left) {
                    for (sum, &b) in sums.iter_mut().zip(right) {
                        *sum = mul_add(a, b, *sum);
                    }
                }
            }
            sums
        },
    )
}
