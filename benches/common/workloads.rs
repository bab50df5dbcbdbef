//! Seeded generators of the benchmark data. What they return does not depend on the number of threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rand::rngs::SmallRng;
use rand::seq::{SliceRandom, index};
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

/// The values that one task draws from one generator.
const CHUNK: usize = 1 << 16;

/// A matrix as coordinates and values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Triplets<T> {
    pub rows: Vec<u32>,
    pub cols: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Copy + Send + Sync> Triplets<T> {
    /// The CSR offsets of entries that are sorted by row.
    pub fn offsets(&self, order: u32) -> Vec<u32> {
        (0..=order).into_par_iter().map(|row| self.rows.partition_point(|&other| other < row) as u32).collect()
    }

    /// The number of entries in each row, if they are sorted by row.
    pub fn row_lengths(&self, order: u32) -> Vec<u32> {
        self.offsets(order).windows(2).map(|ends| ends[1] - ends[0]).collect()
    }

    /// The entries at `indices`, in that order.
    pub fn select(&self, indices: &[usize]) -> Self {
        Self {
            rows: indices.par_iter().map(|&i| self.rows[i]).collect(),
            cols: indices.par_iter().map(|&i| self.cols[i]).collect(),
            values: indices.par_iter().map(|&i| self.values[i]).collect(),
        }
    }

    fn shuffled(&self, seed: usize) -> Self {
        self.select(&permutation(self.values.len(), seed))
    }
}

/// The numbers below `len`, in random order.
pub fn permutation(len: usize, seed: usize) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..len).collect();
    indices.shuffle(&mut rng(Draw::Order, seed));
    indices
}

/// `count` even sizes at equal steps from `least` to `most`, in random order.
pub fn mixed_sizes(count: usize, least: usize, most: usize) -> Vec<usize> {
    permutation(count, 0).into_iter().map(|step| (least + (most - least) * step / (count - 1)) / 2 * 2).collect()
}

/// Two square matrices of n entries each, without duplicates, that share exactly n / 2 positions.
#[derive(Clone, Debug, PartialEq)]
pub struct Operands {
    /// The number of rows and of columns: max(n / 16, 128).
    pub order: u32,
    pub a: Triplets<f32>,
    pub b: Triplets<f32>,
}

impl Operands {
    /// Sorted operands at uniform positions. `n` must be even.
    pub fn uniform(n: usize) -> Self {
        Self::generate(n, 1)
    }

    /// Sorted operands whose rows are drawn as ⌊u⁶ · order⌋. `n` must be even.
    pub fn skewed(n: usize) -> Self {
        Self::generate(n, 6)
    }

    /// The same entries in random order.
    pub fn shuffled(&self) -> Self {
        let (a, b) = rayon::join(|| self.a.shuffled(0), || self.b.shuffled(1));
        Self { order: self.order, a, b }
    }

    /// A, and `n` entries from all over B, about half of which A shares.
    pub fn with_small_b(self, n: usize) -> Self {
        let stride = self.b.values.len() / n;
        Self { b: self.b.select(&Vec::from_iter((0..n).map(|i| i * stride))), ..self }
    }

    fn generate(n: usize, skew: i32) -> Self {
        assert!(n.is_multiple_of(2), "operands of {n} entries cannot share exactly half of them");
        let order = (n / 16).max(128) as u32;
        let union = positions(&row_lengths(n / 2 * 3, order, skew));
        Self { order, a: operand(&union, Owner::A, Draw::ValuesOfA), b: operand(&union, Owner::B, Draw::ValuesOfB) }
    }
}

/// Spreads `total` entries over the rows. An entry that lands on a full row is drawn again.
fn row_lengths(total: usize, order: u32, skew: i32) -> Vec<usize> {
    let hits: Vec<AtomicU32> = (0..order).map(|_| AtomicU32::new(0)).collect();
    let mut chunks_drawn = 0;
    loop {
        let lengths: Vec<usize> = hits.iter().map(|hits| hits.load(Relaxed).min(order) as usize).collect();
        let missing = total - lengths.iter().sum::<usize>();
        if missing == 0 {
            return lengths;
        }
        let chunks = missing.div_ceil(CHUNK);
        (0..chunks).into_par_iter().for_each(|chunk| {
            let mut rng = rng(Draw::Rows, chunks_drawn + chunk);
            for _ in 0..CHUNK.min(missing - chunk * CHUNK) {
                let row = rng.random::<f64>().powi(skew) * f64::from(order);
                hits[row as usize].fetch_add(1, Relaxed);
            }
        });
        chunks_drawn += chunks;
    }
}

/// Sorted, distinct `[row, column]` pairs of a square matrix with the given row lengths.
fn positions(row_lengths: &[usize]) -> Vec<[u32; 2]> {
    let mut positions = vec![[0; 2]; row_lengths.iter().sum()];
    let mut rest = positions.as_mut_slice();
    let rows: Vec<_> = row_lengths.iter().map(|&len| rest.split_off_mut(..len).expect("the lengths add up")).collect();
    rows.into_par_iter().enumerate().for_each(|(row, slots)| {
        let cols = index::sample(&mut rng(Draw::Columns, row), row_lengths.len(), slots.len());
        for (slot, col) in slots.iter_mut().zip(cols) {
            *slot = [row as u32, col as u32];
        }
        slots.sort_unstable_by_key(|&[_, col]| col);
    });
    positions
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    A,
    B,
    Both,
}

/// One operand's share of `union`. Each chunk is dealt out at random in exact thirds, which makes the totals exact.
fn operand(union: &[[u32; 2]], side: Owner, values: Draw) -> Triplets<f32> {
    let len = union.len() / 3 * 2;
    let (mut rows, mut cols) = (vec![0; len], vec![0; len]);
    let chunks = (union.par_chunks(3 * CHUNK), rows.par_chunks_mut(2 * CHUNK), cols.par_chunks_mut(2 * CHUNK));
    chunks.into_par_iter().enumerate().for_each(|(chunk, (union, rows, cols))| {
        let mut owners = [Owner::A, Owner::B, Owner::Both].repeat(union.len() / 3);
        owners.shuffle(&mut rng(Draw::Owners, chunk));
        let owned = union.iter().zip(owners).filter(|&(_, owner)| owner == side || owner == Owner::Both);
        for (i, (&position, _)) in owned.enumerate() {
            [rows[i], cols[i]] = position;
        }
    });
    Triplets { rows, cols, values: draw(values, len, positive) }
}

/// The seven-point Laplacian of a cube, sorted: 6 on the diagonal and −1 for each neighbour.
#[derive(Clone, Debug)]
pub struct Grid {
    pub order: u32,
    pub matrix: Triplets<f64>,
    /// Small whole numbers, so that a product with them is exact in any order of summation.
    pub x: Vec<f64>,
}

impl Grid {
    /// A cube of `side`³ points.
    pub fn new(side: u32) -> Self {
        let order = side.pow(3);
        let strides = [1, side, side * side];
        let mut matrix = Triplets::default();
        for row in 0..order {
            let before = strides.iter().rev().filter(|&stride| row / stride % side > 0).map(|stride| row - stride);
            let after = strides.iter().filter(|&stride| row / stride % side < side - 1).map(|stride| row + stride);
            for col in before.chain([row]).chain(after) {
                matrix.rows.push(row);
                matrix.cols.push(col);
                matrix.values.push(if col == row { 6.0 } else { -1.0 });
            }
        }
        Self { order, matrix, x: draw(Draw::Vector, order as usize, |rng| f64::from(rng.random_range(1..=16))) }
    }

    /// The same cube with −1.3 before the diagonal and −0.7 after it, as convection gives.
    pub fn in_a_wind(side: u32) -> Self {
        let mut grid = Self::new(side);
        let Triplets { rows, cols, values } = &mut grid.matrix;
        for ((row, col), value) in rows.iter().zip(cols.iter()).zip(values).filter(|((row, col), _)| row != col) {
            *value = if col < row { -1.3 } else { -0.7 };
        }
        grid
    }

    /// The lower triangle, diagonal included.
    pub fn lower(&self) -> Triplets<f64> {
        let Triplets { rows, cols, .. } = &self.matrix;
        self.matrix.select(&(0..rows.len()).filter(|&i| cols[i] <= rows[i]).collect::<Vec<_>>())
    }
}

impl<T> Triplets<T> {
    /// The same entries with whole numbers from 1 to 255, which are equal at (i, j) and (j, i).
    pub fn with_lengths(&self) -> Triplets<f32> {
        let length = |(&row, &col): (&u32, &u32)| {
            let pair = u64::from(row.min(col)) << 32 | u64::from(row.max(col));
            f32::from(SmallRng::seed_from_u64(pair).random_range(1..=255u8))
        };
        let values = self.rows.par_iter().zip(&self.cols).map(length).collect();
        Triplets { rows: self.rows.clone(), cols: self.cols.clone(), values }
    }
}

/// Numbers from 0 to 1.
pub fn uniform_values(len: usize) -> Vec<f32> {
    draw(Draw::Vector, len, |rng| rng.random())
}

/// A sorted square matrix of such numbers, at uniform positions.
pub fn uniform_matrix(order: u32, entries: usize) -> Triplets<f32> {
    let (rows, cols) = positions(&row_lengths(entries, order, 1)).into_par_iter().map(|[row, col]| (row, col)).unzip();
    Triplets { rows, cols, values: uniform_values(entries) }
}

/// Edges of weight 1, with repeats. Each end is drawn as ⌊u³ · order⌋, and the ids are shuffled alike for both seeds, 0 and 1.
pub fn skewed_edges(order: u32, len: usize, seed: usize) -> Vec<(u32, u32, f32)> {
    let ids = permutation(order as usize, 0);
    let end = |rng: &mut SmallRng| ids[(rng.random::<f64>().powi(3) * f64::from(order)) as usize] as u32;
    draw([Draw::Edges, Draw::Indices][seed], len, |rng| (end(rng), end(rng), 1.0))
}

/// A sorted square matrix and a vector, of whole numbers so small that their product is exact in any order.
#[derive(Clone, Debug)]
pub struct System {
    pub order: u32,
    pub matrix: Triplets<f32>,
    pub x: Vec<f32>,
}

impl System {
    /// Graph500's graph of 2^`scale` shuffled vertices with 16 edges each, made symmetric, without loops or repeats.
    pub fn rmat(scale: u32) -> Self {
        let ids = permutation(1 << scale, 0);
        let edges = draw(Draw::Edges, 16 << scale, |rng| {
            let (from, to) = (0..scale).fold((0, 0), |(from, to), _| {
                let percentile = rng.random_range(0..100u32);
                let quadrant = [57, 76, 95].into_iter().filter(|&start| percentile >= start).count();
                (2 * from + quadrant / 2, 2 * to + quadrant % 2)
            });
            (ids[from] as u64, ids[to] as u64)
        });
        let edges = edges.into_par_iter().filter(|(from, to)| from != to);
        Self::of_ones(1 << scale, edges.flat_map_iter(|(from, to)| [from << 32 | to, to << 32 | from]).collect())
    }

    /// A square of `side`² points, each joined to its four neighbours.
    pub fn road(side: u32) -> Self {
        let (side, order) = (u64::from(side), side * side);
        let pairs = (0..u64::from(order)).flat_map(|point| {
            [(point % side > 0).then(|| point - 1), point.checked_sub(side)]
                .into_iter()
                .flatten()
                .map(move |other| (point, other))
        });
        Self::of_ones(order, pairs.flat_map(|(a, b)| [a << 32 | b, b << 32 | a]).collect())
    }

    /// Eight entries for each row, at uniform positions.
    pub fn uniform(order: u32) -> Self {
        let entries = 8 * order as usize;
        let values = draw(Draw::ValuesOfA, entries, small_whole_number);
        Self::new(order, Triplets { values, ..uniform_matrix(order, entries) })
    }

    /// The upper triangle of a symmetric pattern, once its vertices are renumbered in ascending order of degree.
    pub fn upper_by_degree(&self) -> Self {
        let degrees = self.matrix.row_lengths(self.order);
        let mut by_degree = Vec::from_iter(0..self.order as usize);
        by_degree.sort_by_key(|&vertex| degrees[vertex]);
        let mut ranks = vec![0u64; by_degree.len()];
        (0..).zip(by_degree).for_each(|(rank, vertex)| ranks[vertex] = rank);
        let edges = self
            .matrix
            .rows
            .par_iter()
            .zip(&self.matrix.cols)
            .map(|(&from, &to)| (ranks[from as usize], ranks[to as usize]));
        Self::of_ones(self.order, edges.filter(|(from, to)| from < to).map(|(from, to)| from << 32 | to).collect())
    }

    /// A key has the row in its upper half, and the column in its lower.
    fn of_ones(order: u32, mut keys: Vec<u64>) -> Self {
        keys.par_sort_unstable();
        keys.dedup();
        let (rows, cols) = keys.par_iter().map(|&key| ((key >> 32) as u32, key as u32)).unzip();
        Self::new(order, Triplets { rows, cols, values: vec![1.0; keys.len()] })
    }

    /// Twos on the diagonal, and ones in the rest of the last row.
    pub fn arrow(order: u32) -> Self {
        let last = order - 1;
        let positions = (0..last).map(|row| (row, row)).chain((0..order).map(|col| (last, col)));
        let (rows, cols, values) = positions.map(|(row, col)| (row, col, if row == col { 2.0 } else { 1.0 })).collect();
        Self::new(order, Triplets { rows, cols, values })
    }

    fn new(order: u32, matrix: Triplets<f32>) -> Self {
        Self { order, matrix, x: draw(Draw::Vector, order as usize, small_whole_number) }
    }
}

/// A square band in CSR whose rows are equally long, of small whole numbers.
#[derive(Clone, Debug)]
pub struct EqualRows {
    pub order: u32,
    pub offsets: Vec<u32>,
    pub cols: Vec<u32>,
    pub values: Vec<f32>,
}

impl EqualRows {
    /// As many rows of `row_len` as `entries` can fill.
    pub fn new(entries: u32, row_len: u32) -> Self {
        let order = entries / row_len;
        let col = |entry: u32| (entry / row_len).min(order - row_len) + entry % row_len;
        Self {
            order,
            offsets: (0..=order).map(|row| row * row_len).collect(),
            cols: (0..order * row_len).into_par_iter().map(col).collect(),
            values: draw(Draw::ValuesOfA, (order * row_len) as usize, small_whole_number),
        }
    }
}

/// Keys that use all their bits, each paired with its position.
#[derive(Clone, Debug)]
pub struct Pairs<K> {
    pub keys: Vec<K>,
    pub values: Vec<u32>,
}

impl<K: Clone + Default + Send> Pairs<K>
where
    rand::distr::StandardUniform: rand::distr::Distribution<K>,
{
    pub fn random(n: usize) -> Self {
        Self { keys: draw(Draw::Keys, n, |rng| rng.random()), values: (0..n as u32).into_par_iter().collect() }
    }
}

/// Terms from 1 to 15, whose total fits a `u32` up to n = 2.8e8.
pub fn scan_input(n: usize) -> Vec<u32> {
    draw(Draw::Terms, n, |rng| rng.random_range(1..16))
}

/// A vector, and as many uniform indices into it.
#[derive(Clone, Debug)]
pub struct Gather {
    pub source: Vec<f32>,
    pub indices: Vec<i64>,
}

impl Gather {
    pub fn random(n: usize) -> Self {
        let indices = draw(Draw::Indices, n, |rng| rng.random_range(0..n as i64));
        Self { source: draw(Draw::Vector, n, positive), indices }
    }
}

/// Values in [0, 1), each with a uniform index among `slots`.
#[derive(Clone, Debug)]
pub struct Indexed {
    pub slots: u32,
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
}

impl Indexed {
    pub fn random(n: usize, slots: u32) -> Self {
        let indices = draw(Draw::Indices, n, |rng| rng.random_range(0..slots));
        Self { slots, indices, values: draw(Draw::ValuesOfA, n, |rng| rng.random()) }
    }
}

/// Two vectors of values around 1.
pub fn vectors(n: usize) -> [Vec<f32>; 2] {
    [Draw::ValuesOfA, Draw::ValuesOfB].map(|purpose| draw(purpose, n, positive))
}

/// `N` dense matrices of small whole numbers, row-major. There can be two.
pub fn features<const N: usize>(rows: u32, width: u32) -> [Vec<f32>; N] {
    let len = rows as usize * width as usize;
    std::array::from_fn(|index| draw([Draw::Vector, Draw::ValuesOfB][index], len, small_whole_number))
}

/// Rows of weights in (0, 1], row-major, and how many categories to draw from each row.
#[derive(Clone, Debug)]
pub struct Multinomial {
    pub rows: usize,
    pub categories: usize,
    pub draws: usize,
    pub weights: Vec<f32>,
}

impl Multinomial {
    pub fn random(rows: usize, categories: usize, draws: usize) -> Self {
        let weights = draw(Draw::Weights, rows * categories, |rng| 1.0 - rng.random::<f32>());
        Self { rows, categories, draws, weights }
    }
}

/// What a generator is used for. Each use has seeds of its own, so no two arrays are correlated.
#[derive(Clone, Copy)]
enum Draw {
    Rows,
    Columns,
    Owners,
    ValuesOfA,
    ValuesOfB,
    Order,
    Vector,
    Keys,
    Terms,
    Indices,
    Weights,
    Edges,
}

fn rng(purpose: Draw, task: usize) -> SmallRng {
    SmallRng::seed_from_u64((purpose as u64) << 32 | task as u64)
}

fn draw<T: Clone + Default + Send>(purpose: Draw, len: usize, sample: impl Fn(&mut SmallRng) -> T + Sync) -> Vec<T> {
    let mut values = vec![T::default(); len];
    values.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, values)| {
        let mut rng = rng(purpose, chunk);
        values.fill_with(|| sample(&mut rng));
    });
    values
}

/// No sum or product of these is zero, so libraries that drop zeros agree with those that keep them.
fn positive(rng: &mut SmallRng) -> f32 {
    rng.random_range(0.5..1.5)
}

/// A million of these add up exactly.
fn small_whole_number(rng: &mut SmallRng) -> f32 {
    f32::from(rng.random_range(1..=16u8))
}
