//! The right answers for these rows, computed plainly on the host.

use std::collections::{BTreeMap, VecDeque};

use rayon::prelude::*;

use crate::common::workloads::Triplets;

/// A sorted square matrix, by rows.
pub struct Model<'a, T> {
    order: u32,
    offsets: Vec<u32>,
    matrix: &'a Triplets<T>,
}

impl<'a, T: Copy + Default + Into<f64> + Send + Sync> Model<'a, T> {
    pub fn new(order: u32, matrix: &'a Triplets<T>) -> Self {
        Self { order, offsets: matrix.offsets(order), matrix }
    }

    pub fn row(&self, row: u32) -> impl ExactSizeIterator<Item = (u32, T)> {
        let entries = self.offsets[row as usize] as usize..self.offsets[row as usize + 1] as usize;
        self.matrix.cols[entries.clone()].iter().copied().zip(self.matrix.values[entries].iter().copied())
    }

    /// These rows, with the columns to which `renumber` gives a number.
    pub fn select(&self, rows: &[u32], renumber: impl Fn(u32) -> Option<u32>) -> Triplets<T> {
        let entries = (0..).zip(rows).flat_map(|(place, &row)| self.row(row).map(move |entry| (place, entry)));
        let (rows, cols, values) =
            entries.filter_map(|(row, (col, value))| Some((row, renumber(col)?, value))).collect();
        Triplets { rows, cols, values }
    }

    pub fn spmv(&self, x: &[f64]) -> Vec<f64> {
        let product = |row| self.row(row).map(|(col, value)| value.into() * x[col as usize]).sum::<f64>();
        (0..self.order).into_par_iter().map(product).collect()
    }

    pub fn spmm(&self, x: &[f32], width: usize) -> Vec<f32> {
        let mut product = vec![0.0; x.len()];
        product.par_chunks_mut(width).enumerate().for_each(|(row, sums)| {
            for (col, value) in self.row(row as u32) {
                let terms = &x[col as usize * width..][..width];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += value.into() as f32 * term);
            }
        });
        product
    }

    pub fn sddmm(&self, x: &[f32], y: &[f32], width: usize) -> Vec<f32> {
        let product = |(&row, &col): (&u32, &u32)| {
            let (x, y) = (&x[row as usize * width..][..width], &y[col as usize * width..][..width]);
            x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>()
        };
        self.matrix.rows.par_iter().zip(&self.matrix.cols).map(product).collect()
    }

    /// Whether these CSR arrays are exactly A × A. It holds one row of that at a time, since the whole can take gigabytes.
    pub fn has_square(&self, offsets: &[u32], cols: &[u32], values: &[T]) -> bool {
        let is_right = |row: u32, sums: &mut [(u32, f64)]| {
            let mut len = 0;
            for (middle, left) in self.row(row) {
                for (col, right) in self.row(middle) {
                    let (owner, sum) = &mut sums[col as usize];
                    if *owner != row {
                        (*owner, *sum, len) = (row, 0.0, len + 1);
                    }
                    *sum += left.into() * right.into();
                }
            }
            let entries = offsets[row as usize] as usize..offsets[row as usize + 1] as usize;
            let (cols, values) = (&cols[entries.clone()], &values[entries]);
            cols.len() == len
                && cols.is_sorted_by(|a, b| a < b)
                && cols.iter().zip(values).all(|(&col, &value)| sums[col as usize] == (row, value.into()))
        };
        let shares = rayon::current_num_threads() as u32;
        let share_is_right = |share: u32| {
            let mut sums = vec![(u32::MAX, 0.0); self.order as usize];
            (share..self.order).step_by(shares as usize).all(|row| is_right(row, &mut sums))
        };
        offsets.len() == self.offsets.len()
            && offsets[self.order as usize] as usize == cols.len()
            && (0..shares).into_par_iter().all(share_is_right)
    }

    /// The paths of two edges whose ends an edge joins too.
    pub fn closed_paths(&self) -> u64 {
        let from = |owners: &mut Vec<u32>, row: u32| {
            self.row(row).for_each(|(col, _)| owners[col as usize] = row);
            let ends = self.row(row).flat_map(|(middle, _)| self.row(middle));
            ends.filter(|&(end, _)| owners[end as usize] == row).count() as u64
        };
        (0..self.order).into_par_iter().with_min_len(256).map_init(|| vec![u32::MAX; self.order as usize], from).sum()
    }

    /// The ranks of a symmetric matrix of ones, and the passes that they took.
    pub fn pagerank(&self, damping: f64, tolerance: f64) -> (Vec<f64>, u32) {
        let (order, degrees) = (f64::from(self.order), self.matrix.row_lengths(self.order));
        let (mut ranks, mut passes, mut change) = (vec![1.0 / order; degrees.len()], 0, f64::INFINITY);
        while change >= tolerance {
            let with_degrees = || ranks.iter().zip(&degrees);
            let stranded: f64 = with_degrees().filter(|&(_, &degree)| degree == 0).map(|(rank, _)| rank).sum();
            let shares = Vec::from_iter(with_degrees().map(|(rank, &degree)| rank / f64::from(degree.max(1))));
            let restarting = (1.0 - damping + damping * stranded) / order;
            let next = Vec::from_iter(self.spmv(&shares).into_iter().map(|arriving| damping * arriving + restarting));
            change = next.iter().zip(&ranks).map(|(next, rank)| (next - rank).abs()).sum();
            (ranks, passes) = (next, passes + 1);
        }
        (ranks, passes)
    }

    /// Dijkstra's algorithm. `update` gets the values at an edge's two ends and its own, and gives one for its end.
    pub fn settle(&self, mut values: Vec<u32>, update: impl Fn(u32, u32, T) -> u32) -> Vec<u32> {
        let mut pending = BTreeMap::<u32, Vec<u32>>::new();
        (0..).zip(&values).for_each(|(vertex, &value)| pending.entry(value).or_default().push(vertex));
        while let Some((value, mut vertices)) = pending.pop_first().filter(|&(value, _)| value < u32::MAX) {
            vertices.retain(|&vertex| values[vertex as usize] == value);
            for (end, edge) in vertices.into_iter().flat_map(|vertex| self.row(vertex)) {
                let updated = update(value, values[end as usize], edge);
                if updated < values[end as usize] {
                    values[end as usize] = updated;
                    pending.entry(updated).or_default().push(end);
                }
            }
        }
        values
    }

    /// Each vertex's fewest edges from `source`, or `u32::MAX`.
    pub fn levels(&self, source: u32) -> Vec<u32> {
        let (mut levels, mut queue) = (vec![u32::MAX; self.order as usize], VecDeque::from([source]));
        levels[source as usize] = 0;
        while let Some(vertex) = queue.pop_front() {
            for (next, _) in self.row(vertex) {
                if levels[next as usize] == u32::MAX {
                    levels[next as usize] = levels[vertex as usize] + 1;
                    queue.push_back(next);
                }
            }
        }
        levels
    }
}
