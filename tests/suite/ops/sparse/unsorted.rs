//! Merges of triplets, in one kernel and in several.

use sparsedag::half::bf16;
use sparsedag::{Binary, Fault, PlanOptions};

use crate::support::model::{self, OPS, Sample};
use crate::support::{Rig, assert_same, rng, triplets};

on_every_backend!(
    small_lists_take_one_kernel,
    longer_lists_are_sorted_together,
    buckets_and_runs_can_have_any_size,
    scales_and_a_prune_ride_along,
    a_bad_entry_names_its_operand,
    a_late_factor_keeps_the_order_of_failures
);
on_the_gpu!(large_lists_take_several_passes);

async fn check<T: Sample>(rig: &Rig, op: Binary, shape: (u32, u32), lens: [usize; 2]) -> usize {
    let (rng, mut sketch) = (&mut rng(lens[0] as u64), rig.sketch());
    let [a, b] = lens.map(|len| model::random_triplets::<T>(rng, shape, len));
    let [left, right] = [&a, &b].map(|entries| sketch.unsorted(&triplets(shape, entries)));
    let merged = sketch.elementwise(left, right, op).unwrap();
    sketch.output("merged", merged).unwrap();
    let kernels = rig.compile(&sketch).await.unwrap().summary().kernels;
    assert_same(&sketch.eval_entries(merged).await.unwrap(), &model::elementwise(op, &a, &b), (op, shape, lens));
    kernels
}

async fn small_lists_take_one_kernel(rig: Rig) {
    for op in OPS {
        assert_eq!(check::<f32>(&rig, op, (40, 50), [1000, 1049]).await, 1);
        assert_eq!(check::<bf16>(&rig, op, (1, 3), [4000, 90]).await, 1);
    }
    for lens in [[0, 0], [0, 5], [1025, 0], [3072, 3072]] {
        assert_eq!(check::<i64>(&rig, Binary::Sub, (u32::MAX, u32::MAX), lens).await, 1);
    }
    assert_eq!(check::<f64>(&rig, Binary::Min, (70, 70), [3072, 3073]).await, 3);
}

async fn longer_lists_are_sorted_together(rig: Rig) {
    for op in OPS {
        check::<f32>(&rig, op, (300, 200), [9000, 11_000]).await;
    }
    // With the tag, these keys just fit 32 bits, just do not, and just fit 64. The last shape's are sorted apart.
    for shape in [(1 << 16, 1 << 15), (1 << 16, 1 << 16), (1 << 31, u32::MAX), (u32::MAX, u32::MAX), (1, 1), (3, 5)] {
        check::<i64>(&rig, Binary::Sub, shape, [20_000, 13_001]).await;
    }
    for lens in [[0, 9000], [9000, 0], [1, 40_000]] {
        check::<u32>(&rig, Binary::Max, (5000, 70), lens).await;
        check::<f64>(&rig, Binary::Mul, (50, 70), lens).await;
    }
}

/// Positions are drawn by powers, so that buckets and runs of repeats have every size.
async fn check_skewed<T: Sample>(rig: &Rig, op: Binary, side: u32, len: usize, [row_power, col_power]: [i32; 2]) {
    let (rng, mut sketch) = (&mut rng(len as u64), rig.sketch());
    let [a, b] = [len, len / 3].map(|len| {
        let mut entries = model::random_triplets::<T>(rng, (side, side), len);
        let skewed = |index: u32, power| ((f64::from(index) / f64::from(side)).powi(power) * f64::from(side)) as u32;
        for (row, col, _) in &mut entries {
            (*row, *col) = ((skewed(*row, row_power) + side / 3) % side, (skewed(*col, col_power) + side / 2) % side);
        }
        entries
    });
    let [left, right] = [&a, &b].map(|entries| sketch.unsorted(&triplets((side, side), entries)));
    let merged = sketch.elementwise(left, right, op).unwrap();
    let case = (op, side, len, row_power, col_power);
    assert_same(&sketch.eval_entries(merged).await.unwrap(), &model::elementwise(op, &a, &b), case);
}

async fn buckets_and_runs_can_have_any_size(rig: Rig) {
    for powers in [[6, 1], [30, 30]] {
        check_skewed::<f32>(&rig, Binary::Sub, 1000, 30_000, powers).await;
        check_skewed::<f64>(&rig, Binary::Mul, 1 << 20, 30_000, powers).await;
    }
}

async fn large_lists_take_several_passes(rig: Rig) {
    for (side, powers) in [(1 << 20, [1, 1]), (1 << 20, [4, 4]), (1 << 16, [9, 20]), (2000, [12, 5]), (40, [2, 2])] {
        check_skewed::<f32>(&rig, Binary::Add, side, 600_000, powers).await;
        check_skewed::<i64>(&rig, Binary::Mul, side, 200_000, powers).await;
    }
}

async fn scales_and_a_prune_ride_along(rig: Rig) {
    let (rng, shape, mut sketch) = (&mut rng(1), (20, 20), rig.sketch());
    let [a, b] = [500, 300].map(|len| model::random_triplets::<f32>(rng, shape, len));
    let [left, right] = [&a, &b].map(|entries| sketch.unsorted(&triplets(shape, entries)));
    let [alpha, beta] = [0.3, -7.0].map(|factor| sketch.scalar(factor));
    let sum = sketch.add_scaled(left, right, alpha, beta).unwrap();
    let pruned = sketch.prune(sum, 0.5).unwrap();
    sketch.output("pruned", pruned).unwrap();
    assert_eq!(rig.compile(&sketch).await.unwrap().summary().kernels, 1);

    let [a, b] =
        [(a, 0.3), (b, -7.0)].map(|(entries, by)| model::scale(model::coalesce(&entries, sparsedag::Reduce::Sum), by));
    let expected = model::prune(model::elementwise(Binary::Add, &a, &b), 0.5);
    assert_same(&sketch.eval_entries(pruned).await.unwrap(), &expected, "a scaled sum");
}

async fn a_bad_entry_names_its_operand(rig: Rig) {
    for len in [3000, 30_000] {
        check_bad_entries(&rig, len).await;
    }
}

async fn check_bad_entries(rig: &Rig, len: u32) {
    // Far more distinct positions than the shape has.
    let (good, bad) = (vec![(0, 0, 1f32); 2000], Vec::from_iter((0..len).map(|i| (0, i.saturating_sub(1499), 1.))));
    for (operands, name) in [([&good, &bad], "input 1"), ([&bad, &good], "input 0"), ([&bad, &bad], "input 0")] {
        for optimise in [false, true] {
            let mut sketch = rig.sketch();
            sketch.options = PlanOptions::new().optimise(optimise);
            let [a, b] = operands.map(|entries| sketch.unsorted(&triplets((1, 1), entries)));
            let sum = sketch.add(a, b).unwrap();
            let error = sketch.eval_entries(sum).await.unwrap_err();
            let node = format!("add#2 (operand {name})");
            assert_eq!((error.node(), error.cause()), (Some(&*node), Some(&Fault::OutOfRange.at(1500))));
        }
    }
}

async fn a_late_factor_keeps_the_order_of_failures(rig: Rig) {
    let mut sketch = rig.sketch();
    let [a, b, other] =
        [(1, 0), (0, 0), (0, 1)].map(|(row, col)| sketch.unsorted(&triplets((1, 1), &[(row, col, 1f32)])));
    let two = sketch.scalar(2i32);
    let sum = sketch.add(a, b).unwrap();
    let coalesced = sketch.coalesce(other, sparsedag::Reduce::Sum).unwrap();
    sketch.output("coalesced", coalesced).unwrap();
    let factor = sketch.cast::<f32, _>(two).unwrap();
    let scaled = sketch.scale(sum, factor).unwrap();
    crate::support::assert_fault(sketch.eval_entries(scaled).await, "add", Fault::OutOfRange, 0);
}
