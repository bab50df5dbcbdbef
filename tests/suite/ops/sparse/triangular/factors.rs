//! Incomplete LU factors, and the typed analyses that they and the solves take.

use std::collections::BTreeMap;

use sparsedag::Diagonal::{Stored, Unit};
use sparsedag::{Array, Csr, Fault, Lower, Real, Result, Upper, ZeroPivots};

use super::{arrows, band, matrix_of, scattered};
use crate::support::model::{Entries, Signs};
use crate::support::{Rig, assert_close, assert_fault, assert_same, csr, is_brief, triplets};

on_every_backend!(
    the_factors_of_a_tridiagonal_matrix_solve_it,
    patterns_match_plain_elimination,
    a_bad_pivot_names_its_row,
    the_analysis_of_another_pattern_is_refused,
);
on_the_gpu!(large_patterns);

async fn factors<T: Real>(rig: &Rig, matrix: &Csr<T>, zero_pivots: ZeroPivots) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let matrix = sketch.given(matrix, matrix.bound());
    let analysis = sketch.analyse_triangle(matrix, Lower)?;
    let factors = sketch.incomplete_lu(matrix, analysis, zero_pivots)?;
    Ok(sketch.compute(factors.values()).await?.into_vec())
}

/// Gaussian elimination, row by row, which drops whatever falls outside the pattern.
fn eliminated<T: Copy + Into<f64>>(entries: &Entries<T>, narrow: fn(f64) -> T) -> Vec<T> {
    let mut done = Vec::<BTreeMap<u32, f64>>::new();
    for entries in entries.chunk_by(|a, b| a.0 == b.0) {
        let mut row = BTreeMap::from_iter(entries.iter().map(|&(_, col, value)| (col, value.into())));
        for &(_, k, _) in entries.iter().filter(|entry| entry.1 < entry.0) {
            let multiplier: f64 = narrow(row[&k] / done[k as usize][&k]).into();
            row.insert(k, multiplier);
            for (col, above) in done[k as usize].range(k + 1..) {
                row.get_mut(col).into_iter().for_each(|value| *value -= multiplier * above);
            }
        }
        row.values_mut().for_each(|value| *value = narrow(*value).into());
        done.push(row);
    }
    done.iter().flat_map(|row| row.values().copied().map(narrow)).collect()
}

async fn check<T: Real + Signs + Into<f64>>(rig: &Rig, entries: &Entries<f64>, narrow: fn(f64) -> T) {
    let entries = Vec::from_iter(entries.iter().map(|&(row, col, value)| (row, col, narrow(value))));
    let order = entries.last().map_or(0, |entry| entry.0 + 1);
    let found = factors(rig, &csr((order, order), &entries), ZeroPivots::Fail).await.unwrap();
    assert_same(&found, &eliminated(&entries, narrow), (order, entries.len()));
}

async fn the_factors_of_a_tridiagonal_matrix_solve_it(rig: Rig) {
    let (entries, x) = (band(40, &[1]), Vec::from_iter((0..40).map(f64::from)));
    let operands = (&triplets((40, 40), &entries), &Array::new(x.clone()).unwrap());
    let solved = rig.call(operands, |graph, (a, x)| {
        let (lower, upper, b) =
            (graph.analyse_triangle(a, Lower)?, graph.analyse_triangle(a, Upper)?, graph.spmv(a, x)?);
        let factors = graph.incomplete_lu(a, lower, ZeroPivots::Fail)?;
        let y = graph.solve_triangular(factors, lower, b, Lower, Unit)?;
        Ok((graph.solve_triangular(factors, upper, y, Upper, Stored)?, upper))
    });
    let (solved, upper) = solved.await.unwrap();
    assert_close(solved.to_host().await.unwrap().as_slice(), &x, 1e-12);
    assert_eq!(upper.rows().to_host().await.unwrap().into_vec(), Vec::from_iter((0..40).rev()));
}

async fn patterns_match_plain_elimination(rig: Rig) {
    let dense_blocks = matrix_of(60, (0..60).flat_map(|row| (0..20).map(move |i| (row, row / 20 * 20 + i))));
    let wide = if is_brief() { 300 } else { 2000 };
    let small = [0, 1, 3, 4, 5, 33].map(|order| band(order, &[1, 2, 5]));
    for entries in small.iter().chain(&[scattered(257, 2000), scattered(wide, 2 * wide), arrows(200), dense_blocks]) {
        check(&rig, entries, |value| value).await;
        check(&rig, entries, |value| value as f32).await;
    }
}

/// More rows than the device holds teams, and one long chain.
async fn large_patterns(rig: Rig) {
    check(&rig, &scattered(100_000, 200_000), |value| value as f32).await;
    check(&rig, &band(20_000, &[1, 100]), |value| value).await;
}

async fn a_bad_pivot_names_its_row(rig: Rig) {
    let without = csr((3, 3), &[(0, 0, 1f32), (1, 0, 1.), (1, 2, 1.), (2, 1, 1.)]);
    for zero_pivots in [ZeroPivots::Fail, ZeroPivots::Keep] {
        assert_fault(factors(&rig, &without, zero_pivots).await, "incomplete_lu", Fault::MissingPivot, 1);
    }
    let cancelling = csr((3, 3), &[(0, 0, 2f64), (0, 1, 4.), (1, 0, 1.), (1, 1, 2.), (2, 1, 1.), (2, 2, 0.)]);
    assert_fault(factors(&rig, &cancelling, ZeroPivots::Fail).await, "incomplete_lu", Fault::ZeroPivot, 1);
    assert_eq!(factors(&rig, &cancelling, ZeroPivots::Keep).await.unwrap(), [2., 4., 0.5, 0., f64::INFINITY, 0.]);

    // On a GPU a word of all ones means "not found yet", and it is also a NaN.
    let pending = csr((2, 2), &[(0, 0, f32::from_bits(u32::MAX)), (1, 0, 1.), (1, 1, 1.)]);
    let found = rig.call(&pending, |graph, a| {
        graph.analyse_triangle(a, Lower).and_then(|analysis| graph.incomplete_lu(a, analysis, ZeroPivots::Fail))
    });
    assert_same(found.await.unwrap().to_host().await.unwrap().values(), &[f32::NAN, f32::NAN, 1.], "NaN");
}

async fn the_analysis_of_another_pattern_is_refused(rig: Rig) {
    let chain = csr((50, 50), &band(50, &[1]));
    // Rows 7 and 30 come last in this one's order.
    let other = csr((50, 50), &matrix_of(50, [(7, 0), (30, 0)]));
    for (pattern, fault, index) in [(other, Fault::PrematureRow, 8), (csr((9, 9), &[]), Fault::Unmatched, 9)] {
        let analysis = rig.call(&pattern, |graph, pattern| graph.analyse_triangle(pattern, Lower)).await.unwrap();
        let factors =
            rig.call((&chain, &analysis), |graph, (a, order)| graph.incomplete_lu(a, order, ZeroPivots::Fail));
        assert_fault(factors.await, "incomplete_lu", fault, index);
    }
}
