//! Sorting triplets and reducing their repeats.

use rand::Rng;
use rand::seq::SliceRandom;
use sparsedag::half::{bf16, f16};
use sparsedag::num_complex::Complex32;
use sparsedag::{Binary, Cause, Fault, PlanOptions, Reduce};

use crate::support::formats::sketched;
use crate::support::model::{self, REDUCERS, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, edge_sizes, entries, is_brief, rng, triplets};

on_every_backend!(
    each_reducer_follows_input_order,
    min_and_max_propagate_nan_and_refuse_complex_values,
    negative_zero_is_the_lesser_in_either_order,
    sums_accumulate_wider_and_round_once,
    a_long_sum_always_has_the_same_bits,
    triplets_at_every_tile_edge,
    runs_of_every_length_and_type,
    the_first_entry_out_of_range_is_named,
);
on_the_gpu!(large_with_every_position_equal, large_at_full_tile_edges);

async fn check<T: Sample>(rig: &Rig, shape: (u32, u32), input: &[(u32, u32, T)], reduce: Reduce) {
    let (_, result) = sketched(rig, [&triplets(shape, input)], |graph, [matrix]| graph.coalesce(matrix, reduce)).await;
    assert_same(&result, &model::coalesce(input, reduce), (reduce, T::DTYPE, shape, input.len()));
}

async fn each_reducer_follows_input_order(rig: Rig) {
    let input = triplets((2, 2), &[(0, 0, 3f32), (1, 0, 9.), (0, 0, 8.), (0, 0, 5.)]);
    for (reduce, value) in REDUCERS.into_iter().zip([16., 3., 8., 3., 5.]) {
        assert_eq!(entries(&rig.coalesce(&input, reduce).await.unwrap()).await, [(0, 0, value), (1, 0, 9.)]);
    }
}

async fn min_and_max_propagate_nan_and_refuse_complex_values(rig: Rig) {
    for (reduce, at) in [Reduce::Min, Reduce::Max].into_iter().flat_map(|reduce| [0, 40, 99].map(|at| (reduce, at))) {
        let input = Vec::from_iter((0..100u8).map(|i| (0, 0, if i == at { f32::NAN } else { i.into() })));
        assert!(entries(&rig.coalesce(&triplets((1, 1), &input), reduce).await.unwrap()).await[0].2.is_nan());
    }
    let refused = rig.coalesce(&triplets((1, 1), &[(0, 0, Complex32::I)]), Reduce::Min).await.unwrap_err();
    assert!(matches!(refused.cause(), Some(Cause::TypeMismatch { .. })), "{refused}");
}

async fn negative_zero_is_the_lesser_in_either_order(rig: Rig) {
    for zeros in [[0f32, -0.], [-0., 0.]] {
        let both = triplets((1, 1), &zeros.map(|zero| (0, 0, zero)));
        let [a, b] = zeros.map(|zero| coo((1, 1), &[(0, 0, zero)]));
        for least in [rig.coalesce(&both, Reduce::Min).await, rig.elementwise(&a, &b, Binary::Min).await] {
            assert_same(&entries(&least.unwrap()).await, &[(0, 0, -0.)], zeros);
        }
        for greatest in [rig.coalesce(&both, Reduce::Max).await, rig.elementwise(&a, &b, Binary::Max).await] {
            assert_same(&entries(&greatest.unwrap()).await, &[(0, 0, 0.)], zeros);
        }
    }
}

async fn sums_accumulate_wider_and_round_once(rig: Rig) {
    let input = triplets((1, 1), &[2048., 1., 1., 1., 1.].map(|value| (0, 0, f16::from_f32(value))));
    assert_eq!(entries(&rig.coalesce(&input, Reduce::Sum).await.unwrap()).await, [(0, 0, f16::from_f32(2052.))]);
}

async fn a_long_sum_always_has_the_same_bits(rig: Rig) {
    let rng = &mut rng(10);
    let normal = |rng: &mut rand::rngs::SmallRng| (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
    let halves = Vec::from_iter((0..200_000).map(|_| normal(rng) * 2f64.powi(rng.random_range(-20..20))));
    let mut values = Vec::from_iter(halves.iter().flat_map(|&value| [value, -value]));
    values.shuffle(rng);
    let expected = (1, 0, f64::total(&values));
    assert_ne!(expected.2, values.iter().sum::<f64>(), "the order of this sum matters");

    // An unoptimised CPU build takes a second for each run, and nothing in it depends on timing.
    let runs = if rig.backend() == sparsedag::Backend::Cpu || is_brief() { 1 } else { 34 };
    for (before, optimise) in [(0, true), (1, false), (4099, true)] {
        let input = Vec::from_iter((0..before).map(|_| (0, 0, 1.0)).chain(values.iter().map(|&value| (1, 0, value))));
        let mut sketch = rig.sketch();
        let input = sketch.unsorted(&rig.upload(&triplets((2, 1), &input)).await.unwrap());
        let sum = sketch.coalesce(input, Reduce::Sum).unwrap();
        let sum = sketch.output("sum", sum).unwrap();
        let plan = rig.compile_with(&sketch, PlanOptions::new().optimise(optimise)).await.unwrap();
        for _ in 0..runs {
            let result = sketch.bind_all(plan.run()).await.unwrap().get(sum).unwrap();
            assert_eq!(entries(&result).await.last(), Some(&expected));
        }
    }
}

async fn triplets_at_every_tile_edge(rig: Rig) {
    let rng = &mut rng(4);
    for (len, reduce) in edge_sizes().into_iter().zip(REDUCERS.into_iter().cycle()) {
        let (narrow, wide) = ((60, 300), (1 << 20, 1 << 19));
        let input = model::random_triplets::<f32>(rng, narrow, len);
        check(&rig, narrow, &input, reduce).await;
        let spread = Vec::from_iter(input.iter().map(|&(row, col, value)| (row * 17_001, col * 1703, value)));
        check(&rig, wide, &spread, Reduce::Sum).await;
    }
}

async fn check_runs<T: Sample>(rig: &Rig, reducers: &[Reduce]) {
    let rng = &mut rng(5);
    let lengths = [1, 2, 31, 32, 33, 64, 65, 1023, 1024, 1025, 4096, 4097, 5120, 33_793];
    let rows = (0..).zip(lengths).flat_map(|(row, len)| std::iter::repeat_n(row, len));
    let mut input = Vec::from_iter(rows.map(|row| (row, 0, T::random(rng))));
    input.shuffle(rng);
    for &reduce in reducers {
        check(rig, (14, 1), &input, reduce).await;
    }
    check(rig, (14, 1), &input[..20_000], Reduce::Sum).await;
}

async fn runs_of_every_length_and_type(rig: Rig) {
    check_runs::<f32>(&rig, &REDUCERS).await;
    check_runs::<f16>(&rig, &[Reduce::Sum, Reduce::Min]).await;
    check_runs::<bf16>(&rig, &[Reduce::Sum]).await;
    check_runs::<f64>(&rig, &[Reduce::Sum]).await;
    check_runs::<i32>(&rig, &[Reduce::Sum]).await;
    check_runs::<i64>(&rig, &[Reduce::Sum, Reduce::Max]).await;
}

async fn the_first_entry_out_of_range_is_named(rig: Rig) {
    let bad = triplets((3, 3), &[(0, 0, 1f32), (3, 1, 2.)]);
    let error = rig.add(&triplets((3, 3), &[]), &bad).await.unwrap_err();
    assert_eq!(error.to_string(), "node add#2 (operand b): entry 1 is out of range: the row is 3, but must be below 3");
    for shape in [(0, 5), (5, 0)] {
        assert_fault(
            rig.coalesce(&triplets(shape, &[(0, 0, 1f32)]), Reduce::Sum).await,
            "coalesce",
            Fault::OutOfRange,
            0,
        );
    }

    let mut input = model::random_triplets::<f32>(&mut rng(6), (100, 100), 40_000);
    let good = input.clone();
    (input[30_001].1, input[30_002].0, input[39_999].0) = (100, u32::MAX, 128);
    assert_fault(rig.coalesce(&triplets((100, 100), &input), Reduce::Sum).await, "coalesce", Fault::OutOfRange, 30_001);
    check(&rig, (100, 100), &good, Reduce::Sum).await;
}

async fn large_with_every_position_equal(rig: Rig) {
    let rng = &mut rng(7);
    check(&rig, (1000, 1000), &Vec::from_iter((0..10_000_000).map(|_| (999, 3, f64::random(rng)))), Reduce::Sum).await;
}

async fn large_at_full_tile_edges(rig: Rig) {
    let (shape, edge) = ((1 << 17, 1 << 17), 3072 * 720);
    let mut input = model::random_triplets::<f32>(&mut rng(8), (1 << 17, 8), edge + 1);
    for len in [edge + 1, edge, edge - 1] {
        input.truncate(len);
        check(&rig, shape, &input, Reduce::Sum).await;
    }
}
