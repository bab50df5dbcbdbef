//! The right answer to each workload, computed plainly on the host.

use std::borrow::Cow;
use std::ops::{AddAssign, Mul};

use rayon::prelude::*;

use super::workloads::{EqualRows, Gather, Operands, Pairs, Triplets};

/// A + B, sorted. The operands may be in any order.
pub fn add(operands: &Operands) -> Triplets<f32> {
    merge(operands, |a, b| Some(a.unwrap_or(0.0) + b.unwrap_or(0.0)))
}

/// The elementwise product of A and B, sorted. The operands may be in any order.
pub fn mul(operands: &Operands) -> Triplets<f32> {
    merge(operands, |a, b| Some(a? * b?))
}

/// Visits each position that either operand holds, and keeps what `combine` makes of the values there.
fn merge(operands: &Operands, combine: impl Fn(Option<f32>, Option<f32>) -> Option<f32>) -> Triplets<f32> {
    let (a, b) = (sorted(&operands.a), sorted(&operands.b));
    let (mut a, mut b) = (entries(&a).peekable(), entries(&b).peekable());
    let mut merged = Triplets::default();
    while let Some(next) = a.peek().into_iter().chain(b.peek()).map(|&(position, _)| position).min() {
        let [a, b] = [&mut a, &mut b].map(|side| side.next_if(|entry| entry.0 == next).map(|entry| entry.1));
        if let Some(value) = combine(a, b) {
            merged.rows.push(next.0);
            merged.cols.push(next.1);
            merged.values.push(value);
        }
    }
    merged
}

fn entries<T: Copy>(matrix: &Triplets<T>) -> impl Iterator<Item = ((u32, u32), T)> {
    matrix.rows.iter().zip(&matrix.cols).zip(&matrix.values).map(|((&row, &col), &value)| ((row, col), value))
}

fn sorted(matrix: &Triplets<f32>) -> Cow<'_, Triplets<f32>> {
    if entries(matrix).is_sorted_by_key(|(position, _)| position) {
        return Cow::Borrowed(matrix);
    }
    let mut indices: Vec<usize> = (0..matrix.values.len()).collect();
    indices.par_sort_unstable_by_key(|&i| (matrix.rows[i], matrix.cols[i]));
    Cow::Owned(matrix.select(&indices))
}

/// The pairs in a stable ascending order of their keys.
pub fn sort<K: Copy + Ord + Send + Sync>(pairs: &Pairs<K>) -> Pairs<K> {
    let mut sorted: Vec<(K, u32)> = pairs.keys.par_iter().copied().zip(pairs.values.par_iter().copied()).collect();
    sorted.par_sort_by_key(|&(key, _)| key);
    let (keys, values) = sorted.into_par_iter().unzip();
    Pairs { keys, values }
}

pub fn exclusive_scan(terms: &[u32]) -> Vec<u32> {
    let mut total = 0;
    let sums = terms.iter().map(|term| {
        total += term;
        total - term
    });
    sums.collect()
}

pub fn gather(Gather { source, indices }: &Gather) -> Vec<f32> {
    indices.par_iter().map(|&index| source[index as usize]).collect()
}

/// The product of a square matrix and `x`.
pub fn spmv<T: Copy + Default + AddAssign + Mul<Output = T>>(matrix: &Triplets<T>, x: &[T]) -> Vec<T> {
    let mut y = vec![T::default(); x.len()];
    for ((row, col), value) in entries(matrix) {
        y[row as usize] += value * x[col as usize];
    }
    y
}

pub fn row_sums(EqualRows { offsets, values, .. }: &EqualRows) -> Vec<f32> {
    offsets.par_windows(2).map(|ends| values[ends[0] as usize..ends[1] as usize].iter().sum()).collect()
}
