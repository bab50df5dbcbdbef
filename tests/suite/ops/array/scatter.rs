//! Scattering values into an array.

use rand::Rng;
use sparsedag::{Fault, Primitive, Reduce, Result};

use crate::support::model::{REDUCERS, Sample};
use crate::support::numeric::{Naive, any_values};
use crate::support::{Rig, assert_fault, assert_same, rng};

on_every_backend!(
    slots_that_are_not_named_keep_their_value,
    every_type_and_reducer_agrees_with_the_model,
    a_float_sum_is_the_tree_of_its_values_and_rounds_once,
    one_scalar_can_stand_for_the_values,
    bad_indices_fail_the_run,
);

async fn scatter<T: Primitive>(rig: &Rig, base: &[T], pairs: &[(u32, T)], reduce: Reduce) -> Result<Vec<T>> {
    let mut sketch = rig.sketch();
    let (base, (indices, values)) = (sketch.array(base), sketch.pairs(pairs));
    let scattered = sketch.scatter(base, indices, values, reduce)?;
    sketch.eval_array(scattered).await
}

async fn slots_that_are_not_named_keep_their_value(rig: Rig) {
    let (low, pairs) = (f32::NEG_INFINITY, [(0, -5.), (0, -2.), (2, -7.)]);
    assert_eq!(scatter(&rig, &[low; 3], &pairs, Reduce::Max).await.unwrap(), [-2., low, -7.]);
    assert_eq!(scatter(&rig, &[1., 2., 3.], &[], Reduce::Sum).await.unwrap(), [1., 2., 3.]);
    let flags = [(0, true), (0, true), (1, false), (3, false)];
    assert_eq!(
        scatter(&rig, &[false, true, false, false], &flags, Reduce::Sum).await.unwrap(),
        [true, true, false, false]
    );
}

async fn check_type<T: Naive>(rig: &Rig) {
    let rng = &mut rng(1);
    let (base, values) = (any_values::<T>(rng, 1001), any_values::<T>(rng, 6000));
    let pairs =
        Vec::from_iter(values.into_iter().map(|value| (rng.random_range(0..1001) >> rng.random_range(0..3), value)));
    for reduce in REDUCERS.into_iter().filter(|&reduce| reduce != Reduce::Sum || !T::IS_FLOAT) {
        let expected = base.iter().zip(0..).map(|(&own, slot)| {
            let mut sent = pairs.iter().filter(|pair| pair.0 == slot).map(|pair| pair.1);
            match reduce {
                Reduce::Sum => sent.fold(own, |sum, value| T::apply('+', sum, value).unwrap()),
                Reduce::Min => sent.fold(own, T::lesser),
                Reduce::Max => sent.fold(own, T::greater),
                Reduce::First => sent.next().unwrap_or(own),
                _ => sent.next_back().unwrap_or(own),
            }
        });
        assert_same(&scatter(rig, &base, &pairs, reduce).await.unwrap(), &Vec::from_iter(expected), (T::DTYPE, reduce));
    }
}

async fn every_type_and_reducer_agrees_with_the_model(rig: Rig) {
    for_each_numeric!(check_type(&rig): f32, f64, sparsedag::half::f16, u8, i16, u32, i32, i64, u64);
}

async fn a_float_sum_is_the_tree_of_its_values_and_rounds_once(rig: Rig) {
    let rng = &mut rng(2);
    for (slots, len) in [(1, 70_000), (40, 3000), (30_000, 50_000), (50_000, 3000)] {
        let pairs = Vec::from_iter((0..len).map(|_| (rng.random_range(0..slots), f64::random(rng))));
        let base = Vec::from_iter((0..slots).map(|_| f64::random(rng)));
        let mut expected = base.clone();
        for (slot, sum) in crate::support::model::reduce(pairs.iter().copied(), Reduce::Sum) {
            expected[slot as usize] += sum;
        }
        assert_same(&scatter(&rig, &base, &pairs, Reduce::Sum).await.unwrap(), &expected, slots);
    }
    let half = sparsedag::half::f16::from_f32;
    assert_eq!(
        scatter(&rig, &[half(1.)], &[(0, half(2048.)), (0, half(1.))], Reduce::Sum).await.unwrap(),
        [half(2050.)]
    );
}

async fn one_scalar_can_stand_for_the_values(rig: Rig) {
    for (reduce, expected) in
        REDUCERS.into_iter().zip([[5., 3., 7.], [1., 3., 2.], [2., 3., 5.], [2., 3., 2.], [2., 3., 2.]])
    {
        let mut sketch = rig.sketch();
        let (base, indices) = (sketch.array(&[1f32, 3., 5.]), sketch.array(&[0u32, 0, 2]));
        let scattered = sketch.scatter(base, indices, 2.0, reduce).unwrap();
        assert_eq!(sketch.eval_array(scattered).await.unwrap(), expected, "{reduce:?}");
    }
}

async fn bad_indices_fail_the_run(rig: Rig) {
    for reduce in REDUCERS {
        assert_fault(
            scatter(&rig, &[0f32; 3], &[(2, 1.), (3, 1.), (9, 1.)], reduce).await,
            "scatter",
            Fault::OutOfRange,
            1,
        );
        assert_fault(scatter(&rig, &[], &[(0, 1f32)], reduce).await, "scatter", Fault::OutOfRange, 0);
    }
    let mut sketch = rig.sketch();
    let (base, indices) = (sketch.array(&[0, 0, 0]), sketch.array(&[9u32, 0]));
    let scattered = sketch.scatter(base, indices, base, Reduce::Sum).unwrap();
    assert_fault(sketch.eval_array(scattered).await, "scatter", Fault::Unmatched, 2);
}
