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
/// The most elements of a small product, and how many chunks' sums of one are held at a time.
const MOST_SMALL: usize = 4096;
const CHUNKS_AT_ONCE: usize = 128;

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

    /// The terms of one chunk, of `N` neighbouring lines. Those past the end have other elements, whose sums are not used.
    fn panel<const N: usize>(&self, first: usize, chunk: usize) -> Vec<[T; N]> {
        let (line_stride, term_stride) = if self.are_rows { (self.terms, 1) } else { (1, self.count) };
        let (elements, terms) = (&self.elements[chunk * CHUNK * term_stride..], CHUNK.min(self.terms - chunk * CHUNK));
        let starts: [usize; N] = array::from_fn(|line| (first + line).min(self.count - 1) * line_stride);
        let mut panel = Vec::with_capacity(terms);
        if !self.are_rows {
            let side_by_side = elements[first..].windows(N).step_by(term_stride);
            panel.extend(side_by_side.take(terms).map(|term| <[T; N]>::try_from(term).expect("it is a window")));
        }
        panel.extend((panel.len()..terms).map(|term| starts.map(|start| elements[start + term * term_stride])));
        panel
    }
}

pub(super) fn multiply<T: Real>(
    [a, b]: [&Value; 2],
    transposed: [bool; 2],
    mul_add: impl Fn(T, T, T) -> T + Copy + Sync,
) -> Vec<T> {
    let (rows, cols) = (Lines::<T>::of(a, !transposed[0]), Lines::<T>::of(b, transposed[1]));
    let zeros = || vec![T::narrow(0.0); rows.count * cols.count];
    let mut product = zeros();
    let chunks = if product.is_empty() { 0 } else { rows.terms.div_ceil(CHUNK) };
    if chunks <= 1 || product.len() > MOST_SMALL {
        (0..chunks).for_each(|chunk| add_chunk([&rows, &cols], chunk, &mut product, mul_add));
        return product;
    }
    // A small product has too few bands to share among threads, so they share its chunks.
    for first in (0..chunks).step_by(CHUNKS_AT_ONCE) {
        let sums = (first..chunks.min(first + CHUNKS_AT_ONCE)).into_par_iter().in_grains(1).map(|chunk| {
            let mut sums = zeros();
            add_chunk([&rows, &cols], chunk, &mut sums, mul_add);
            sums
        });
        sums.collect::<Vec<_>>().into_iter().for_each(|sums| add(&mut product, sums));
    }
    product
}

fn add_chunk<T: Real>(
    [rows, cols]: [&Lines<'_, T>; 2],
    chunk: usize,
    product: &mut [T],
    mul_add: impl Fn(T, T, T) -> T + Copy + Sync,
) {
    let right_panels = Vec::from_iter((0..cols.count).step_by(WIDTH).map(|first| cols.panel::<WIDTH>(first, chunk)));
    let grain = GRAIN.div_ceil(cols.count * right_panels[0].len());
    product.par_chunks_mut(HEIGHT * cols.count).enumerate().in_grains(grain).for_each(|(band, out)| {
        let left = rows.panel::<HEIGHT>(band * HEIGHT, chunk);
        for (first_col, right) in (0..).step_by(WIDTH).zip(&right_panels) {
            for (row, sums) in out.chunks_mut(cols.count).zip(block(&left, right, mul_add)) {
                add(&mut row[first_col..], sums);
            }
        }
    });
}

fn add<T: Real>(totals: &mut [T], sums: impl IntoIterator<Item = T>) {
    totals.iter_mut().zip(sums).for_each(|(total, sum)| *total = total.plus(sum));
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
