//! A matrix times a vector.

use rand::Rng;
use rand::seq::index;
use sparsedag::{Csr, Expr, Fault, Real, Result, Semiring};

use crate::support::formats::{by_row, transposed};
use crate::support::model::{Entries, Sample};
use crate::support::{Rig, assert_fault, assert_same, csr, rng};

on_every_backend!(
    products_by_hand,
    sums_follow_the_tree_in_rows_of_every_length,
    a_transpose_gives_the_bits_of_its_csr,
    a_vector_must_fit_the_columns
);
on_the_gpu!(large_skew);

async fn product<T: Real>(rig: &Rig, shape: (u32, u32), entries: &[(u32, u32, T)], x: &[T]) -> Result<Vec<T>> {
    product_with(rig, &csr(shape, entries), None, x).await
}

/// `uniform` takes the place of every value.
async fn product_with<T: Real>(rig: &Rig, matrix: &Csr<T>, uniform: Option<f64>, x: &[T]) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (mut matrix, x) = (sketch.given(matrix, matrix.bound()).into(), sketch.array(x));
    if let Some(value) = uniform {
        matrix = sketch.with_values(matrix, Expr::new(value).cast::<T>())?;
    }
    let y = sketch.spmv(matrix, x)?;
    sketch.eval_array(y).await
}

async fn products_by_hand(rig: Rig) {
    let entries = [(0, 0, 2.0), (0, 2, 1.0), (2, 1, -3.0), (3, 0, -0.0)];
    let y = product(&rig, (4, 3), &entries, &[1.0, 2.0, 4.0]).await.unwrap();
    assert_same(&y, &[6.0, 0.0, -6.0, -0.0], "an empty row is 0");
    let y = product(&rig, (1, 3), &[(0, 0, 1e8f32), (0, 1, 1.0), (0, 2, -1e8)], &[1.0; 3]).await.unwrap();
    assert_eq!(y, [1.0], "f32 rounds once");
    assert_eq!(product::<f64>(&rig, (2, 0), &[], &[]).await.unwrap(), [0.0; 2]);
    assert!(product(&rig, (0, 2), &[], &[1f32; 2]).await.unwrap().is_empty());
}

async fn check<T: Real + Sample + Into<f64>>(rig: &Rig, lengths: &[usize], narrow: fn(f64) -> T) {
    let (rng, cols) = (&mut rng(lengths.len() as u64), lengths.iter().max().unwrap() + 9);
    let x = Vec::from_iter((0..cols).map(|_| T::random(rng)));
    let mut entries = Entries::new();
    for (row, &len) in lengths.iter().enumerate() {
        let mut picked = index::sample(rng, cols, len).into_vec();
        picked.sort_unstable();
        entries.extend(picked.into_iter().map(|col| (row as u32, col as u32, T::random(rng))));
    }
    let expected = |uniform: Option<f64>| {
        let mut terms = entries.iter().map(|&(_, col, a)| uniform.map_or(a, narrow).into() * x[col as usize].into());
        let sum = |len| if len == 0 { 0.0 } else { f64::total(&Vec::from_iter(terms.by_ref().take(len))) };
        Vec::from_iter(lengths.iter().copied().map(sum).map(narrow))
    };
    let matrix = csr((lengths.len() as u32, cols as u32), &entries);
    for uniform in [None, Some(0.3)] {
        let y = product_with(rig, &matrix, uniform, &x).await.unwrap();
        assert_same(&y, &expected(uniform), (T::DTYPE, lengths.len(), uniform));
    }
}

async fn sums_follow_the_tree_in_rows_of_every_length(rig: Rig) {
    let rng = &mut rng(1);
    let edges = [31, 32, 33, 1023, 1024, 1025, 1025, 0, 2047, 2048, 2049, 1, 3072, 32_768, 32_769, 0];
    let mixed = Vec::from_iter((0..400).map(|_| rng.random_range(0..1500) >> rng.random_range(0..12)));
    let gaps = [vec![0; 2047], vec![3], vec![0; 5000], vec![2500], vec![0; 2048]].concat();
    for lengths in [&edges[..], &mixed, &gaps, &[7; 1024], &[2046], &[2047], &[2048]] {
        check(&rig, lengths, |sum| sum).await;
    }
    check(&rig, &edges[..13], |sum| sum as f32).await;
}

/// The CPU reads the matrix by columns, unless something else needs the transpose.
async fn a_transpose_gives_the_bits_of_its_csr(rig: Rig) {
    let (rng, lengths) = (&mut rng(2), [0, 1, 31, 32, 33, 0, 64, 1024, 1025, 2100, 0]);
    let mut entries = Entries::new();
    for (row, &len) in (0..).zip(&lengths) {
        entries.extend(index::sample(rng, 3000, len).into_iter().map(|col| (row, col as u32, f64::random(rng))));
    }
    let (entries, x) = (by_row(entries), Vec::from_iter((0..3000).map(|_| f64::random(rng))));
    let (plain, flipped) = (csr((11, 3000), &entries), csr((3000, 11), &transposed(&entries)));
    for reader in ["spmv", "formula", "semiring", "row_sums", "shared"] {
        let mut results = Vec::new();
        for is_flipped in [false, true] {
            let mut sketch = rig.sketch();
            let given = if is_flipped { &flipped } else { &plain };
            let (given, x) = (sketch.given(given, given.bound()), sketch.array(&x));
            let matrix = if is_flipped { sketch.transpose(given).unwrap() } else { given.into() };
            let product = sketch.spmv(matrix, x).unwrap();
            let y = match reader {
                "spmv" => product,
                "formula" => sketch.node(2.0 * product + 1.0),
                "semiring" => sketch.spmv_over(matrix, x, Semiring::MinPlus).unwrap(),
                "row_sums" => sketch.row_sums(matrix).unwrap(),
                _ => sketch.node(product + matrix.values().at(matrix.each_row())),
            };
            results.push(sketch.eval_array(y).await.unwrap());
        }
        assert_same(&results[1], &results[0], reader);
    }
}

async fn a_vector_must_fit_the_columns(rig: Rig) {
    for (len, index) in [(0, 0), (2, 2), (4, 3)] {
        assert_fault(product(&rig, (2, 3), &[(1, 2, 1.0)], &vec![1.0; len]).await, "spmv", Fault::Unmatched, index);
    }
}

async fn large_skew(rig: Rig) {
    let lengths = [vec![2; 100_000], vec![1_100_000], vec![0; 1_000_000], vec![1500; 300], vec![33; 5000]].concat();
    check(&rig, &lengths, |sum| sum).await;
    check(&rig, &lengths, |sum| sum as f32).await;
}
