//! Marks, compact and prune.

use rand::Rng;
use sparsedag::half::{bf16, f16};
use sparsedag::{Cause, Fault, PlanOptions, Scan};

use crate::support::model::{self, Sample};
use crate::support::{Rig, assert_fault, assert_same, coo, edge_sizes, entries, rng};

on_every_backend!(
    keeps_flagged_entries_at_every_tile_edge,
    wrong_positions_are_refused,
    marks_flag_the_starts_of_runs,
    prune_drops_small_magnitudes_of_every_type,
    prune_keeps_nan_and_compares_integers_exactly,
);
on_the_gpu!(large_compaction);

async fn check(rig: &Rig, len: usize, density: f64) {
    let rng = &mut rng(len as u64);
    let pairs = Vec::from_iter((0..len as u64).map(|value| (value, rng.random_bool(density))));
    let expected = Vec::from_iter(pairs.iter().filter(|pair| pair.1).map(|pair| (pair.0, pair.0)));
    let mut sketch = rig.sketch();
    sketch.options = PlanOptions::new().optimise(false);
    let (values, flags) = sketch.pairs(&pairs);
    let (positions, _) = sketch.scan(flags, Scan::Exclusive).unwrap();
    let both_ways = (sketch.compact(values, flags).unwrap(), sketch.compact_at(values, flags, positions).unwrap());
    assert_same(&sketch.eval_pairs(both_ways).await.unwrap(), &expected, (len, density));
}

async fn keeps_flagged_entries_at_every_tile_edge(rig: Rig) {
    for (len, density) in edge_sizes().into_iter().zip([0.5, 1.0, 0.0, 0.01].into_iter().cycle()) {
        check(&rig, len, density).await;
    }
}

async fn wrong_positions_are_refused(rig: Rig) {
    for (positions, first_wrong) in [([1, 2, 2], 0), ([0, 1, u32::MAX], 2), ([0, 0, 0], 1)] {
        let mut sketch = rig.sketch();
        let ((values, flags), positions) =
            (sketch.pairs(&[(1, true), (2, false), (3, true)]), sketch.array(&positions));
        let kept = sketch.compact_at(values, flags, positions).unwrap();
        assert_fault(sketch.eval(kept).await, "compact", Fault::BadPosition, first_wrong);
    }
}

async fn marks_flag_the_starts_of_runs(rig: Rig) {
    let (a, b) = (false, true);
    let mut sketch = rig.sketch();
    let (keys, tags) = sketch.pairs(&[(-4i64, a), (-4, a), (1, a), (1, a), (1, b), (2, b), (2, b), (7, a), (7, b)]);
    let marks = (sketch.mark_unique(keys).unwrap(), sketch.mark_intersections(keys, tags).unwrap());
    let (unique, shared): (Vec<_>, Vec<_>) = sketch.eval_pairs(marks).await.unwrap().into_iter().unzip();
    assert_eq!(unique, [1, 0, 1, 0, 0, 1, 0, 1, 0].map(|flag| flag == 1));
    assert_eq!(shared, [0, 0, 1, 0, 0, 0, 0, 1, 0].map(|flag| flag == 1));

    for len in edge_sizes() {
        let mut sketch = rig.sketch();
        let keys = sketch.array(&Vec::from_iter((0..len as u32).map(|i| i / 3 % 2)));
        let flags = sketch.mark_unique(keys).unwrap();
        assert_same(&sketch.eval_array(flags).await.unwrap(), &Vec::from_iter((0..len).map(|i| i % 3 == 0)), len);
    }
}

async fn prune_drops_small_magnitudes_of_every_type(rig: Rig) {
    async fn check<T: Sample>(rig: &Rig, threshold: f64) {
        let input = model::random_sorted::<T>(&mut rng(9), (200, 200), 15_000);
        let expected = model::prune(input.clone(), threshold);
        assert_same(
            &entries(&rig.prune(&coo((200, 200), &input), threshold).await.unwrap()).await,
            &expected,
            T::DTYPE,
        );

        let mut sketch = rig.sketch();
        let values = sketch.array(&Vec::from_iter(input.iter().map(|entry| entry.2)));
        let flags = sketch.mark_nonzero(values, threshold).unwrap();
        let flags = sketch.eval_array(flags).await.unwrap();
        assert_same(&flags, &Vec::from_iter(input.iter().map(|entry| entry.2.size() > threshold)), T::DTYPE);
    }
    check::<f16>(&rig, 1.0).await;
    check::<bf16>(&rig, 0.3).await;
    check::<f32>(&rig, 0.0).await;
    check::<f64>(&rig, -1.0).await;
    check::<i32>(&rig, 1e4).await;
    check::<i64>(&rig, 1.5).await;
}

async fn prune_keeps_nan_and_compares_integers_exactly(rig: Rig) {
    let floats = coo((1, 2), &[(0, 0, f32::NAN), (0, 1, f32::INFINITY)]);
    assert_same(&entries(&rig.prune(&floats, f64::INFINITY).await.unwrap()).await, &[(0, 0, f32::NAN)], "NaN");
    let refused = rig.prune(&floats, f64::NAN).await.unwrap_err();
    assert_eq!(refused.cause(), Some(&Cause::Invalid("the threshold is NaN".into())));

    let integers = coo((1, 3), &[(0, 0, 1i64 << 53), (0, 1, (1 << 53) + 1), (0, 2, i64::MIN)]);
    let pruned = rig.prune(&integers, 2f64.powi(53)).await.unwrap();
    assert_eq!(entries(&pruned).await, [(0, 1, (1 << 53) + 1), (0, 2, i64::MIN)]);
}

async fn large_compaction(rig: Rig) {
    // Tiles lengthen with the input, until they are full.
    for len in [200_001, 450_000, 700_003, 10_000_000] {
        check(&rig, len, 0.7).await;
    }
}
