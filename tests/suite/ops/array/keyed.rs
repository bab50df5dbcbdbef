//! Merges of keyed arrays, in both forms.

use rand::Rng;
use sparsedag::{Binary, Fault, PlanOptions, Reduce, Scan, SortKey};

use crate::support::model::{self, OPS, REDUCERS, Sample};
use crate::support::{Rig, assert_fault, assert_same, edge_sizes, rng};

on_every_backend!(
    both_forms_match_the_model_at_every_tile_edge,
    keys_of_every_type_reach_their_extremes,
    long_runs_on_both_sides,
    runs_reduce_with_or_without_positions,
    broken_promises_are_named,
);

/// `merge`, `merge_runs` and `merge_runs_at`, on sorted operands that may repeat keys.
async fn check<K: SortKey, T: Sample>(rig: &Rig, op: Binary, a: &[(K, T)], b: &[(K, T)]) {
    let expected = model::merge(op, a, b);
    for form in 0..3 {
        let mut sketch = rig.sketch();
        sketch.options = PlanOptions::new().optimise(false);
        let merged = if form == 0 {
            let (a, b) = (sketch.pairs(a), sketch.pairs(b));
            sketch.merge(a, b, op)
        } else {
            let mut joined =
                Vec::from_iter(a.iter().map(|&pair| (pair, false)).chain(b.iter().map(|&pair| (pair, true))));
            joined.sort_by_key(|entry| entry.0.0);
            let (pairs, tags): (Vec<_>, Vec<_>) = joined.into_iter().unzip();
            let ((keys, values), tags) = (sketch.pairs(&pairs), sketch.array(&tags));
            if form == 1 {
                sketch.merge_runs(keys, values, tags, op)
            } else {
                let is_union = matches!(op, Binary::Add | Binary::Sub);
                let flags = if is_union { sketch.mark_unique(keys) } else { sketch.mark_intersections(keys, tags) };
                let (positions, _) = sketch.scan(flags.unwrap(), Scan::Exclusive).unwrap();
                sketch.merge_runs_at(keys, values, tags, positions, op)
            }
        };
        assert_same(&sketch.eval_pairs(merged.unwrap()).await.unwrap(), &expected, (op, form, a.len(), b.len()));
    }
}

fn sorted_pairs<K: Ord + Copy, T: Sample>(seed: u64, len: usize, span: i64, key: impl Fn(i64) -> K) -> Vec<(K, T)> {
    let rng = &mut rng(seed);
    let mut pairs = Vec::from_iter((0..len).map(|_| (key(rng.random_range(-span..=span)), T::random(rng))));
    pairs.sort_by_key(|pair| pair.0);
    pairs
}

async fn both_forms_match_the_model_at_every_tile_edge(rig: Rig) {
    for (len, op) in edge_sizes().into_iter().filter(|&len| len < 5000).zip(OPS.into_iter().cycle()) {
        let side = |seed, count| sorted_pairs::<_, f32>(seed, count, len as i64 / 4, |key| key as i32);
        check(&rig, op, &side(1, len / 2), &side(2, len - len / 2)).await;
    }
}

async fn keys_of_every_type_reach_their_extremes(rig: Rig) {
    async fn with<K: SortKey>(rig: &Rig, key: impl Fn(i64) -> K + Copy, least: K, greatest: K) {
        let side = |seed| [vec![(least, 1.5)], sorted_pairs(seed, 3000, 2000, key), vec![(greatest, 2.5f64)]].concat();
        check(rig, Binary::Sub, &side(3), &side(4)).await;
        check(rig, Binary::Div, &side(3), &side(4)).await;
    }
    with(&rig, |key| key as u32, 0, u32::MAX).await;
    with(&rig, |key| key as i32, i32::MIN, i32::MAX).await;
    with(&rig, |key| (key << 40) as u64, 0, u64::MAX).await;
    with(&rig, |key| key << 40, i64::MIN, i64::MAX).await;
}

async fn long_runs_on_both_sides(rig: Rig) {
    let (a, b) = (sorted_pairs::<_, f64>(5, 40_000, 2, |key| key), sorted_pairs(6, 9000, 3, |key| key + 2));
    for op in [Binary::Sub, Binary::Mul] {
        check(&rig, op, &a, &b).await;
    }
}

async fn runs_reduce_with_or_without_positions(rig: Rig) {
    let pairs = sorted_pairs::<_, i64>(7, 9000, 700, |key| key);
    for (reduce, positioned) in REDUCERS.into_iter().flat_map(|reduce| [(reduce, false), (reduce, true)]) {
        let mut sketch = rig.sketch();
        sketch.options = PlanOptions::new().optimise(false);
        let (keys, values) = sketch.pairs(&pairs);
        let flags = sketch.mark_unique(keys).unwrap();
        let (positions, _) = sketch.scan(flags, Scan::Exclusive).unwrap();
        let reduced = if positioned {
            sketch.reduce_runs_at(keys, values, positions, reduce)
        } else {
            sketch.reduce_runs(keys, values, reduce)
        };
        let expected = Vec::from_iter(model::reduce(pairs.clone(), reduce));
        assert_same(&sketch.eval_pairs(reduced.unwrap()).await.unwrap(), &expected, reduce);
    }
}

async fn broken_promises_are_named(rig: Rig) {
    let (sorted, unsorted) = ([(1u32, 1), (2, 0), (2, 0)], [(1u32, 1), (5, 1), (4, 1)]);
    let mut sketch = rig.sketch();
    let (a, b) = (sketch.pairs(&sorted), sketch.pairs(&unsorted));
    let merged = sketch.merge(a, b, Binary::Add).unwrap();
    assert_fault(sketch.eval_pairs(merged).await, "merge#4 (operand input 2)", Fault::Unsorted, 2);

    for (tags, fault, index) in
        [([false, true, false], Fault::TagOrder, 2), ([false, false, true], Fault::DivisionByZero, 2)]
    {
        let mut sketch = rig.sketch();
        let ((keys, values), tags) = (sketch.pairs(&sorted), sketch.array(&tags));
        let merged = sketch.merge_runs(keys, values, tags, Binary::Div).unwrap();
        assert_fault(sketch.eval_pairs(merged).await, "merge_runs", fault, index);
    }

    let mut sketch = rig.sketch();
    let ((keys, values), positions) = (sketch.pairs(&sorted), sketch.array(&[0, 1, 1 << 30]));
    let reduced = sketch.reduce_runs_at(keys, values, positions, Reduce::Sum).unwrap();
    assert_fault(sketch.eval_pairs(reduced).await, "reduce_runs", Fault::BadPosition, 2);
}
