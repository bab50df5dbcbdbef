//! Levels, grouping by level, and the triangular solve.

mod factors;

use std::collections::BTreeSet;

use rand::Rng;
use rand::seq::SliceRandom;
use sparsedag::Diagonal::{Stored, Unit};
use sparsedag::Triangle::{Lower, Upper};
use sparsedag::{Array, Bound, Csr, Diagonal, Fault, Graph, Real, Result, Triangle};

use crate::support::model::{Entries, Signs};
use crate::support::{Rig, assert_fault, assert_same, csr, rng};

on_every_backend!(
    a_system_by_hand,
    a_bidiagonal_has_a_level_for_each_row,
    patterns_match_plain_substitution,
    long_rows_among_chains_of_short_ones,
    any_labels_can_be_grouped,
    one_analysis_serves_new_values,
    a_bad_pivot_names_its_row,
    a_wrong_analysis_is_refused,
    every_nan_passes_through,
    large_chain,
);
on_the_gpu!(large_patterns);

const L: [(u32, u32, f32); 7] = [(0, 0, 2.), (1, 1, 1.), (2, 0, 1.), (2, 2, 4.), (3, 1, 3.), (3, 2, 1.), (3, 3, 2.)];

#[derive(Debug, PartialEq)]
struct Groups {
    count: u32,
    offsets: Vec<u32>,
    rows: Vec<u32>,
}

impl Groups {
    fn naive(levels: &[u32]) -> Self {
        let mut rows = Vec::from_iter(0..levels.len() as u32);
        rows.sort_by_key(|&row| levels[row as usize]);
        let count = levels.iter().max().map_or(0, |highest| highest + 1);
        let start = |level| rows.partition_point(|&row| levels[row as usize] < level) as u32;
        Self { count, offsets: (0..=count).map(start).collect(), rows }
    }
}

async fn levels<T: Real>(rig: &Rig, matrix: &Csr<T>, triangle: Triangle) -> Result<Vec<u32>> {
    let mut sketch = rig.sketch();
    let matrix = sketch.given(matrix, matrix.bound());
    let levels = sketch.levels(matrix, triangle)?;
    sketch.eval_array(levels).await
}

/// Groups the first `len` levels, a length that only the device knows.
async fn group(rig: &Rig, levels: &[u32], len: usize) -> Result<Groups> {
    let mut sketch = rig.sketch();
    let (levels, len) = (sketch.array(levels), sketch.scalar(len as u32));
    let levels = sketch.truncate(levels, len)?;
    let groups = sketch.group_by_level(levels)?;
    let count = sketch.output("count", groups.count)?;
    let (offsets, rows) = (sketch.output("offsets", groups.offsets)?, sketch.output("rows", groups.rows)?);
    let outputs = sketch.run().await?;
    let (offsets, rows) = (outputs.host(offsets)?.into_vec(), outputs.host(rows)?.into_vec());
    Ok(Groups { count: outputs.host(count)?.get(), offsets, rows })
}

async fn solve<T: Real>(
    rig: &Rig,
    matrix: &Csr<T>,
    order: &[u32],
    b: &[T],
    how: (Triangle, Diagonal),
) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (matrix, order, b) = (sketch.given(matrix, matrix.bound()), sketch.array(order), sketch.array(b));
    let x = sketch.solve_triangular(matrix, order, b, how.0, how.1)?;
    sketch.eval_array(x).await
}

async fn a_system_by_hand(rig: Rig) {
    let l = csr((4, 4), &L);
    assert_eq!(levels(&rig, &l, Lower).await.unwrap(), [0, 0, 1, 2]);
    assert_eq!(levels(&rig, &l, Upper).await.unwrap(), [0; 4]);
    let groups = group(&rig, &[0, 0, 1, 2], 4).await.unwrap();
    assert_eq!(groups, Groups { count: 3, offsets: vec![0, 2, 3, 4], rows: vec![0, 1, 2, 3] });
    let b = [2., 2., 13., 17.];
    assert_eq!(solve(&rig, &l, &groups.rows, &b, (Lower, Stored)).await.unwrap(), [1., 2., 3., 4.]);
    assert_eq!(solve(&rig, &l, &groups.rows, &b, (Lower, Unit)).await.unwrap(), [2., 2., 11., 0.]);
    assert_eq!(solve(&rig, &l, &groups.rows, &b, (Upper, Stored)).await.unwrap(), [1., 2., 3.25, 8.5]);

    let error = levels(&rig, &Csr::<f32>::empty((2, 3)), Lower).await.unwrap_err();
    assert_eq!(error.to_string(), "node levels#1: the matrix is 2×3, not square");
}

/// A matrix with a full diagonal, the given positions, and values that keep a solution finite.
fn matrix_of(order: u32, positions: impl IntoIterator<Item = (u32, u32)>) -> Entries<f64> {
    let rng = &mut rng(order.into());
    let positions = Vec::from_iter(BTreeSet::from_iter(positions.into_iter().chain((0..order).map(|row| (row, row)))));
    let rows = positions.chunk_by(|a, b| a.0 == b.0).flat_map(|row| row.iter().map(|&position| (position, row.len())));
    let entry = |((row, col), len)| (row, col, rng.random_range(0.5..1.0) / if row == col { 0.5 } else { len as f64 });
    rows.map(entry).collect()
}

fn band(order: u32, distances: &[u32]) -> Entries<f64> {
    let pairs = distances.iter().flat_map(|&distance| (distance..order).map(move |row| (row, row - distance)));
    matrix_of(order, pairs.flat_map(|(row, col)| [(row, col), (col, row)]))
}

fn scattered(order: u32, len: u32) -> Entries<f64> {
    let rng = &mut rng(len.into());
    matrix_of(order, (0..len).map(|_| (rng.random_range(0..order), rng.random_range(0..order))))
}

/// The first, middle and last rows are full, and so are those columns.
fn arrows(order: u32) -> Entries<f64> {
    matrix_of(order, (0..order).flat_map(|i| [0, order / 2, order - 1].map(|hub| [(hub, i), (i, hub)])).flatten())
}

/// The sum of every `stride`th term from `first` on, in the order that the manual gives for a piece of a long row.
fn sum_of_every(stride: usize, first: usize, terms: &[f64]) -> f64 {
    if stride == 32 {
        return terms.iter().skip(first).step_by(stride).fold(0.0, |sum, term| sum + term);
    }
    sum_of_every(2 * stride, first, terms) + sum_of_every(2 * stride, first + stride, terms)
}

/// Checks the levels, the groups and a solve against plain substitution, and returns the number of levels.
async fn check<T>(rig: &Rig, entries: &Entries<f64>, triangle: Triangle, narrow: fn(f64) -> T) -> u32
where
    T: Real + Signs + Into<f64>,
{
    let mut entries = Vec::from_iter(entries.iter().map(|&(row, col, value)| (row, col, narrow(value))));
    let order = entries.last().map_or(0, |entry| entry.0 + 1);
    let matrix = csr((order, order), &entries);
    let b = Vec::from_iter((0..order).map(|row| narrow(f64::from(row % 17) - 7.3)));

    if triangle == Upper {
        entries.reverse();
    }
    let (mut depths, mut x) = (vec![0; b.len()], b.clone());
    for entries in entries.chunk_by(|a, b| a.0 == b.0) {
        let (row, diagonal) = (entries[0].0 as usize, entries.iter().position(|entry| entry.0 == entry.1).unwrap());
        let mut products = Vec::new();
        for &(_, col, value) in &entries[..diagonal] {
            depths[row] = u32::max(depths[row], depths[col as usize] + 1);
            products.push(value.into() * x[col as usize].into());
        }
        if products.len() > 256 {
            products = products.chunks(1024).map(|piece| sum_of_every(1, 0, piece)).collect();
        }
        let rest = products.iter().fold(b[row].into(), |rest, product| rest - product);
        x[row] = narrow(rest / entries[diagonal].2.into());
    }

    let context = (order, entries.len(), triangle);
    assert_same(&levels(rig, &matrix, triangle).await.unwrap(), &depths, context);
    let groups = group(rig, &depths, depths.len()).await.unwrap();
    assert!(groups == Groups::naive(&depths), "{context:?}");
    assert_same(&solve(rig, &matrix, &groups.rows, &b, (triangle, Stored)).await.unwrap(), &x, context);
    groups.count
}

async fn a_bidiagonal_has_a_level_for_each_row(rig: Rig) {
    assert_eq!(check(&rig, &band(300, &[1]), Lower, |value| value).await, 300);
}

async fn patterns_match_plain_substitution(rig: Rig) {
    let dense_blocks = matrix_of(150, (0..150).flat_map(|row| (0..50).map(move |i| (row, row / 50 * 50 + i))));
    let small = [0, 1, 31, 32, 33].map(|order| band(order, &[2, 3]));
    for entries in small.iter().chain(&[scattered(257, 2000), scattered(3000, 6000), arrows(700), dense_blocks]) {
        check(&rig, entries, Lower, |value| value).await;
        check(&rig, entries, Upper, |value| value as f32).await;
    }
}

async fn long_rows_among_chains_of_short_ones(rig: Rig) {
    // Either side of a long row, and of the pieces that those are cut into. The diagonal adds one to each.
    let lengths = [255, 256, 257, 383, 384, 385, 1023, 1024, 1025, 2047, 2048, 4100];
    let long = (4200..).step_by(3).zip(lengths).flat_map(|(row, len)| (row - len..row).map(move |col| (row, col)));
    let lower = Vec::from_iter(long.chain((1..4300).map(|row| (row, row - 1))));
    check(&rig, &matrix_of(4300, lower.iter().copied()), Lower, |value| value as f32).await;
    check(&rig, &matrix_of(4300, lower.iter().map(|&(row, col)| (4299 - row, 4299 - col))), Upper, |value| value).await;
    let dense = matrix_of(300, (0..300).flat_map(|row| (0..300).map(move |col| (row, col))));
    assert_eq!(check(&rig, &dense, Lower, |value| value).await, 300);
}

async fn large_chain(rig: Rig) {
    assert_eq!(check(&rig, &band(100_000, &[1]), Upper, |value| value).await, 100_000);
}

/// More rows than the device holds threads.
async fn large_patterns(rig: Rig) {
    check(&rig, &scattered(250_000, 250_000), Lower, |value| value as f32).await;
    check(&rig, &arrows(30_000), Upper, |value| value).await;
    // A row with more pieces than a warp has lanes.
    check(&rig, &arrows(70_000), Lower, |value| value).await;
}

async fn any_labels_can_be_grouped(rig: Rig) {
    let rng = &mut rng(3);
    let labels = Vec::from_iter((0..20_000).map(|_| rng.random_range(0..5000) / 3 * 3));
    for len in [0, 5000, 20_000] {
        assert!(group(&rig, &labels, len).await.unwrap() == Groups::naive(&labels[..len]), "{len}");
    }
    assert_fault(group(&rig, &[0, 2, 3, 9, 0], 3).await, "group_by_level", Fault::OutOfRange, 2);
}

async fn one_analysis_serves_new_values(rig: Rig) {
    let bound = Bound::new((100, 100), 1000);
    let mut graph = Graph::new();
    let pattern = graph.input("pattern", bound);
    let levels = graph.levels(pattern, Lower).unwrap();
    let rows = graph.group_by_level(levels).unwrap().rows;
    let rows = graph.output("rows", rows).unwrap();
    let analysis = rig.compile(&graph).await.unwrap().run().bind(pattern, &csr((4, 4), &L)).await.unwrap();
    let analysis = analysis.get(rows).unwrap();

    let mut graph = Graph::new();
    let matrix = graph.input("matrix", bound);
    let (order, b) = (graph.input("order", Bound::array(100)), graph.input("b", Bound::array(100)));
    let x = graph.solve_triangular(matrix, order, b, Lower, Stored).unwrap();
    let x = graph.output("x", x).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for (scale, factor) in [(1., 1.), (2., 6.), (-0.5, 1.)] {
        let l = csr((4, 4), &L.map(|(row, col, value)| (row, col, value * scale)));
        let sums = Array::new([2., 2., 13., 17.].map(|sum| sum * factor).to_vec()).unwrap();
        let outputs = plan.run().bind(matrix, &l).bind(order, &analysis).bind(b, &sums).to_host().await.unwrap();
        assert_eq!(outputs.host(x).unwrap().as_slice(), [1., 2., 3., 4.].map(|x| x * factor / scale));
    }
}

async fn a_bad_pivot_names_its_row(rig: Rig) {
    let (order, b) = ([1, 0, 2, 3], [2., 2., 13., 17.]);
    let without_pivots = csr((4, 4), &[L[0], L[1], L[2], L[4], L[5]]);
    let error = solve(&rig, &without_pivots, &order, &b, (Lower, Stored)).await.unwrap_err();
    assert_eq!(error.to_string(), "node solve_triangular#3: row 2 has no entry on the diagonal");
    assert_eq!(solve(&rig, &without_pivots, &order, &b, (Lower, Unit)).await.unwrap(), [2., 2., 11., 0.]);

    let zero = csr((4, 4), &L.map(|(row, col, value)| (row, col, if row == 1 { -0. } else { value })));
    for triangle in [Lower, Upper] {
        assert_fault(solve(&rig, &zero, &order, &b, (triangle, Stored)).await, "solve", Fault::ZeroPivot, 1);
    }
}

async fn a_wrong_analysis_is_refused(rig: Rig) {
    let l = csr((4, 4), &L);
    for (order, b_len, fault, index) in [
        (&[0, 1, 2][..], 4, Fault::Unmatched, 3),
        (&[0, 1, 2, 3, 4], 4, Fault::Unmatched, 4),
        (&[0, 1, 2, 3], 1, Fault::Unmatched, 1),
        (&[0, 4, u32::MAX, 3], 4, Fault::OutOfRange, 1),
        (&[1, 0, 1, 1], 4, Fault::RepeatedRow, 2),
        (&[0, 1, 3, 2], 4, Fault::PrematureRow, 3),
        (&[2, 0, 1, 3], 4, Fault::PrematureRow, 2),
    ] {
        assert_fault(solve(&rig, &l, order, &vec![1.; b_len], (Lower, Stored)).await, "solve", fault, index);
    }

    let entries = arrows(2000);
    let mut order = Vec::from_iter(0..2000);
    order[1..].shuffle(&mut rng(4));
    let place = |row| order.iter().position(|&other| other == row);
    let premature = entries.iter().find(|&&(row, col, _)| col < row && place(col) > place(row)).unwrap().0;
    let x = solve(&rig, &csr((2000, 2000), &entries), &order, &[1.; 2000], (Lower, Stored)).await;
    assert_fault(x, "solve", Fault::PrematureRow, premature as usize);
}

/// On a GPU a word of all ones means "not solved yet", and it is also a NaN.
async fn every_nan_passes_through(rig: Rig) {
    let l = csr((4, 4), &L.map(|(row, col, value)| (row, col, f64::from(value))));
    let x = solve(&rig, &l, &[0, 1, 2, 3], &[f64::from_bits(u64::MAX), 2., 0., 0.], (Lower, Unit)).await.unwrap();
    assert_same(&x, &[f64::NAN, 2., f64::NAN, f64::NAN], "NaN");
}
