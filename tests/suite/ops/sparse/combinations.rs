//! Scaled and many-way sums, min and max, masks, bands and the identity.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use sparsedag::half::f16;
use sparsedag::num_complex::Complex32;
use sparsedag::{Binary, Bound, Cause, Coo, Graph, Keep, Node, Reduce, Scalar, Triplets};

use crate::support::model::{self, Sample};
use crate::support::{Rig, assert_cause, assert_same, coo, entries, rng, triplets};

on_every_backend!(
    a_scaled_sum_rounds_each_product_and_then_the_sum,
    a_many_way_sum_rounds_once,
    a_sum_takes_more_operands_than_one_launch_does,
    min_and_max_keep_lone_entries_and_nan,
    a_mask_and_its_complement_share_out_the_entries,
    a_band_is_a_range_of_diagonals,
    entries_are_joined_in_order,
    the_identity_takes_the_shape_of_each_run,
    a_mask_folds_into_the_merge_before_it,
);
on_the_gpu!(large_merges_give_each_tile_a_window_of_the_mask);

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
        let (inside, outside) = (
            sketch.masked(matrix, sorted, Keep::Inside).unwrap(),
            sketch.masked(matrix, unsorted, Keep::Outside).unwrap(),
        );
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

async fn entries_are_joined_in_order(rig: Rig) {
    let (rng, mut sketch) = (&mut rng(7), rig.sketch());
    let lists = [1025, 0, 1, 3000].map(|len| model::random_triplets::<f16>(rng, SHAPE, len));
    let operands = lists.each_ref().map(|list| sketch.unsorted(&triplets(SHAPE, list)));
    let other_shape = sketch.unsorted(&Triplets::empty((9, 9)));
    let refused = sketch.concat_entries(&[operands[0], other_shape]);
    assert_cause(refused, "concat_entries", Cause::ShapeMismatch(SHAPE.into(), (9, 9).into()));
    let joined = sketch.concat_entries(&operands).unwrap();
    assert_same(&Vec::from_iter(sketch.eval(joined).await.unwrap().entries()), &lists.concat(), "joined");
}

async fn the_identity_takes_the_shape_of_each_run(rig: Rig) {
    let mut graph = Graph::new();
    let (like, value) = (graph.input("like", Bound::new((2000, 2000), 0)), graph.input("value", Bound::SCALAR));
    let identity = graph.sparse_eye(like, value).unwrap();
    let identity = graph.output("identity", identity).unwrap();
    let plan = rig.compile(&graph).await.unwrap();
    for shape in [(2000, 1025), (0, 5), (1, 1), (3, 2000)] {
        let run = plan.run().bind(like, &Triplets::<bool>::empty(shape)).bind(value, &Scalar::new(-2.5f64));
        let made = run.to_host().await.unwrap().host(identity).unwrap();
        assert!(
            made.shape() == shape && made.entries().eq((0..shape.0.min(shape.1)).map(|i| (i, i, -2.5))),
            "{shape:?}"
        );
    }
}

/// Adds A and B, then masks and prunes. Each operand has the cells below `cells` that its stride divides.
async fn check_folded_mask(rig: &Rig, cells: u32, [a, b, mask]: [u32; 3], inside: bool) {
    let (mut sketch, shape) = (rig.sketch(), (cells / 1000 + 1, 1000));
    let entry = |cell: u32, value: i32| (cell / 1000, cell % 1000, value);
    let [a_input, b_input, mask_input] = [(a, 3), (b, -2), (mask, 0)].map(|(stride, value)| {
        let entries = (1..=cells / stride).map(|multiple| entry(multiple * stride, value));
        sketch.sorted(&Coo::from_entries(shape, entries).unwrap())
    });
    let sum = sketch.add(a_input, b_input).unwrap();
    let masked = sketch.masked(sum, mask_input, if inside { Keep::Inside } else { Keep::Outside });
    let pruned = sketch.prune(masked.unwrap(), 1.0).unwrap();
    sketch.output("pruned", pruned).unwrap();
    assert_eq!(rig.compile(&sketch).await.unwrap().summary().nodes, 1);

    let passing = (1..=cells).filter(|cell| (cell % a == 0) != (cell % b == 0) && (cell % mask == 0) == inside);
    let expected = Vec::from_iter(passing.map(|cell| entry(cell, if cell % a == 0 { 3 } else { -2 })));
    assert_same(&sketch.eval_entries(pruned).await.unwrap(), &expected, (a, b, mask, inside));
}

async fn a_mask_folds_into_the_merge_before_it(rig: Rig) {
    const EMPTY: u32 = u32::MAX;
    for strides in [[2, 3, 5], [1, 7, 997], [997, 499, 1], [2, 3, EMPTY], [EMPTY, EMPTY, 2], [EMPTY, 40_000, 40_000]] {
        check_folded_mask(&rig, 40_000, strides, true).await;
        check_folded_mask(&rig, 40_000, strides, false).await;
    }
}

async fn large_merges_give_each_tile_a_window_of_the_mask(rig: Rig) {
    for (strides, inside) in [([1, 7, 997], false), ([2, 3, 1], true), ([2, 3, 5], false), ([2, 3, 100_003], true)] {
        check_folded_mask(&rig, 6_000_000, strides, inside).await;
    }
}
