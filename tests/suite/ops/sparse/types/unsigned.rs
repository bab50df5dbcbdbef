//! `u32` and `u64` values, which the kernels hold in signed types. Half of them are above the signed maximum.

use rand::Rng;
use rand::distr::{Distribution, StandardUniform};
use sparsedag::{Binary, Fault, Reduce};

use crate::support::formats::sketched;
use crate::support::model::{self, Entries, OPS, REDUCERS, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, entries, rng, triplets};

on_every_backend!(
    repeats_and_rows_are_reduced,
    merges_order_and_divide_without_a_sign,
    magnitudes_have_no_sign,
    a_zero_divisor_fails,
);

fn random<T: Sample>(seed: u64, shape: (u32, u32), len: usize) -> Entries<T>
where
    StandardUniform: Distribution<T>,
{
    let rng = &mut rng(seed);
    let positions = model::random_triplets::<T>(rng, shape, len);
    positions.into_iter().map(|(row, col, _)| (row, col, rng.random())).collect()
}

async fn check_reductions<T: Sample>(rig: &Rig, shape: (u32, u32), input: Entries<T>) {
    let list = triplets(shape, &input);
    for reduce in REDUCERS {
        let expected = model::coalesce(&input, reduce);
        let (_, coalesced) = sketched(rig, [&list], |graph, [m]| graph.coalesce(m, reduce)).await;
        assert_same(&coalesced, &expected, (reduce, T::DTYPE, input.len()));

        let mut sketch = rig.sketch();
        let matrix = sketch.unsorted(&list);
        let pattern = sketch.analyse(matrix).unwrap();
        let assembled = sketch.assemble(pattern, matrix.values(), reduce).unwrap();
        assert_same(&sketch.eval_entries(assembled).await.unwrap(), &expected, (reduce, T::DTYPE, input.len()));
    }
    let mut sketch = rig.sketch();
    let matrix = sketch.unsorted(&list);
    let sums = sketch.row_sums(matrix).unwrap();
    let values_in = |row| Vec::from_iter(input.iter().filter(|entry| entry.0 == row).map(|entry| entry.2));
    let expected = Vec::from_iter((0..shape.0).map(|row| T::total(&values_in(row))));
    assert_eq!(sketch.eval_array(sums).await.unwrap(), expected);
}

/// The sizes reach one block's sort, short runs, and runs long enough for a launch of their own.
async fn repeats_and_rows_are_reduced(rig: Rig) {
    for (shape, len) in [((9, 5), 100), ((60, 50), 10_000), ((2, 2), 34_000)] {
        check_reductions::<u32>(&rig, shape, random(1, shape, len)).await;
        check_reductions::<u64>(&rig, shape, random(2, shape, len)).await;
    }
}

async fn check_merges<T: Sample>(rig: &Rig, shape: (u32, u32), [a, b]: [Entries<T>; 2]) {
    let [sorted_a, sorted_b] = [&a, &b].map(|list| coo(shape, &model::coalesce(list, Reduce::Sum)));
    for op in OPS.into_iter().chain([Binary::Min, Binary::Max]) {
        let expected = model::elementwise(op, &a, &b);
        let unsorted = rig.elementwise(&triplets(shape, &a), &triplets(shape, &b), op).await.unwrap();
        assert_same(&entries(&unsorted).await, &expected, (op, T::DTYPE));
        let sorted = rig.elementwise(&sorted_a, &sorted_b, op).await.unwrap();
        assert_same(&entries(&sorted).await, &expected, (op, T::DTYPE));
    }
}

async fn merges_order_and_divide_without_a_sign(rig: Rig) {
    for (shape, len) in [((9, 5), 40), ((100, 100), 6000)] {
        check_merges::<u32>(&rig, shape, [3, 4].map(|seed| random(seed, shape, len))).await;
        check_merges::<u64>(&rig, shape, [5, 6].map(|seed| random(seed, shape, len))).await;
    }
}

async fn check_magnitudes<T: Sample>(rig: &Rig, small: T, greatest: T) {
    let (matrix, kept) = (coo((1, 2), &[(0, 0, small), (0, 1, greatest)]), [(0, 1, greatest)]);
    assert_eq!(entries(&rig.prune(&matrix, 5.0).await.unwrap()).await, kept);
    let fused = sketched(rig, [&matrix], |graph, [m]| graph.max(m, m).and_then(|merged| graph.prune(merged, 5.0)));
    assert_eq!(fused.await.1, kept);

    let mut sketch = rig.sketch();
    let values = sketch.array(&[small, greatest]);
    let flags = sketch.mark_nonzero(values, 5.0).unwrap();
    assert_eq!(sketch.eval_array(flags).await.unwrap(), [false, true]);
}

async fn magnitudes_have_no_sign(rig: Rig) {
    check_magnitudes(&rig, 5, u32::MAX).await;
    check_magnitudes(&rig, 5, u64::MAX).await;
}

async fn a_zero_divisor_fails(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b] = [u32::MAX, 0].map(|value| sketch.sorted(&coo((1, 1), &[(0, 0, value)])));
    let quotient = sketch.div(a, b).unwrap();
    assert_fault(sketch.eval_entries(quotient).await, "div", Fault::DivisionByZero, 0);
}
