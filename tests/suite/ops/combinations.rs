//! Scaled and many-way sums, min and max, masks and bands.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use sparsedag::half::f16;
use sparsedag::num_complex::Complex32;
use sparsedag::{Binary, Cause, Coo, Node, Reduce};

use crate::support::model::{self, Sample};
use crate::support::{Rig, assert_cause, assert_same, coo, entries, rng, triplets};

on_every_backend!(
    a_scaled_sum_rounds_each_product_and_then_the_sum,
    a_many_way_sum_rounds_once,
    a_sum_takes_more_operands_than_one_launch_does,
    min_and_max_keep_lone_entries_and_nan,
    a_mask_and_its_complement_share_out_the_entries,
    a_band_is_a_range_of_diagonals,
);

const SHAPE: (u32, u32) = (150, 200);

async fn check_scaled_sum<T: Sample>(rig: &Rig, compressed: bool) {
    let (rng, mut sketch) = (&mut rng(1), rig.sketch());
    let (a, b) = (model::random_sorted::<T>(rng, SHAPE, 9000), model::random_triplets(rng, SHAPE, 8000));
    let factors = [T::random(rng), T::random(rng)];
    let operands = (sketch.sorted(&coo(SHAPE, &a)), sketch.unsorted(&triplets(SHAPE, &b)));
    let [alpha, beta] = factors.map(|factor| sketch.scalar(factor));
    let sum = if compressed {
        let (a, b) = (sketch.to_csr(operands.0).unwrap(), sketch.to_csr(operands.1).unwrap());
        sketch.add_scaled(a, b, alpha, beta).and_then(|sum| sketch.to_coo(sum)).unwrap()
    } else {
        sketch.add_scaled(operands.0, operands.1, alpha, beta).unwrap()
    };
    let (a, b) = (model::scale(a, factors[0]), model::scale(model::coalesce(&b, Reduce::Sum), factors[1]));
    assert_same(&sketch.eval_entries(sum).await.unwrap(), &model::elementwise(Binary::Add, &a, &b), T::DTYPE);
}

async fn a_scaled_sum_rounds_each_product_and_then_the_sum(rig: Rig) {
    for compressed in [false, true] {
        check_scaled_sum::<f16>(&rig, compressed).await;
        check_scaled_sum::<f32>(&rig, compressed).await;
        check_scaled_sum::<i64>(&rig, compressed).await;
    }
}

async fn a_many_way_sum_rounds_once(rig: Rig) {
    for large_at in 0..5 {
        let mut sketch = rig.sketch();
        let value = |operand| f16::from_f32(if operand == large_at { 2048. } else { 1. });
        let operands = [0, 1, 2, 3, 4].map(|operand| sketch.sorted(&coo((2, 2), &[(1, 0, value(operand))])));
        let sum = sketch.sum(&operands).unwrap();
        assert_eq!(sketch.eval_entries(sum).await.unwrap(), [(1, 0, f16::from_f32(2052.))]);
    }
    assert_cause(rig.sketch().sum(&[] as &[Node<Coo<f32>>]), "sum", Cause::MissingPort(0));
}

async fn a_sum_takes_more_operands_than_one_launch_does(rig: Rig) {
    let (rng, shape, mut sketch) = (&mut rng(2), (20, 20), rig.sketch());
    let matrices = Vec::from_iter((0..70).map(|i| model::random_sorted::<f64>(rng, shape, i % 7 * 60)));
    let mut operands = Vec::from_iter(matrices.iter().map(|matrix| Node::from(sketch.sorted(&coo(shape, matrix)))));
    // Only the device knows this one's length.
    operands[40] = sketch.prune(operands[40], -1.0).unwrap();
    let sum = sketch.sum(&operands).unwrap();
    assert_same(&sketch.eval_entries(sum).await.unwrap(), &model::coalesce(&matrices.concat(), Reduce::Sum), "sum");
}

async fn min_and_max_keep_lone_entries_and_nan(rig: Rig) {
    let a = [(0, 0, 5.), (0, 1, 1.), (0, 2, f32::NAN), (0, 3, 1.)];
    let b = [(0, 1, 2.), (0, 2, 2.), (0, 3, f32::NAN), (0, 4, -7.)];
    let [c, d] = [3, 4].map(|seed| model::random_sorted::<i32>(&mut rng(seed), SHAPE, 9000));
    for (op, both) in [(Binary::Min, 1.), (Binary::Max, 2.)] {
        let result = rig.elementwise(&coo(SHAPE, &a), &coo(SHAPE, &b), op).await.unwrap();
        assert_same(&entries(&result).await, &[a[0], (0, 1, both), a[2], b[2], b[3]], op);
        let result = rig.elementwise(&coo(SHAPE, &c), &coo(SHAPE, &d), op).await.unwrap();
        assert_same(&entries(&result).await, &model::elementwise(op, &c, &d), op);

        let complex = coo(SHAPE, &[(0, 0, Complex32::I)]);
        let refused = rig.elementwise(&complex, &complex, op).await.unwrap_err();
        assert!(matches!(refused.cause(), Some(Cause::TypeMismatch { .. })), "{refused}");
    }
}

async fn a_mask_and_its_complement_share_out_the_entries(rig: Rig) {
    let rng = &mut rng(5);
    for (len, mask_len) in [(0, 9), (9, 0), (20_000, 300), (300, 20_000), (15_000, 15_000)] {
        let (input, mut sketch) = (model::random_sorted::<f64>(rng, SHAPE, len), rig.sketch());
        let drawn = model::random_triplets::<i32>(rng, SHAPE, mask_len);
        let unsorted = Vec::from_iter(drawn.iter().map(|&(row, col, value)| (row, col, value > 0)));
        let positions = BTreeSet::from_iter(drawn.iter().map(|&(row, col, _)| (row, col)));
        let sorted = Vec::from_iter(positions.iter().map(|&(row, col)| (row, col, 0u8)));

        let matrix = sketch.sorted(&coo(SHAPE, &input));
        let (sorted, unsorted) = (sketch.sorted(&coo(SHAPE, &sorted)), sketch.unsorted(&triplets(SHAPE, &unsorted)));
        let (inside, outside) =
            (sketch.mask(matrix, sorted).unwrap(), sketch.mask_complement(matrix, unsorted).unwrap());
        let (inside, outside) = (sketch.output("inside", inside).unwrap(), sketch.output("outside", outside).unwrap());
        let outputs = sketch.run().await.unwrap();
        let expected: (Vec<_>, Vec<_>) = input.iter().partition(|&&(row, col, _)| positions.contains(&(row, col)));
        assert_same(&Vec::from_iter(outputs.host(inside).unwrap().entries()), &expected.0, (len, mask_len));
        assert_same(&Vec::from_iter(outputs.host(outside).unwrap().entries()), &expected.1, (len, mask_len));
    }
}

async fn a_band_is_a_range_of_diagonals(rig: Rig) {
    let last = u32::MAX - 1;
    let mut input = model::random_sorted::<f32>(&mut rng(6), SHAPE, 13_000);
    input.extend([(SHAPE.0, last, 1.), (last, 0, 2.), (last, last, 3.)]);
    let (lower, strictly_upper, diagonal) =
        ((Unbounded, Included(0)), (Excluded(0), Unbounded), (Included(0), Excluded(1)));
    for diagonals in [lower, strictly_upper, diagonal, (Included(-3), Included(7)), (Excluded(i64::MAX), Unbounded)] {
        let mut sketch = rig.sketch();
        let matrix = sketch.sorted(&coo((u32::MAX, u32::MAX), &input));
        let band = sketch.band(matrix, diagonals).unwrap();
        let mut expected = input.clone();
        expected.retain(|&(row, col, _)| diagonals.contains(&(i64::from(col) - i64::from(row))));
        assert_same(&sketch.eval_entries(band).await.unwrap(), &expected, diagonals);
    }
}
