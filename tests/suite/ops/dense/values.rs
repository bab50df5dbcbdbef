//! Scaling, and functions of each value.

use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::Complex64;
use sparsedag::{Binary, Cause, Csr, Dense, Error, Fault, Scan, Unary};

use crate::support::formats::Format;
use crate::support::model::{self, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, rng, triplets};

on_every_backend!(
    scale_rounds_each_value_in_every_type,
    scale_takes_any_container_and_a_computed_factor,
    rows_and_columns_have_factors_of_their_own,
    there_must_be_a_factor_for_each_line,
    two_scales_keep_their_own_errors,
    functions_follow_ieee,
);

async fn check_scale<T: Sample>(rig: &Rig) {
    let rng = &mut rng(1);
    for len in [0, 7, 9001] {
        let (values, factor, mut sketch) =
            (Vec::from_iter((0..len).map(|_| T::random(rng))), T::random(rng), rig.sketch());
        let (array, scalar) = (sketch.array(&values), sketch.scalar(factor));
        let scaled = sketch.scale(array, scalar).unwrap();
        let expected = Vec::from_iter(values.iter().map(|&value| T::apply(Binary::Mul, factor, value)));
        assert_same(&sketch.eval_array(scaled).await.unwrap(), &expected, (T::DTYPE, len));
    }
}

async fn scale_rounds_each_value_in_every_type(rig: Rig) {
    check_scale::<f16>(&rig).await;
    check_scale::<bf16>(&rig).await;
    check_scale::<f32>(&rig).await;
    check_scale::<f64>(&rig).await;
    check_scale::<i32>(&rig).await;
    check_scale::<i64>(&rig).await;

    let mut sketch = rig.sketch();
    let (array, factor) = (sketch.array(&[Complex64::new(1., 2.)]), sketch.scalar(Complex64::I));
    let turned = sketch.scale(array, factor).unwrap();
    assert_eq!(sketch.eval_array(turned).await.unwrap(), [Complex64::new(-2., 1.)]);
}

async fn scale_takes_any_container_and_a_computed_factor(rig: Rig) {
    let mut sketch = rig.sketch();
    let terms = sketch.array(&[1, 2]);
    let (_, three) = sketch.scan(terms, Scan::Inclusive).unwrap();
    let (dense, csr) = (Dense::new(&[2, 3], vec![1, 2, 3, 4, 5, 6]), Csr::new((2, 2), vec![0, 0, 1], vec![1], vec![7]));
    let (dense, csr) = (dense.unwrap(), csr.unwrap());
    let (dense, csr) = (sketch.given(&dense, dense.bound()), sketch.given(&csr, csr.bound()));
    let (dense, csr) = (sketch.scale(dense, three).unwrap(), sketch.scale(csr, three).unwrap());
    let (dense, csr) = (sketch.output("dense", dense).unwrap(), sketch.output("csr", csr).unwrap());
    let outputs = sketch.run().await.unwrap();
    assert!(outputs.host(dense).unwrap().iter_rows().eq([[3, 6, 9], [12, 15, 18]]));
    assert!(outputs.host(csr).unwrap().entries().eq([(1, 1, 21)]));
}

async fn rows_and_columns_have_factors_of_their_own(rig: Rig) {
    let (rng, shape, mut sketch) = (&mut rng(2), (70, 90), rig.sketch());
    let input = model::random_triplets::<f32>(rng, shape, 5000);
    let [by_row, by_col] = [shape.0, shape.1].map(|lines| Vec::from_iter((0..lines).map(|_| f32::random(rng))));
    let matrix = sketch.unsorted(&triplets(shape, &input));
    let (row_factors, col_factors) = (sketch.array(&by_row), sketch.array(&by_col));
    let scaled = sketch.scale_rows(matrix, row_factors).unwrap();
    let scaled = sketch.scale_cols(scaled, col_factors).unwrap();
    let csc = sketch.to_csc(scaled).unwrap();
    let csc = sketch.scale_rows(csc, row_factors).unwrap();
    let csc = sketch.scale_cols(csc, col_factors).unwrap();
    let scaled = sketch.to_coo(csc).unwrap();

    let mut expected = model::coalesce(&input, sparsedag::Reduce::Sum);
    for (row, col, value) in &mut expected {
        let (by_row, by_col) = (by_row[*row as usize], by_col[*col as usize]);
        *value = *value * by_row * by_col * by_row * by_col;
    }
    assert_same(&sketch.eval_entries(scaled).await.unwrap(), &expected, "scaled");
}

async fn there_must_be_a_factor_for_each_line(rig: Rig) {
    for (factors, unmatched) in [(&[1f32, 2.][..], 2), (&[1., 2., 3., 4.], 3)] {
        let mut sketch = rig.sketch();
        let (matrix, factors) = (sketch.sorted(&coo((2, 3), &[(1, 2, 1f32)])), sketch.array(factors));
        let scaled = sketch.scale_cols(matrix, factors).unwrap();
        assert_fault(sketch.eval_entries(scaled).await, "scale_cols", Fault::Unmatched, unmatched);
    }
}

async fn two_scales_keep_their_own_errors(rig: Rig) {
    // Rows that are empty, short, and longer than a tile.
    let (rng, shape) = (&mut rng(3), (3000, 2500));
    let mut input = model::random_sorted::<f64>(rng, (shape.0 - 1, shape.1), 4000);
    input.extend((0..shape.1).map(|col| (shape.0 - 1, col, f64::random(rng))));
    let factors = Vec::from_iter((0..shape.0).map(|_| f64::random(rng)));
    let scale = async |rows: usize, cols: usize| {
        let (mut sketch, csr) = (rig.sketch(), Csr::of(shape, &input));
        let matrix = sketch.given(&csr, csr.bound());
        let [by_row, by_col] = [rows, cols].map(|lines| sketch.array(&factors[..lines]));
        let halfway = sketch.scale_cols(matrix, by_col)?;
        let scaled = sketch.scale_rows(halfway, by_row)?;
        let values = sketch.deliver(scaled.values());
        Ok::<_, Error>(sketch.run().await?.host(values)?.into_vec())
    };
    let expected = input.iter().map(|&(row, col, value)| value * factors[col as usize] * factors[row as usize]);
    let found = scale(3000, 2500).await.unwrap();
    assert_same(&found, &Vec::from_iter(expected), "scaled");
    assert_fault(scale(7, 9).await, "scale_cols", Fault::Unmatched, 9);
    assert_fault(scale(7, 2500).await, "scale_rows", Fault::Unmatched, 7);
}

async fn check_functions<T: Sample>(rig: &Rig, round: fn(f64) -> T) {
    let (inf, nan, input) = (f64::INFINITY, f64::NAN, [4., 0.25, 3., 0., -0., -4., f64::INFINITY]);
    for (function, expected) in [
        (Unary::Abs, [4., 0.25, 3., 0., 0., 4., inf]),
        (Unary::Sqrt, [2., 0.5, 3f64.sqrt(), 0., -0., nan, inf]),
        (Unary::Reciprocal, [0.25, 4., 1. / 3., inf, -inf, -0.25, 0.]),
        (Unary::ReciprocalSqrt, [0.5, 2., 1. / 3f64.sqrt(), inf, -inf, nan, 0.]),
    ] {
        let mut sketch = rig.sketch();
        let array = sketch.array(&input.map(round));
        let mapped = sketch.map(array, function).unwrap();
        assert_same(&sketch.eval_array(mapped).await.unwrap(), &expected.map(round), (function, T::DTYPE));
    }
}

async fn functions_follow_ieee(rig: Rig) {
    check_functions(&rig, f16::from_f64).await;
    check_functions(&rig, bf16::from_f64).await;
    check_functions(&rig, |value| value as f32).await;
    check_functions(&rig, |value| value).await;

    let mut sketch = rig.sketch();
    let integers = sketch.array(&[4]);
    let refused = sketch.map(integers, Unary::Sqrt).unwrap_err();
    assert!(matches!(refused.cause(), Some(Cause::TypeMismatch { .. })), "{refused}");
}
