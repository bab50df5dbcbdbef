//! Sorting by value, and the greatest few.

use sparsedag::{Array, Bound, Graph, Scalar, SortOrder};

use crate::support::numeric::{Naive, any_values};
use crate::support::{Rig, assert_same, is_brief, rng};

on_every_backend!(
    floats_have_one_order,
    the_top_breaks_ties_by_index,
    every_type_sorts_as_the_model_does,
    the_top_of_a_counted_array_is_found,
    each_run_can_give_its_own_k,
);
on_the_gpu!(the_top_of_large_arrays_is_found_however_they_are_spread);

async fn sorted<T: Naive>(rig: &Rig, values: &[T], direction: SortOrder) -> Vec<(T, u32)> {
    let mut sketch = rig.sketch();
    let array = sketch.array(values);
    let sorted = sketch.sort(array, direction).unwrap();
    sketch.eval_pairs(sorted).await.unwrap()
}

async fn top<T: Naive>(rig: &Rig, values: &[T], k: u32) -> Vec<(T, u32)> {
    let mut sketch = rig.sketch();
    let array = sketch.array(values);
    let top = sketch.top_k(array, k).unwrap();
    sketch.eval_pairs(top).await.unwrap()
}

fn places<T>(pairs: &[(T, u32)]) -> Vec<u32> {
    pairs.iter().map(|pair| pair.1).collect()
}

#[track_caller]
fn assert_ranked<T: Naive>(found: &[(T, u32)], values: &[T], direction: SortOrder, k: usize) {
    let mut expected = Vec::from_iter(0..values.len() as u32);
    let comes_first = |&a: &u32, &b: &u32| {
        let order = T::order(&values[a as usize], &values[b as usize]);
        if direction == SortOrder::Ascending { order } else { order.reverse() }.then(a.cmp(&b))
    };
    if k < expected.len() {
        expected.select_nth_unstable_by(k, comes_first);
        expected.truncate(k);
    }
    expected.sort_unstable_by(comes_first);
    let context = (T::DTYPE, values.len(), direction, k);
    assert_same(&places(found), &expected, context);
    assert_same(
        &Vec::from_iter(found.iter().map(|pair| pair.0)),
        &Vec::from_iter(expected.iter().map(|&i| values[i as usize])),
        context,
    );
}

async fn floats_have_one_order(rig: Rig) {
    assert_eq!(
        places(&sorted(&rig, &[2., -f32::NAN, f32::NEG_INFINITY, 1.], SortOrder::Ascending).await),
        [2, 3, 0, 1]
    );
    assert_eq!(places(&sorted(&rig, &[0f32, -0., 0., -1.], SortOrder::Ascending).await), [3, 0, 1, 2]);
    assert_eq!(places(&sorted(&rig, &[0f64, -0., f64::NAN, -1.], SortOrder::Descending).await), [2, 0, 1, 3]);
}

async fn the_top_breaks_ties_by_index(rig: Rig) {
    let low = f32::NEG_INFINITY;
    assert_eq!(places(&top(&rig, &[low, 7., low, low], 3).await), [1, 0, 2]);
    let close = Vec::from_iter((0..5000).map(|i| 1. + i as f32 * f32::EPSILON));
    assert_eq!(places(&top(&rig, &close, 3).await), [4999, 4998, 4997]);
    assert_eq!(places(&top(&rig, &[1, 4, 2, 3], 9).await), [1, 3, 2, 0]);
    assert_eq!(places(&top(&rig, &[5u8; 40_000], 3).await), [0, 1, 2]);
    assert_eq!(top(&rig, &close, 0).await, []);
    assert_eq!(top::<f64>(&rig, &[], 3).await, []);
}

async fn check_type<T: Naive>(rig: &Rig) {
    let values = any_values::<T>(&mut rng(1), 14_003);
    for direction in [SortOrder::Ascending, SortOrder::Descending] {
        assert_ranked(&sorted(rig, &values[..1500], direction).await, &values[..1500], direction, usize::MAX);
    }
    for k in [100, 5000] {
        assert_ranked(&top(rig, &values, k).await, &values, SortOrder::Descending, k as usize);
    }
}

async fn every_type_sorts_as_the_model_does(rig: Rig) {
    if is_brief() { for_each_numeric!(check_type(&rig): f32, i64) } else { for_each_numeric!(check_type(&rig)) }
}

async fn the_top_of_a_counted_array_is_found(rig: Rig) {
    for len in [2, 4000, 9000] {
        let (values, mut sketch) = (any_values::<f32>(&mut rng(2), 10_000), rig.sketch());
        let array = sketch.array(&values);
        let counted = sketch.truncate(array, len).unwrap();
        let top = sketch.top_k(counted, 5).unwrap();
        assert_ranked(&sketch.eval_pairs(top).await.unwrap(), &values[..len as usize], SortOrder::Descending, 5);
    }
}

async fn each_run_can_give_its_own_k(rig: Rig) {
    let mut graph = Graph::new();
    let array = graph.input::<Array<f32>>("array", Bound::array(30_000));
    let k = graph.input::<Scalar<u32>>("k", Bound::SCALAR);
    let (top, indices) = graph.top_k(array, k + 1).unwrap();
    let (top, indices) = (graph.output("top", top).unwrap(), graph.output("indices", indices).unwrap());
    let plan = rig.compile(&graph).await.unwrap();
    for (len, wanted) in [(30_000, 3), (30_000, 0), (20_001, 7000), (9, 10), (0, 5), (12_000, u32::MAX), (30_000, 1)] {
        let values = any_values::<f32>(&mut rng(4), len);
        let run = plan.run().bind(array, &Array::new(values.clone()).unwrap());
        let outputs = run.bind(k, &Scalar::new(wanted.wrapping_sub(1))).to_host().await.unwrap();
        let (top, indices) = (outputs.host(top).unwrap().into_vec(), outputs.host(indices).unwrap().into_vec());
        assert_eq!(top.len(), indices.len());
        assert_ranked(&Vec::from_iter(top.into_iter().zip(indices)), &values, SortOrder::Descending, wanted as usize);
    }
}

async fn the_top_of_large_arrays_is_found_however_they_are_spread(rig: Rig) {
    let spreads: [fn(u64) -> f64; 4] =
        [|i| i as f64, |i| -(i as f64), |i| (i % 3) as f64, |i| (i * 7919 % 1_000_003) as f64 / 7.];
    for (spread, k) in spreads.into_iter().zip([100, 20_000, 1_000_000, 1]) {
        let values = Vec::from_iter((0..20_000_003).map(spread));
        assert_ranked(&top(&rig, &values, k).await, &values, SortOrder::Descending, k as usize);
    }
    let values = any_values::<f32>(&mut rng(3), 3_000_000);
    assert_ranked(&sorted(&rig, &values, SortOrder::Descending).await, &values, SortOrder::Descending, usize::MAX);
}
